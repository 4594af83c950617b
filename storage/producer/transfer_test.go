package producer

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

// A replica that begins at any offset, with what the table at a later one says of the time before, must end as the leader does.
func TestATableFromBeforeAnOffsetAndAReplayFromThereGiveTheWholeTable(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var log []batch.Batch
		var whole Table
		writers := []batch.Producer{{ID: 1}, {ID: 2, Transactional: true}, {ID: 3, Transactional: true}}
		for offset := range batch.Offset(30) {
			writer := &writers[random.IntN(len(writers))]
			b, err := batch.Build([]batch.Record{{}}, batch.Options{Producer: writer})
			require.NoError(t, err)
			writer.BaseSequence++
			if writer.Transactional && random.IntN(3) == 0 {
				writer.Epoch, writer.BaseSequence = writer.Epoch+1, 0
				b = batch.Marker{ProducerID: writer.ID, ProducerEpoch: writer.Epoch, Commit: random.IntN(2) == 0}.Batch(0)
			}
			b.Rebase(offset, 0)
			whole.Replay(b, 1)
			log = append(log, b)
		}

		start := random.IntN(len(log))
		var uploaded Table
		for _, b := range log[:start+random.IntN(len(log)-start+1)] {
			uploaded.Replay(b, 1)
		}
		replica := uploaded.Before(batch.Offset(start))
		for _, b := range log[start:] {
			replica.Replay(b, 1)
		}
		corrections, _ := whole.Corrections(replica, 10)
		require.Zero(t, corrections.Len(), "seed %d", seed)
	}
}

func TestCorrectionsEndATransactionOfAProducerThatTheLogHasForgotten(t *testing.T) {
	var log, body Table
	body.Record(Stamp{ID: 1, Transactional: true}, Written{}, 1)
	log.Record(Stamp{ID: 2}, Written{}, 1)
	for _, wantMore := range []bool{true, false} {
		corrections, more := log.Corrections(&body, 1)
		require.Equal(t, wantMore, more)
		body.Merge(corrections)
	}
	_, open := body.FirstOpen()
	require.False(t, open)
	require.True(t, body.Knows(2))
}
