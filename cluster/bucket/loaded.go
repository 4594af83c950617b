package bucket

import (
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
)

// Below borrowBytes, copying a batch costs less than sending it as a piece of its own.
const borrowBytes = 4 << 10

// loaded is the batches of a run, in pieces. Large ones stay in the cache if it will lend them. They are shared
// there, so each gets a piece before it with its offset and epoch.
type loaded struct {
	pieces [][]byte
	size   int
	// room is the most that the batches will take, unless the first is larger by itself.
	room int

	copies     *buffer.Buffer
	endsInCopy bool // The last piece is the end of copies.
	heads      []byte
	loans      []*object.Lease
}

// add appends a batch with its offset and an epoch. If from is not nil, the batch lies in it and may be borrowed.
func (l *loaded) add(row packed.Row, epoch batch.LeaderEpoch, from *object.Lease) {
	if from != nil && len(row.Batch) >= borrowBytes && from.Borrow() {
		l.borrow(row, epoch)
	} else {
		l.copy(row, epoch)
	}
	l.size += len(row.Batch)
}

func (l *loaded) borrow(row packed.Row, epoch batch.LeaderEpoch) {
	at := len(l.heads)
	l.heads = append(l.heads, row.Batch[:batch.RebasedBytes]...)
	head := batch.Batch(l.heads[at:])
	head.Rebase(row.Base, epoch)
	l.pieces, l.endsInCopy = append(l.pieces, head, row.Batch[batch.RebasedBytes:]), false
}

func (l *loaded) copy(row packed.Row, epoch batch.LeaderEpoch) {
	if l.copies == nil {
		l.copies = buffer.Get(max(l.room-l.size, len(row.Batch)))
		l.copies.Bytes = l.copies.Bytes[:0]
	}
	at := len(l.copies.Bytes)
	l.copies.Bytes = append(l.copies.Bytes, row.Batch...)
	batch.Batch(l.copies.Bytes[at:]).Rebase(row.Base, epoch)
	if l.endsInCopy {
		last := len(l.pieces) - 1
		l.pieces[last] = l.copies.Bytes[at-len(l.pieces[last]):]
		return
	}
	l.pieces, l.endsInCopy = append(l.pieces, l.copies.Bytes[at:]), true
}

// doneWith releases a lease now, or with the batches if some of them are borrowed from it.
func (l *loaded) doneWith(lease *object.Lease) {
	if lease.IsLoan() {
		l.loans = append(l.loans, lease)
	} else {
		lease.Release()
	}
}

func (l *loaded) release() {
	l.copies.Release()
	for _, loan := range l.loans {
		loan.Release()
	}
	*l = loaded{}
}
