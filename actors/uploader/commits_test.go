package uploader_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/actors/uploader"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object/faulty"
)

// awaitFirstPartition makes a commit whose marker the first partition has yet to get.
func (r *rig) awaitFirstPartition() sequencer.CommitID {
	id := sequencer.CommitID{ProducerID: 1, Serial: time.Now().UnixMilli()}
	r.apply(&sequencer.Hurry{Decision: sequencer.Decision{Commit: id, Partitions: []sequencer.TopicPartitions{{Topic: topicID, Indexes: []int32{0}}}}})
	return id
}

func TestACommitStopsWaitingForAPartitionThatCannotBeRead(t *testing.T) {
	run(t, 1, func(t *testing.T, r *rig) {
		r.logs[0].write(nil, 1)
		r.logs[0].damaged.Store(true)
		id := r.awaitFirstPartition()
		pass(9 * time.Minute)
		require.False(t, r.IsFinal(id))
		pass(2 * time.Minute)
		require.True(t, r.IsFinal(id))
	})
}

func TestAnIdleBrokerDoesNotCountAnOutageOfTheBucketAsWaiting(t *testing.T) {
	run(t, 1, func(t *testing.T, r *rig) {
		r.store.Fail(faulty.Put)
		id := r.awaitFirstPartition()
		pass(30 * time.Minute)
		r.store.Heal()
		pass(8 * time.Minute)
		require.False(t, r.IsFinal(id))
		pass(3 * time.Minute)
		require.True(t, r.IsFinal(id))
	})
}

func TestARoundThatGaveWayGoesOnWithOnlyWhatItHadLeft(t *testing.T) {
	run(t, 2, func(t *testing.T, r *rig) {
		r.logs[0].write(nil, 1)
		for range 130 {
			r.logs[1].write(nil, 1<<20)
		}
		r.store.Delay(time.Second, faulty.Put)
		pass(interval + time.Second/2)
		r.logs[0].write(nil, 1)
		r.ref.Send(uploader.CommitWaits{})
		pass(interval - time.Second)
		r.logs[1].requireUploaded()
		quiet, _ := r.Index(r.logs[0].id)
		require.EqualValues(t, 1, quiet.End, "its second batch waits for the next interval")
	})
}
