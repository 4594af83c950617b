package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// Each request of a flood has half a megabyte of values for every partition. So a broker is offered
	// 128 MB at a time, which is more than may await a flush.
	floodConnections, floodPartitions = 32, 8
	floodRecords, floodRecordBytes    = 10_000, 50
	floodTimeout                      = 15 * time.Second
)

// Flood is a diskless topic that is written to as fast as the brokers allow. Its connections go round the
// network's proxies, which would otherwise be too busy to pass on the nodes' heartbeats.
type Flood struct {
	lab   *Lab
	topic string

	acknowledged atomic.Int64 // Bytes.
}

// NewFlood names a flood's topic, which must be new.
func (l *Lab) NewFlood(topic string) *Flood { return &Flood{lab: l, topic: topic} }

// Create makes the topic.
func (f *Flood) Create(ctx context.Context) error {
	request := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: f.topic, NumPartitions: floodPartitions, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "ursa.storage.enable", Value: new("true")}},
	}}}
	return f.administer(ctx, request, kerr.TopicAlreadyExists, func(response kmsg.Response) int16 {
		return response.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode
	})
}

// Delete removes the topic, so that nothing need read or compact what is left of the flood.
func (f *Flood) Delete(ctx context.Context) error {
	request := &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{f.topic}}
	return f.administer(ctx, request, kerr.UnknownTopicOrPartition, func(response kmsg.Response) int16 {
		return response.(*kmsg.DeleteTopicsResponse).Topics[0].ErrorCode
	})
}

// administer asks one broker after another until a change is made, or one answers that it has been.
func (f *Flood) administer(ctx context.Context, change kmsg.Request, made error, code func(kmsg.Response) int16) error {
	attempts := 0
	return Await(ctx, func() error {
		attempts++
		response, err := f.lab.Nodes[attempts%Brokers].ask(adminUser, change)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(code(response)); !errors.Is(err, made) {
			return err
		}
		return nil
	})
}

// Pour sends so many bytes of values in equal shares through some brokers, unless ctx ends first. It returns
// how many were acknowledged. What is refused is not sent again.
func (f *Flood) Pour(ctx context.Context, brokers []*Node, bytes int64) (acknowledged int64, err error) {
	request, err := f.request()
	if err != nil {
		return 0, err
	}
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID("flood")).AppendRequest(nil, request, 0)

	var streams sync.WaitGroup
	for _, n := range brokers {
		var unsent atomic.Int64
		unsent.Store(bytes / int64(len(brokers)))
		for range floodConnections {
			streams.Go(func() {
				for unsent.Load() > 0 && ctx.Err() == nil {
					if err := f.stream(ctx, n, request, frame, &unsent); err != nil {
						Sleep(ctx, pollInterval) // Other faults may have the broker down.
					}
				}
			})
		}
	}
	streams.Wait()
	return f.acknowledged.Load(), nil
}

// request has a batch for every partition. Every other one is compressed, so that the brokers are short
// of processors as well as of memory and disk.
func (f *Flood) request() (*kmsg.ProduceRequest, error) {
	records := make([]batch.Record, floodRecords)
	for i := range records {
		value := []byte(rand.Text() + rand.Text())[:floodRecordBytes]
		records[i] = batch.Record{Timestamp: time.Now().UnixMilli(), Value: value}
	}
	topic := kmsg.ProduceRequestTopic{Topic: f.topic}
	for index := range int32(floodPartitions) {
		built, err := batch.Build(records, batch.Options{Codec: []batch.Codec{batch.None, batch.Gzip}[index%2]})
		if err != nil {
			return nil, fmt.Errorf("build the flood's batch: %w", err)
		}
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: index, Records: built})
	}
	return &kmsg.ProduceRequest{
		Version: 9, Acks: -1, TimeoutMillis: int32(floodTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{topic},
	}, nil
}

// stream sends a request again and again on one connection. All connections share its one encoding.
func (f *Flood) stream(ctx context.Context, n *Node, request kmsg.Request, frame []byte, unsent *atomic.Int64) error {
	conn, err := f.lab.dial(n.direct, "flood", adminUser, floodTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	const batchBytes = floodRecords * floodRecordBytes
	for unsent.Add(-floodPartitions*batchBytes) >= 0 {
		if err := conn.Resend(frame); err != nil {
			return err
		}
		response, err := conn.Receive(request)
		if err != nil {
			return err
		}
		for _, p := range response.(*kmsg.ProduceResponse).Topics[0].Partitions {
			if p.ErrorCode == 0 {
				f.acknowledged.Add(batchBytes)
			}
		}
	}
	return nil
}
