package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	shareCPU metric = "Broker CPU per record for 16 share consumers on one partition (µs)"

	shareConsumers = 16
	// shareBatchBytes is about a hundred records, so that a fetch of the default 500 takes several batches.
	shareBatchBytes = 100 << 10
)

// measureQueue has a share group accept every record of one partition.
func measureQueue(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	topic += "-one"
	records := sizeMiB * recordsPerMiB
	if _, err := c.createTopic(ctx, topic, 1); err != nil {
		return nil, err
	}
	if err := c.produceValues(ctx, topic, records, [][]byte{randomBytes(recordBytes)}, kgo.ProducerBatchMaxBytes(shareBatchBytes)); err != nil {
		return nil, err
	}
	if err := await(ctx, func(ctx context.Context) error { return c.startSharesAtZero(ctx, topic) }); err != nil {
		return nil, err
	}
	var members []*kgo.Client
	for range shareConsumers {
		member, err := c.client(kgo.ShareGroup(topic), kgo.ConsumeTopics(topic), kgo.ShareMaxRecords(500))
		if err != nil {
			return nil, err
		}
		defer member.Close()
		members = append(members, member)
	}
	spent, err := c.cost(func() error { return acceptAll(ctx, members, records) })
	return figures{shareCPU: spent.cpuSeconds * 1e6 / float64(records)}, err
}

// startSharesAtZero makes a share group that has the topic's name.
func (c *cluster) startSharesAtZero(ctx context.Context, topic string) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	defer client.Close()
	request := kmsg.AlterShareGroupOffsetsRequest{GroupID: topic, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
		Topic: topic, Partitions: make([]kmsg.AlterShareGroupOffsetsRequestTopicPartition, 1),
	}}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	err = kerr.ErrorForCode(response.ErrorCode)
	for _, answered := range response.Topics {
		err = errors.Join(err, kerr.ErrorForCode(answered.Partitions[0].ErrorCode))
	}
	return err
}

// acceptAll fails unless the members get exactly so many records.
func acceptAll(ctx context.Context, members []*kgo.Client, records int) error {
	working, failed := errgroup.WithContext(ctx)
	polling, stop := context.WithCancel(failed)
	defer stop()
	var accepted atomic.Int64
	for _, member := range members {
		working.Go(func() error {
			for polling.Err() == nil {
				fetches := member.PollFetches(polling)
				if err := fetches.Err(); err != nil && polling.Err() == nil {
					return err
				}
				member.MarkAcks(kgo.AckAccept)
				if accepted.Add(int64(fetches.NumRecords())) >= int64(records) {
					stop()
				}
			}
			return member.FlushAcks(ctx)
		})
	}
	if err := working.Wait(); err != nil {
		return err
	}
	if accepted.Load() != int64(records) {
		return fmt.Errorf("the members got %d records, but %d were written", accepted.Load(), records)
	}
	return nil
}
