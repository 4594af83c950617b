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
)

// stock is what the brokers' disks and the partitions held at one time.
type stock struct {
	at       time.Time
	brokers  map[metadata.NodeID]*brokerStock // The live ones.
	diskless map[metadata.PartitionID]holding
}

type brokerStock struct {
	err   error
	dirs  []kmsg.DescribeLogDirsResponseDir
	spans map[metadata.PartitionID]span // Of the partitions that it leads.
	bytes map[metadata.PartitionID]int64
}

// span is the offsets that a partition holds.
type span struct{ start, end int64 }

// holding adds the size of one copy.
type holding struct {
	span
	bytes int64
}

func (c call) stock() *stock {
	return c.server.stocks.get(time.Second, func() *stock {
		ctx, cancel := context.WithTimeout(context.Background(), askTimeout) // Others wait for it too.
		defer cancel()
		s := &stock{at: time.Now(), brokers: map[metadata.NodeID]*brokerStock{}, diskless: map[metadata.PartitionID]holding{}}
		for topic := range c.view.Topics.Values() {
			for id := range topic.InMode(metadata.Diskless) {
				if index, known := c.system.State.Index(id); known {
					s.diskless[id] = holding{span{int64(index.Start), int64(index.End)}, index.Bytes}
				}
			}
		}
		var asking sync.WaitGroup
		for _, broker := range c.view.LiveBrokers() {
			b := &brokerStock{bytes: map[metadata.PartitionID]int64{}}
			s.brokers[broker.ID] = b
			asking.Go(func() {
				var led []metadata.PartitionID
				for topic := range c.view.Topics.Values() {
					for id, p := range topic.Classic() {
						if p.Leader == broker.ID {
							led = append(led, id)
						}
					}
				}
				b.spans, b.err = c.askSpans(ctx, broker.ID, led)
				b.err = cmp.Or(b.err, c.askDirs(ctx, broker.ID, b))
			})
		}
		asking.Wait()
		return s
	})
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
	request := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1}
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

// of returns what a partition holds, unless its leader did not tell.
func (s *stock) of(topic *supervisor.Topic, partition int32) (holding, bool) {
	id := topic.PartitionID(partition)
	if topic.Partitions[partition].Mode() == metadata.Diskless {
		held, known := s.diskless[id]
		return held, known
	}
	leader := s.brokers[topic.Partitions[partition].Leader]
	if leader == nil {
		return holding{}, false
	}
	offsets, known := leader.spans[id]
	bytes, sized := leader.bytes[id]
	return holding{offsets, bytes}, known && sized
}

// isRefusal tells a broker's answer from its silence.
func isRefusal(err error) bool {
	_, refused := errors.AsType[*kerr.Error](err)
	return refused
}
