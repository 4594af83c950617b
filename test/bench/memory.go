package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/compaction/lake/table"
)

const (
	freeMemory      metric = "Resident memory, peak with 2 GiB in and out and no limit (MiB)"
	tableAtLimit    metric = "The peak under a limit of 512 MiB, with a table (MiB)"
	crowdedAtLimit  metric = "The peak under that limit, with 50,000 partitions (MiB)"
	limitMiB               = 512
	crowdPartitions        = 50_000
)

var memoryRows = []row{{"memory", diskless, freeMemory}, {"memory", diskless, tableAtLimit}, {"memory", diskless, crowdedAtLimit}}

func (b *bench) measureMemory(ctx context.Context) error {
	if !b.wants(diskless, freeMemory) {
		return nil
	}
	peakAfter := func(m metric, load func(context.Context, *cluster) error) func(context.Context, *cluster) error {
		return func(ctx context.Context, c *cluster) error {
			if err := errors.Join(load(ctx, c), c.awaitCompaction(ctx)); err != nil {
				return err
			}
			used, err := c.usage()
			b.record(diskless, m, used.peakMiB)
			return err
		}
	}
	with := func(measure func(context.Context, *cluster) error) error {
		ctx, cancel := context.WithTimeout(ctx, loadTimeout)
		defer cancel()
		return b.withCluster(ctx, diskless, 1, func(c *cluster) error { return measure(ctx, c) })
	}
	if err := with(peakAfter(freeMemory, b.passThrough)); err != nil {
		return err
	}
	if err := b.withTable(ctx, diskless, b.underLimit(peakAfter(tableAtLimit, b.fillTable))); err != nil {
		return err
	}
	return with(b.underLimit(peakAfter(crowdedAtLimit, b.fillCrowd)))
}

// underLimit restarts the node before a load: in the cgroup if there is one, and otherwise with the limit as a setting.
func (b *bench) underLimit(load func(context.Context, *cluster) error) func(context.Context, *cluster) error {
	return func(ctx context.Context, c *cluster) error {
		var settings []string
		if b.cgroup == "" {
			settings = append(settings, fmt.Sprint("tarn.memory.bytes=", limitMiB*mebibyte))
		} else {
			c.nodes[0].joinCgroup(b.cgroup)
		}
		if err := c.emptyCache(ctx, settings...); err != nil {
			return err
		}
		return load(ctx, c)
	}
}

// joinCgroup has the node's later processes begin in a cgroup, so that they find its limit.
func (n *node) joinCgroup(dir string) {
	command := n.command
	n.command = func() *exec.Cmd {
		cmd := command()
		cmd.Path = "/bin/sh"
		cmd.Args = append([]string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, dir}, cmd.Args...)
		return cmd
	}
}

// passThrough has a consumer follow twice the bulk load, and another read it back afterwards.
func (b *bench) passThrough(ctx context.Context, c *cluster) error {
	records := 2 * b.sizeMiB * recordsPerMiB
	if _, err := c.createTopic(ctx, "bulk", loadPartitions); err != nil {
		return err
	}
	var both errgroup.Group
	both.Go(func() error { return c.produceBulk(ctx, "bulk", records) })
	both.Go(func() error { return c.fetchBulk(ctx, "bulk", records) })
	if err := both.Wait(); err != nil {
		return err
	}
	return c.fetchBulk(ctx, "bulk", records)
}

func (b *bench) fillTable(ctx context.Context, c *cluster) error {
	records, err := c.produceOrders(ctx, b.sizeMiB)
	if err != nil {
		return err
	}
	return c.watchTable(ctx, records, func(table.Cursor) {})
}

// fillCrowd spreads the bulk load over many partitions, and reads it back.
func (b *bench) fillCrowd(ctx context.Context, c *cluster) error {
	if _, err := c.createTopic(ctx, "grown", plan.MaxNewPartitions); err != nil {
		return err
	}
	for count := 2 * plan.MaxNewPartitions; count <= crowdPartitions; count += plan.MaxNewPartitions {
		grown, err := c.admin.UpdatePartitions(ctx, count, "grown")
		if err := errors.Join(err, grown.Error()); err != nil {
			return err
		}
	}
	if err := c.produceInTurn(ctx, 500, crowdPartitions, b.sizeMiB); err != nil {
		return err
	}
	return c.fetchBulk(ctx, "grown", b.sizeMiB*recordsPerMiB)
}
