package api

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/cluster/tierstate"
)

// stock is what the brokers' disks and the partitions held at one time.
type stock struct {
	at      time.Time
	brokers map[metadata.NodeID]*brokerStock // The live ones.
	bodies  map[metadata.PartitionID]body
}

type brokerStock struct {
	err   error
	dirs  []kmsg.DescribeLogDirsResponseDir
	spans map[metadata.PartitionID]span // Of the partitions that it leads.
	// localStarts has those of them that are offloaded.
	localStarts map[metadata.PartitionID]int64
	bytes       map[metadata.PartitionID]int64
}

// span is the offsets that a partition holds.
type span struct{ start, end int64 }

// body is what the bucket has of a partition.
type body struct {
	span
	tierstate.Partition
}

// holding is what a partition holds, and where. Its log is zero if it is diskless.
type holding struct {
	span
	tierstate.Partition
	log tierstate.Log
}

func (c call) stock() *stock {
	return c.server.stocks.get(time.Second, func() *stock {
		ctx, cancel := context.WithTimeout(context.Background(), askTimeout) // Others wait for it too.
		defer cancel()
		s := &stock{at: time.Now(), brokers: map[metadata.NodeID]*brokerStock{}, bodies: map[metadata.PartitionID]body{}}
		for topic := range c.view.Topics.Values() {
			for i, p := range topic.Partitions {
				if id := topic.PartitionID(int32(i)); p.HasBody() {
					index, _ := c.system.State.Index(id)
					s.bodies[id] = body{span{int64(index.Start), int64(index.End)}, tierstate.Of(topic, id.Index, index)}
				}
			}
		}
		var asking sync.WaitGroup
		for _, broker := range c.view.LiveBrokers() {
			b := &brokerStock{bytes: map[metadata.PartitionID]int64{}}
			s.brokers[broker.ID] = b
			asking.Go(func() { c.askBroker(ctx, broker.ID, b) })
		}
		asking.Wait()
		return s
	})
}

// askBroker asks a broker about its disks, and about the partitions that it leads.
func (c call) askBroker(ctx context.Context, broker metadata.NodeID, into *brokerStock) {
	var led, offloaded []metadata.PartitionID
	for topic := range c.view.Topics.Values() {
		for id, p := range topic.Classic() {
			if p.Leader == broker {
				led = append(led, id)
			}
			if p.Leader == broker && p.Copy == metadata.Offloaded {
				offloaded = append(offloaded, id)
			}
		}
	}
	var startsErr, spansErr error
	if len(offloaded) > 0 {
		into.localStarts, startsErr = c.askOffsets(ctx, broker, offloaded, msg.EarliestLocal)
	}
	into.spans, spansErr = c.askSpans(ctx, broker, led)
	into.err = cmp.Or(startsErr, spansErr, c.askDirs(ctx, broker, into))
}

// askSpans leaves out the partitions that the broker refuses. Those of one topic must be adjacent.
func (c call) askSpans(ctx context.Context, broker metadata.NodeID, partitions []metadata.PartitionID) (map[metadata.PartitionID]span, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	starts, err := c.askOffsets(ctx, broker, partitions, msg.Earliest)
	if err != nil {
		return nil, err
	}
	ends, err := c.askOffsets(ctx, broker, partitions, msg.Latest)
	spans := map[metadata.PartitionID]span{}
	for id, end := range ends {
		if start, known := starts[id]; known {
			spans[id] = span{start, end}
		}
	}
	return spans, err
}

func (c call) askOffsets(ctx context.Context, broker metadata.NodeID, partitions []metadata.PartitionID, timestamp int64) (map[metadata.PartitionID]int64, error) {
	request := &kmsg.ListOffsetsRequest{Version: 8, ReplicaID: -1}
	for i, id := range partitions {
		if i == 0 || id.Topic != partitions[i-1].Topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: c.view.Topics.Get(id.Topic).Name})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: id.Index, CurrentLeaderEpoch: -1, Timestamp: timestamp})
	}
	response, err := c.server.Ask(ctx, broker, request)
	if err != nil {
		return nil, err
	}
	offsets := map[metadata.PartitionID]int64{}
	for _, answered := range response.(*kmsg.ListOffsetsResponse).Topics {
		for _, p := range answered.Partitions {
			if topic := c.view.Topic(answered.Topic); topic != nil && p.ErrorCode == 0 {
				offsets[topic.PartitionID(p.Partition)] = p.Offset
			}
		}
	}
	return offsets, nil
}

func (c call) askDirs(ctx context.Context, broker metadata.NodeID, into *brokerStock) error {
	response, err := c.server.Ask(ctx, broker, &kmsg.DescribeLogDirsRequest{Version: 4})
	if err != nil {
		return err
	}
	described := response.(*kmsg.DescribeLogDirsResponse)
	into.dirs = described.Dirs
	for _, dir := range described.Dirs {
		for _, stored := range dir.Topics {
			for _, p := range stored.Partitions {
				if topic := c.view.Topic(stored.Topic); topic != nil && !p.IsFuture {
					into.bytes[topic.PartitionID(p.Partition)] = p.Size
				}
			}
		}
	}
	return kerr.ErrorForCode(described.ErrorCode)
}

// of returns what a partition holds, unless its leader did not tell, or it has changed mode since the stock was taken.
func (s *stock) of(topic *supervisor.Topic, partition int32) (holding, bool) {
	id, p := topic.PartitionID(partition), topic.Partitions[partition]
	now := tierstate.Of(topic.Topic, partition, sequencer.Index{})
	stored, hadBody := s.bodies[id]
	if !hadBody {
		stored.Partition = now
	}
	if stored.Mode != now.Mode || !hadBody && p.HasBody() {
		return holding{}, false
	}
	if now.Mode == tierstate.Diskless {
		return holding{span: stored.span, Partition: stored.Partition}, true
	}
	leader := s.brokers[p.Leader]
	if leader == nil {
		return holding{}, false
	}
	offsets, known := leader.spans[id]
	bytes, sized := leader.bytes[id]
	localStart, located := offsets.start, true
	if now.Mode == tierstate.Tiered {
		localStart, located = leader.localStarts[id]
	}
	log := tierstate.Log{Start: localStart, End: offsets.end, Bytes: bytes}
	return holding{offsets, stored.Partition, log}, known && sized && located
}

// isRefusal tells a broker's answer from its silence.
func isRefusal(err error) bool {
	_, refused := errors.AsType[*kerr.Error](err)
	return refused
}
