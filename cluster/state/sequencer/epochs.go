package sequencer

import (
	"slices"
	"sort"

	"github.com/tarnlog/tarn/storage/batch"
)

// EpochStart says where a leader epoch's records begin.
type EpochStart struct {
	_     struct{} `cbor:",toarray"`
	Epoch batch.LeaderEpoch
	Start batch.Offset
}

// Epochs is a body's history of leader epochs, rising in both fields. Offsets before the first entry have
// epoch 0, so a partition that has always been diskless needs none. Its methods never alter the receiver.
type Epochs []EpochStart

// At returns the epoch of the record at an offset.
func (e Epochs) At(offset batch.Offset) batch.LeaderEpoch {
	if n := e.startedBy(offset); n > 0 {
		return e[n-1].Epoch
	}
	return 0
}

// EndOf returns the latest epoch that is not after the given one, and where it ends in a body that reaches
// end. As in Kafka, an epoch older than all ends where the first begins.
func (e Epochs) EndOf(epoch batch.LeaderEpoch, end batch.Offset) (batch.LeaderEpoch, batch.Offset) {
	later := sort.Search(len(e), func(i int) bool { return e[i].Epoch > epoch })
	if later < len(e) {
		end = e[later].Start
	}
	if later > 0 {
		epoch = e[later-1].Epoch
	}
	return epoch, end
}

// With returns the history in which an epoch holds an offset and all that follow.
func (e Epochs) With(epoch batch.LeaderEpoch, start batch.Offset) Epochs {
	if len(e) > 0 && e[len(e)-1].Epoch == epoch {
		return e
	}
	for len(e) > 0 && (e[len(e)-1].Start >= start || e[len(e)-1].Epoch > epoch) {
		e = e[:len(e)-1]
	}
	if len(e) > 0 && e[len(e)-1].Epoch == epoch {
		return e
	}
	return append(slices.Clip(e), EpochStart{Epoch: epoch, Start: start})
}

// from drops the epochs that have ended by an offset.
func (e Epochs) from(offset batch.Offset) Epochs { return e[max(e.startedBy(offset)-1, 0):] }

func (e Epochs) startedBy(offset batch.Offset) int {
	return sort.Search(len(e), func(i int) bool { return e[i].Start > offset })
}
