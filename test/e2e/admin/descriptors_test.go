package admin

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// withDescriptors returns a program that runs Tarn under ulimit -n.
func withDescriptors(t *testing.T, limit int) string {
	limited := filepath.Join(t.TempDir(), "limited")
	script := fmt.Sprintf("#!/bin/sh\nulimit -n %d && exec '%s' \"$@\"\n", limit, rig.TarnBinary(t))
	// A process of its own writes the script: one that we held open while forking could not be run.
	require.NoError(t, exec.Command("sh", "-c", `printf %s "$1" > "$0" && chmod +x "$0"`, limited, script).Run())
	return limited
}

func TestABrokerServesMorePartitionsThanItHasFileDescriptors(t *testing.T) {
	t.Parallel()
	const limit, partitions = 256, 300
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Binary(withDescriptors(t, limit)))
	rig.CreateTopic(t, c, rig.Classic, "t", partitions, "min.insync.replicas=2")
	writeToAll := func() {
		var records []*kgo.Record
		for index := range int32(partitions) {
			records = append(records, &kgo.Record{Topic: "t", Partition: index, Value: []byte("v")})
		}
		require.NoError(t, rig.Client(t, c).ProduceSync(rig.Patient(t), records...).FirstErr())
	}
	writeToAll()
	c.Restart(1)
	writeToAll()
	require.Len(t, rig.ConsumeRecords(t, c, "t", 2*partitions), 2*partitions)

	for id := 1; id <= 2; id++ {
		require.NotContains(t, c.Log(id), "too many open files")
		require.Positive(t, rig.Metric(t, c, id, "tarn_log_reopens_total"))
	}
}
