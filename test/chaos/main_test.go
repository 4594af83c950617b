package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/chaos/fault"
	"github.com/tarnlog/tarn/test/chaos/lab"
	"github.com/tarnlog/tarn/test/chaos/workload"
)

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
