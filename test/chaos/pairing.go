package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/test/chaos/fault"
	"github.com/tarnlog/tarn/test/chaos/workload"
)

// releaseWorkloads meet none of the release's known bugs. It loses the tombstones and markers of a compacted
// topic while a replica is away, which rules out keys and transactions.
var releaseWorkloads = []string{"mixed", "classic", "diskless", "offsets", "topics", "tables", "neighbour"}

func hasLane(faults []fault.Fault, lane fault.Lane) bool {
	return slices.ContainsFunc(faults, func(f fault.Fault) bool { return f.Lane == lane })
}

func hasWorkload(workloads []workload.Workload, names ...string) bool {
	return slices.ContainsFunc(workloads, func(w workload.Workload) bool { return slices.Contains(names, w.Name) })
}

// checkReleasePairing refuses to ask more of the release's nodes than they can do.
func checkReleasePairing(faults []fault.Fault, workloads []workload.Workload) error {
	if !hasLane(faults, fault.UpgradeLane) {
		return nil
	}
	for _, w := range workloads {
		if !slices.Contains(releaseWorkloads, w.Name) {
			return fmt.Errorf("the fault upgrade runs the release, which does not keep all that the workload %s "+
				"checks: give --workload some of %s", w.Name, strings.Join(releaseWorkloads, ","))
		}
	}
	for _, f := range faults {
		if !f.SuitsRelease() {
			return fmt.Errorf("the fault upgrade runs the release, which does not withstand the fault %s", f.Name)
		}
		if f.Deposes() && hasWorkload(workloads, "mixed", "classic") {
			return fmt.Errorf("the fault %s can replace a leader without its knowing, and one of the release then "+
				"calls an idempotent producer's batch out of order: leave it out, or take the workload diskless "+
				"for mixed and classic", f.Name)
		}
	}
	return nil
}

// checkClockPairing refuses a wrong clock where the product goes by the wall clock on purpose.
func checkClockPairing(faults []fault.Fault, workloads []workload.Workload) error {
	if hasLane(faults, fault.ClockLane) && hasWorkload(workloads, "keys") {
		return errors.New("a wrong clock removes tombstones early or late, as in Kafka, and the workload keys " +
			"relies on delete.retention.ms: give --workload without it")
	}
	return nil
}
