// Package admin does what operators ask of the cluster. The controller plans and commits each change; this
// package adds what has to be waited for, such as the catalog's word on a table, and describes the results.
package admin

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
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
// It returns how many it has added.
func (t *Topics) Grow(ctx context.Context, name string, total int, given []metadata.NodeSet, validateOnly bool) (int, error) {
	var record *metadata.AddPartitions
	err := t.Node.Change(ctx, validateOnly, func(c plan.Cluster) (_ state.Record, err error) {
		record, err = c.MorePartitions(name, total, given)
		return record, err
	})
	if err != nil { // The controller may still be at work on the record.
		return 0, err
	}
	return len(record.Replicas), nil
}

// Delete deletes a topic. One that has a table first becomes diskless, since the table is still to get all its records,
// and to learn how its open transactions end, when the replicas are gone.
func (t *Topics) Delete(ctx context.Context, topic *metadata.Topic) error {
	if topic.Table != "" && slices.ContainsFunc(topic.Partitions, func(p *metadata.Partition) bool { return p.Copy != metadata.NotCopied }) {
		if err := t.handOver(ctx, topic); err != nil {
			return err
		}
	}
	_, err := t.Node.Propose(ctx, &metadata.DeleteTopic{Topic: topic.ID})
	return err
}

// handOver makes a topic diskless and waits for that. If it takes too long, the topic goes back to the mode that it had.
func (t *Topics) handOver(ctx context.Context, topic *metadata.Topic) error {
	err := t.setMode(ctx, topic, true)
	if err == nil {
		waiting, cancel := context.WithTimeout(ctx, local.PatienceOf(ctx)*9/10) // Leaves time for the answer.
		defer cancel()
		err = t.Node.Supervisor.Await(waiting, func(view *supervisor.View) bool {
			now := view.Topics.Get(topic.ID)
			return now == nil || now.Diskless && now.Changing() == 0
		})
		if err != nil {
			err = refusal.New(kerr.RequestTimedOut, "topic %q was not deleted, since some records that its table %s is to have could not be "+
				"uploaded in time: try again, or give them up by setting %s=false", topic.Name, topic.Table, settings.TableKey)
		}
	}
	if err != nil && !topic.Diskless {
		_ = t.setMode(context.WithoutCancel(ctx), topic, false) // The first error says more.
	}
	return err
}

func (t *Topics) setMode(ctx context.Context, topic *metadata.Topic, diskless bool) error {
	return t.Node.Change(ctx, false, func(c plan.Cluster) (state.Record, error) {
		if c.Topics.Get(topic.ID) == nil {
			return nil, refusal.New(kerr.UnknownTopicOrPartition, "no topic has id %s", topic.ID)
		}
		return c.EditConfigs(plan.ConfigEdit{
			Resource: plan.Resource{Type: kmsg.ConfigResourceTypeTopic, Name: topic.Name},
			Changes:  []settings.Change{{Key: settings.DisklessKey, Op: settings.Set, Value: new(strconv.FormatBool(diskless))}},
		})
	})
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
