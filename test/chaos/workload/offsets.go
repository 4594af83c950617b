package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const commitInterval = 120 * time.Millisecond

func offsetsWorkload() Workload {
	return Workload{Name: "offsets", Summary: "groups without members commit ever higher offsets, and read them back", Start: startOffsets}
}

func startOffsets(e *Env) error {
	topic := Topic{Name: "offsets", Partitions: 1, Diskless: true}
	if err := e.CreateTopic(&topic); err != nil {
		return err
	}
	for zone := 1; zone <= lab.Zones; zone++ {
		if err := e.startKeeper(fmt.Sprint("offsets", zone), zone, topic, false); err != nil {
			return err
		}
	}
	return nil
}

// startKeeper starts a group that commits for a topic's first partition. See keeper for traces.
func (e *Env) startKeeper(group string, zone int, topic Topic, traces bool) error {
	k := &keeper{caller: e.newCaller(group, zone), env: e, group: group, partition: topic.partition(0), traces: traces}
	// This creates __consumer_offsets, while every broker is there to take a replica.
	if err := lab.Await(e.running, k.readBack); err != nil {
		return fmt.Errorf("find the coordinator of %s: %w", group, err)
	}
	e.expect(history.Commit, "", group, topic.all()[:1])
	e.Write(func(ctx context.Context, random *rand.Rand) {
		for offset := int64(1); e.Pace(ctx, commitInterval); offset++ {
			// After a failure the next commit would cover up a loss, so ask first.
			if err := k.commit(offset); err != nil || random.IntN(3) == 0 {
				_ = e.persist(ctx, k.readBack)
			}
		}
	})
	e.AtEnd(func(ctx context.Context) {
		defer k.close()
		if err := lab.Await(ctx, k.readBack); err != nil {
			e.History.Trouble(group, "unsettled", "its offset cannot be read: %v", err)
		}
	})
	return nil
}

// keeper stores one offset for one group, sending each request once.
type keeper struct {
	*caller
	env         *Env
	group       string
	partition   history.Partition
	coordinator int32
	stable      bool // It reads back only an offset that no open transaction can change.
	traces      bool // It records how far its coordinator's log reached with each commit.
}

func (k *keeper) op(kind history.Kind) history.Op {
	return history.Op{Kind: kind, Client: k.group, Group: k.group, Partition: k.partition, Start: k.env.History.Now(), Outcome: history.OK}
}

func (k *keeper) commit(offset int64) error {
	op := k.op(history.Commit)
	request := &kmsg.OffsetCommitRequest{Version: 8, Group: k.group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: k.partition.Topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
	}}}
	response, err := call[*kmsg.OffsetCommitResponse](k.caller, k.coordinator, request)
	if op.Offset, op.Stray = offset, err != nil; err == nil {
		err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	}
	if err != nil {
		op.Outcome, op.Note = history.Unknown, brief(err)
	}
	if errors.Is(err, errNotSent) {
		op.Outcome, op.Stray = history.Failed, false
	}
	if err == nil && k.traces {
		k.trace(&op)
	}
	k.env.History.Add(op)
	return err
}

// trace adds to a commit where its record lies at the latest, unless the coordinator no longer says.
func (k *keeper) trace(commit *history.Op) {
	commit.End = k.env.History.Now()
	var hash int32 // Java's, by which Kafka gives a group its partition.
	for _, letter := range k.group {
		hash = 31*hash + letter
	}
	index := max(hash, -hash) % lab.OffsetsPartitions
	if end, err := k.listOffset(k.coordinator, Topic{Name: history.OffsetsTopic}, index, latest); err == nil {
		commit.From, commit.HighWatermark = int64(index), end
	}
}

// readBack asks some broker for the coordinator, which may name a deposed one, and asks that for the offset.
func (k *keeper) readBack() error {
	op, err := k.fetch()
	if err == nil {
		k.env.History.Add(op)
	}
	return err
}

// fetch is readBack, but leaves the recording to its caller.
func (k *keeper) fetch() (op history.Op, err error) {
	k.coordinator, err = k.findCoordinator(ofGroup, k.group)
	if err != nil {
		return op, err
	}
	op = k.op(history.Resume)
	if k.stable {
		op.Kind = history.Recall
	}
	request := &kmsg.OffsetFetchRequest{Version: 7, Group: k.group, RequireStable: k.stable, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: k.partition.Topic, Partitions: []int32{0}}}}
	response, err := call[*kmsg.OffsetFetchResponse](k.caller, k.coordinator, request)
	if err != nil {
		return op, err
	}
	if response.ErrorCode != 0 {
		return op, kerr.ErrorForCode(response.ErrorCode)
	}
	answer := response.Topics[0].Partitions[0]
	op.Offset = answer.Offset
	return op, kerr.ErrorForCode(answer.ErrorCode)
}
