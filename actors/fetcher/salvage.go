package fetcher

import (
	"bytes"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	salvageBytes = 4 << 20
	// salvageWaitMillis lets the other broker search a segment that has lost its index. It never waits
	// for records to be written.
	salvageWaitMillis = 10_000
)

// Salvage asks the broker that config names for its intact batches of a partition from an offset on,
// over a connection of its own. That broker need not lead the partition, nor be in sync.
func Salvage(ctx context.Context, config Config, id metadata.PartitionID, from batch.Offset) ([]byte, error) {
	connection, err := new(dialer).dial(ctx, config)
	if err != nil {
		return nil, err
	}
	defer connection.close()

	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = id.Index, int64(from), salvageBytes
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.ReplicaState.ID = fetchVersion, msg.SalvagerID
	request.MaxBytes, request.MaxWaitMillis = salvageBytes, salvageWaitMillis
	request.Topics = []kmsg.FetchRequestTopic{{TopicID: id.Topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}

	if err := connection.send(request); err != nil {
		return nil, err
	}
	response, frame, err := connection.receive()
	if err != nil {
		return nil, err
	}
	defer frame.Release()
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errors.New("the broker did not answer for the partition")
	}
	answer := response.Topics[0].Partitions[0]
	return bytes.Clone(answer.RecordBatches), kerr.ErrorForCode(answer.ErrorCode)
}
