package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

const (
	movedShare metric = "Bytes copied to move a replica of 5 GiB ÷ its local tail of 100 MiB"

	movedTopic = "moved"
	// tailRecordsPerMiB is the tail's records for each MiB of -size, which makes 100 MiB by default.
	tailRecordsPerMiB = 100
)

var moveRows = []row{{"move", tiered, movedShare}}

// measureMove reassigns the only replica of a tiered partition to the other of two brokers.
func (b *bench) measureMove(ctx context.Context) error {
	if !b.wants(tiered, movedShare) {
		return nil
	}
	return b.withCluster(ctx, tiered, 2, func(c *cluster) error {
		ctx, cancel := context.WithTimeout(ctx, loadTimeout)
		defer cancel()
		tailRecords := tailRecordsPerMiB * b.sizeMiB
		if err := c.fillWithTail(ctx, 5*b.sizeMiB*recordsPerMiB-tailRecords, tailRecords); err != nil {
			return err
		}
		if err := c.moveReplica(ctx); err != nil {
			return err
		}
		copiedBytes, err := c.metric("tarn_replicated_bytes_total") // Nothing else has had a follower.
		if err == nil {
			b.record(tiered, movedShare, copiedBytes/float64(tailRecords*recordBytes))
		}
		return err
	}, "log.retention.check.interval.ms=1000")
}

// fillWithTail makes a partition whose older records are in the bucket alone, and whose tail stays on disk.
func (c *cluster) fillWithTail(ctx context.Context, olderRecords, tailRecords int) error {
	configs := map[string]*string{"local.retention.ms": new("0"), "min.insync.replicas": new("1")}
	if _, err := c.admin.CreateTopic(ctx, 1, 1, configs, movedTopic); err != nil {
		return err
	}
	if _, err := c.awaitInSync(ctx, movedTopic); err != nil {
		return err
	}
	if err := c.produceBulk(ctx, movedTopic, olderRecords); err != nil {
		return err
	}
	if err := c.awaitOffloaded(ctx, movedTopic); err != nil {
		return err
	}
	if err := c.setConfig(ctx, movedTopic, "local.retention.ms", "-2"); err != nil {
		return err
	}
	return c.produceBulk(ctx, movedTopic, tailRecords)
}

func (c *cluster) moveReplica(ctx context.Context) error {
	partitions, err := c.awaitInSync(ctx, movedTopic)
	if err != nil {
		return err
	}
	other := []int32{3 - partitions[0].Leader}
	assigned, err := c.admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{movedTopic: {0: other}})
	if err := errors.Join(err, assigned.Error()); err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error {
		partitions, err := c.awaitInSync(ctx, movedTopic)
		if err == nil && !slices.Equal(partitions[0].Replicas, other) {
			err = fmt.Errorf("the replicas are still %v", partitions[0].Replicas)
		}
		return err
	})
}
