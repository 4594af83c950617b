package msg_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

var errOutage = refusal.New(kerr.NotEnoughReplicas, "try later")

func at(sequence int32) producer.Stamp {
	return producer.Stamp{ID: 7, FirstSequence: sequence, LastSequence: sequence}
}

// refusedAt returns a stream whose batch of that sequence was refused.
func refusedAt(sequence int32, err error) msg.Stream {
	s := msg.Stream{Origin: &msg.Origin{}, Topic: "t"}
	s.Answered(at(sequence), err)
	return s
}

func TestPipelinedBatchesCannotOvertakeARefusedOne(t *testing.T) {
	s := refusedAt(0, errOutage)
	for sequence := int32(1); sequence < 5; sequence++ {
		err := s.CheckFirst(at(sequence))
		assert.ErrorIs(t, err, kerr.NotEnoughReplicas, "the client must retry them like the first")
		s.Answered(at(sequence), err)
	}
	assert.Error(t, s.CheckFirst(at(1)), "the earliest refusal is the one remembered")

	assert.NoError(t, s.CheckFirst(at(0)))
	s.Answered(at(0), nil)
	assert.NoError(t, s.CheckFirst(at(1)))
}

func TestABatchBehindOneThatCanNeverLandIsOutOfOrder(t *testing.T) {
	s := refusedAt(0, refusal.New(kerr.MessageTooLarge, "too large"))
	assert.ErrorIs(t, s.CheckFirst(at(1)), kerr.OutOfOrderSequenceNumber)
}

func TestARefusalHoldsAcrossTheWrapOfSequences(t *testing.T) {
	s := refusedAt(math.MaxInt32, errOutage)
	assert.Error(t, s.CheckFirst(at(0)))
	assert.NoError(t, s.CheckFirst(at(math.MaxInt32-1)))
}

func TestARefusalConcernsOneProducerEpochAndPartition(t *testing.T) {
	s := refusedAt(0, errOutage)
	assert.NoError(t, s.CheckFirst(producer.Stamp{ID: 8, FirstSequence: 1}))
	assert.NoError(t, s.CheckFirst(producer.Stamp{ID: 7, Epoch: 1, FirstSequence: 1}))
	s.Partition++
	assert.NoError(t, s.CheckFirst(at(1)))
}

func TestAConnectionRemembersABoundedNumberOfRefusals(t *testing.T) {
	s := refusedAt(0, errOutage)
	for id := range int64(20_000) {
		s.Answered(producer.Stamp{ID: 100 + id}, errOutage)
	}
	assert.NoError(t, s.CheckFirst(at(1)))
}

func TestTheBrokersOwnBatchesHaveNoOriginToBreak(t *testing.T) {
	var own msg.Stream
	own.Origin.Break()
	own.Answered(at(0), errOutage)
	assert.False(t, own.Origin.Broken())
	assert.NoError(t, own.CheckFirst(at(1)))

	origin := &msg.Origin{}
	origin.Break()
	assert.True(t, origin.Broken())
}

func TestARememberedRefusalNeverFailsALaterBatchForGood(t *testing.T) {
	first, later := producer.Stamp{ID: 1, FirstSequence: 3}, producer.Stamp{ID: 1, FirstSequence: 5}
	stream := msg.Stream{Origin: &msg.Origin{}}
	stream.Answered(first, kerr.OutOfOrderSequenceNumber)
	require.NoError(t, stream.Resume(later), "the sequencer decides")
	require.Error(t, stream.CheckFirst(later), "but not as the producer's first batch")

	stream.Answered(first, kerr.KafkaStorageError)
	require.ErrorIs(t, stream.Resume(later), kerr.KafkaStorageError)
}
