package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/chaos/fault"
	"github.com/tarnlog/tarn/test/chaos/lab"
	"github.com/tarnlog/tarn/test/chaos/workload"
)

func pairNamed(t *testing.T, faultNames, workloadNames string) error {
	faults, err := fault.Select(strings.Split(faultNames, ","), lab.DirBackend)
	require.NoError(t, err)
	workloads, err := workload.Select(strings.Split(workloadNames, ","))
	require.NoError(t, err)
	return checkPairing(faults, workloads)
}

func TestTheReleaseMeetsOnlyWhatItWithstands(t *testing.T) {
	require.NoError(t, pairNamed(t, "upgrade,default", "diskless,offsets,topics,tables"))
	require.NoError(t, pairNamed(t, "upgrade,kill,wipe,store,compactors", "mixed,tables"))
	require.ErrorContains(t, pairNamed(t, "upgrade,kill", "keys"), "the workload keys")
	require.ErrorContains(t, pairNamed(t, "upgrade,remove-voter", "tables"), "the fault remove-voter")
	require.ErrorContains(t, pairNamed(t, "upgrade,network", "mixed"), "out of order")
}

func TestWrongClocksAndNewVotersAreKeptFromWhatTheyRightlyUpset(t *testing.T) {
	require.NoError(t, pairNamed(t, "default,clocks", "mixed,transactions,tables"))
	require.ErrorContains(t, pairNamed(t, "clocks", "keys"), "delete.retention.ms")
	require.ErrorContains(t, pairNamed(t, "recover,voters", "recovery"), "changes the voters")
}

func TestEveryDiskIsWipedOnlyOnRequestAndUnderItsOwnWorkload(t *testing.T) {
	pair := func(faultName string, workloadNames ...string) error {
		faults, err := fault.Select([]string{faultName}, lab.DirBackend)
		require.NoError(t, err)
		workloads, err := workload.Select(workloadNames)
		require.NoError(t, err)
		return checkPairing(faults, workloads)
	}
	require.NoError(t, pair("default", workload.Defaults()...))
	require.NoError(t, pair("all", workload.Defaults()...))
	require.NoError(t, pair("recover", "recovery"))
	require.ErrorContains(t, pair("recover", "recovery", "offsets"), "the workload offsets needs more than the bucket")
}

func TestOtherLibrariesAreNotSimulatedAndFloodsAreNoDefault(t *testing.T) {
	simulation := options{simulate: true, seeds: 1, parallel: 1, duration: 1, store: string(lab.MemoryBackend)}
	for _, library := range []string{"librdkafka", "java"} {
		simulation.faults, simulation.workloads = "none", "mixed,"+library
		require.ErrorContains(t, simulation.dispatch(t.Context()), "the workload "+library+" needs real processes")
	}
	faults, err := fault.Select([]string{"all"}, lab.DirBackend)
	require.NoError(t, err)
	for _, f := range faults {
		require.False(t, f.Floods, "%s runs only if it is named", f.Name)
	}
}
