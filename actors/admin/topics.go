// Package admin does what operators ask of the cluster. The controller plans and commits each change; this
// package adds what has to be waited for, such as the catalog's word on a table, and describes the results.
package admin

import (
	"context"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Topics creates topics and changes their partitions. It is safe for concurrent use.
type Topics struct {
	Node   *local.Node
	Tables *Tables
}

// Create creates a topic for a client, and returns the record that did it or, with validateOnly, that would.
func (t *Topics) Create(ctx context.Context, by acl.Client, spec plan.TopicSpec, validateOnly bool) (*metadata.CreateTopic, error) {
	var record *metadata.CreateTopic
	err := t.Tables.change(ctx, by, validateOnly, func(c plan.Cluster) (_ state.Record, err error) {
		record, err = c.NewTopic(spec)
		return record, err
	})
	if err != nil { // The controller may still be at work on the record.
		return nil, err
	}
	return record, nil
}

// Grow gives a topic more partitions, up to a total. It places them unless their replicas are given.
func (t *Topics) Grow(ctx context.Context, name string, total int, given []metadata.NodeSet, validateOnly bool) error {
	return t.Node.Change(ctx, validateOnly, func(c plan.Cluster) (state.Record, error) { return c.MorePartitions(name, total, given) })
}

// ElectLeaders holds preferred or unclean elections, and returns an outcome for each partition.
func (t *Topics) ElectLeaders(ctx context.Context, partitions []metadata.PartitionID, unclean bool) ([]error, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	result, err := t.Node.Propose(ctx, &metadata.ElectLeaders{Partitions: partitions, Unclean: unclean})
	outcomes, _ := result.([]error)
	return outcomes, err
}

// Reassign starts, redirects or cancels moves of replicas, and returns an outcome for each. With
// keepCount it refuses those that would change a replication factor.
func (t *Topics) Reassign(ctx context.Context, moves []metadata.Move, keepCount bool) ([]error, error) {
	if len(moves) == 0 {
		return nil, nil
	}
	result, err := t.Node.Propose(ctx, &metadata.Reassign{Moves: moves, KeepCount: keepCount})
	outcomes, _ := result.([]error)
	return outcomes, err
}
