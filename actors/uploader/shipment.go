package uploader

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
)

const (
	// parallelPuts is how many objects may be on their way while the next is filled.
	parallelPuts = 2
	// notesBytes is the room that an object leaves for its notes. Larger ones make it a little larger.
	notesBytes = 1 << 20
	// maxEntries keeps a raft record well within its limit. A producer or a transaction is one entry, and so is a range.
	maxEntries = 20_000
)

// shipment packs one upload's row groups into objects. The objects are stored side by side, and committed in order.
// Once one has failed, no later one is committed.
//
// Row groups that are too small to stay as they are get objects of their own, which a merge later leaves wholly dead.
type shipment struct {
	*worker
	ctx  context.Context // Ends with the first failure.
	puts *parallel.Group
	tick uint64

	large, small *parcel         // Nil until there is something to put in them.
	committed    <-chan struct{} // Closed once the last object that was sent has been committed.
	bytes        int

	mu      sync.Mutex
	refused map[metadata.PartitionID]bool
}

// parcel is an object that is being filled.
type parcel struct {
	writer  *packed.Writer
	memory  *buffer.Buffer // Nil for small row groups, which seldom need much.
	upload  sequencer.Upload
	entries int
	awaits  uint64
}

func newShipment(ctx context.Context, w *worker) *shipment {
	none := make(chan struct{})
	close(none)
	s := &shipment{worker: w, tick: w.State.Summary().Consolidations, committed: none, refused: map[metadata.PartitionID]bool{}}
	s.puts, s.ctx = parallel.New(ctx, parallelPuts)
	return s
}

func (s *shipment) failed() bool { return s.ctx.Err() != nil }

func (s *shipment) fail(err error) { s.puts.Go(func() error { return err }) }

// hasRefused reports whether raft has refused a range of a partition, and so would refuse the next.
func (s *shipment) hasRefused(id metadata.PartitionID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refused[id]
}

// add copies a row group into an object, and sends that once it is full.
func (s *shipment) add(group packed.Group, uploaded sequencer.Uploaded, small bool, awaits uint64) {
	slot := &s.large
	if small {
		slot = &s.small
	}
	bytes := 0
	for _, row := range group.Rows {
		bytes += len(row.Batch)
	}
	if p := *slot; p != nil && (p.entries >= maxEntries || p.writer.Size()+packed.Bound(len(group.Rows), bytes) > s.ObjectBytes-notesBytes) {
		s.send(slot)
	}
	if err := s.fill(slot, small, group, uploaded); err != nil {
		s.fail(err)
		return
	}
	(*slot).awaits = max((*slot).awaits, awaits)
	s.bytes += bytes
}

func (s *shipment) fill(slot **parcel, small bool, group packed.Group, uploaded sequencer.Uploaded) (err error) {
	if *slot == nil {
		if *slot, err = s.newParcel(small); err != nil {
			return err
		}
	}
	p := *slot
	span, err := p.writer.Add(group)
	if err != nil {
		return err
	}
	uploaded.Extent.Position, uploaded.Extent.Length, uploaded.Extent.Checksum = span.Position, span.Length, span.Checksum
	p.upload.Ranges = append(p.upload.Ranges, uploaded)
	p.entries += 1 + len(uploaded.Aborted) + len(uploaded.Epochs) + len(uploaded.Parts) + len(uploaded.Decisions) + len(uploaded.Pending)
	for _, decision := range uploaded.Decisions {
		for _, topic := range decision.Partitions {
			p.entries += len(topic.Indexes)
		}
	}
	if uploaded.Producers != nil {
		p.entries += uploaded.Producers.Len()
	}
	return nil
}

func (s *shipment) newParcel(small bool) (p *parcel, err error) {
	p = new(parcel)
	var memory []byte
	if small {
		p.upload.MergeAt, p.upload.Tick = planner.FirstMerge(s.tick), s.tick
		if s.forCommits && s.tick > 0 { // Such rounds come many times in an interval, so they leave the clock of merging alone.
			p.upload.Tick--
		}
	} else {
		p.memory = buffer.Get(s.ObjectBytes)
		memory = p.memory.Bytes
	}
	if p.writer, err = packed.NewWriter(memory); err != nil {
		p.memory.Release()
		return nil, err
	}
	return p, nil
}

// finishSmall sends the small row groups, which all come from the first turn, without waiting for a backlog elsewhere.
func (s *shipment) finishSmall() { s.send(&s.small) }

// finish sends what is left, and waits for all the objects.
func (s *shipment) finish() error {
	s.send(&s.small)
	s.send(&s.large)
	return s.puts.Wait()
}

// send empties a slot. It waits while too many objects are on their way.
func (s *shipment) send(slot **parcel) {
	p := *slot
	*slot = nil
	if p == nil {
		return
	}
	before, committed := s.committed, make(chan struct{})
	s.committed = committed
	s.puts.Go(func() error {
		defer p.memory.Release()
		if s.failed() {
			return s.ctx.Err()
		}
		err := s.store(p)
		if err == nil {
			err = s.commit(p, before)
		}
		s.Metrics.count(int(p.upload.Object.Bytes), err)
		if err == nil {
			close(committed)
		}
		return err
	})
}

func (s *shipment) store(p *parcel) error {
	if err := s.Cover(s.ctx, p.awaits); err != nil {
		return err
	}
	p.upload.TimeMs = time.Now().UnixMilli()
	p.upload.Object = sequencer.Object{Generation: s.Generation(), Node: int32(s.Node), Sequence: rand.Uint64() >> 2, Format: packed.Format}
	p.writer.SetNotes(state.EncodeUpload(&p.upload))
	data, err := p.writer.Finish()
	if err != nil {
		return err
	}
	p.upload.Object.Bytes = uint32(len(data))
	ctx, cancel := context.WithTimeout(s.ctx, s.Reader.Patience(parallelPuts*len(data)))
	defer cancel()
	return s.Reader.Store.Put(ctx, p.upload.Object.Key(s.Reader.ClusterID), data, object.CRC32C(p.writer.Checksum()))
}

func (s *shipment) commit(p *parcel, before <-chan struct{}) error {
	select {
	case <-before:
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
	refused, err := s.Propose(s.ctx, &p.upload)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range refused.([]metadata.PartitionID) {
		s.refused[id] = true
	}
	return nil
}
