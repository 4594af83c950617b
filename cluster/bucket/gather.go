package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
)

const (
	// One GET also fetches what lies between extents, if that is little or no more than they are.
	freeGapBytes = 64 << 10
	maxGetBytes  = 16 << 20

	// maxRefusals is how often a store that is up may fail to read an object before that counts as damage.
	maxRefusals = 3
)

// Gathered is many extents, brought into memory with few GETs. It is for work in the background,
// so it takes what the cache has but leaves nothing there.
type Gathered struct {
	reader *Reader
	chunks map[sequencer.Object][]*chunk // In order of position.
}

// chunk is a stretch of an object.
type chunk struct {
	position, end uint32
	bytes         []byte
	damage        error
	lease         *object.Lease
	buffer        *buffer.Buffer
}

// Gather fetches extents. It fails if the store does; a damaged object fails only Rows, for its own.
func (r *Reader) Gather(ctx context.Context, extents []sequencer.Extent) (*Gathered, error) {
	byObject := map[sequencer.Object][]sequencer.Extent{}
	for _, e := range extents {
		if e.Marker == nil {
			byObject[e.Object] = append(byObject[e.Object], e)
		}
	}
	g := &Gathered{reader: r, chunks: make(map[sequencer.Object][]*chunk, len(byObject))}
	gets, ctx := parallel.New(ctx, parallelGets/2)
	for o, wanted := range byObject {
		g.chunks[o] = coalesce(o, wanted)
		for _, c := range g.chunks[o] {
			gets.Go(func() error { return r.fill(ctx, o, c) })
		}
	}
	if err := gets.Wait(); err != nil {
		g.Release()
		return nil, err
	}
	return g, nil
}

func coalesce(o sequencer.Object, extents []sequencer.Extent) (chunks []*chunk) {
	if !o.Packed() {
		return []*chunk{{end: o.Bytes}}
	}
	slices.SortFunc(extents, func(a, b sequencer.Extent) int { return cmp.Compare(a.Position, b.Position) })
	var last *chunk
	var allowance int64
	for _, e := range extents {
		allowance += int64(e.Length)
		if last != nil && int64(e.Position-last.end) <= allowance && e.Position+e.Length-last.position <= maxGetBytes {
			allowance -= int64(e.Position - last.end)
		} else {
			last, allowance = &chunk{position: e.Position}, freeGapBytes+int64(e.Length)
			chunks = append(chunks, last)
		}
		last.end = e.Position + e.Length
	}
	return chunks
}

func (r *Reader) fill(ctx context.Context, o sequencer.Object, c *chunk) error {
	key := o.Key(r.ClusterID)
	var err error
	if !o.Packed() {
		c.lease = r.Cache.Peek(ctx, key, object.Range{Length: int64(o.Bytes)})
	}
	if c.lease != nil {
		c.bytes = c.lease.Bytes()
	} else {
		c.buffer = buffer.Get(int(c.end - c.position))
		c.bytes = c.buffer.Bytes
		err = r.get(ctx, o, c)
	}
	if err == nil && !o.Packed() {
		err = r.checkWAL(o, c.bytes)
	}
	if _, damaged := errors.AsType[*DamageError](err); damaged {
		r.Cache.Drop(key) // The bucket's copy may get mended.
		c.damage, err = r.Damage.note(err), nil
	}
	return err
}

// get tells an object that the store will not read, which must hold up no other, from an outage: a
// store that is up still reports a key that does not exist as missing.
func (r *Reader) get(ctx context.Context, o sequencer.Object, c *chunk) error {
	ctx, cancel := context.WithTimeout(ctx, r.Patience(len(c.bytes)))
	defer cancel()
	key := o.Key(r.ClusterID)
	for refusals := 1; ; refusals++ {
		err := r.readError(o, r.Store.Get(ctx, key, int64(c.position), c.bytes))
		if _, damaged := errors.AsType[*DamageError](err); err == nil || damaged || ctx.Err() != nil ||
			!errors.Is(r.Store.Get(ctx, key+".absent", 0, make([]byte, 1)), object.ErrNotFound) {
			return err
		}
		if refusals == maxRefusals {
			return &DamageError{Object: o, text: fmt.Sprintf("the store is up, but will not read object %s: %v", key, err)}
		}
	}
}

// Rows appends the batches of an extent that was gathered. They are read-only, and valid until
// Release. An error is a DamageError.
func (g *Gathered) Rows(rows []packed.Row, e sequencer.Extent) ([]packed.Row, error) {
	if e.Marker != nil {
		return append(rows, markerRow(e)), nil
	}
	chunks := g.chunks[e.Object]
	c := chunks[sort.Search(len(chunks), func(i int) bool { return chunks[i].end > e.Position })]
	if c.damage != nil {
		return rows, c.damage
	}
	data := c.bytes[e.Position-c.position:][:e.Length]
	if e.Object.Packed() {
		if err := g.reader.checkSpan(e, data); err != nil {
			return rows, g.reader.Damage.note(err)
		}
	}
	before := len(rows)
	if err := g.reader.each(e, data, func(row packed.Row) bool { rows = append(rows, row); return true }); err != nil {
		return rows[:before], err
	}
	return rows, nil
}

// Release gives back the memory. Releasing nil does nothing.
func (g *Gathered) Release() {
	if g == nil {
		return
	}
	for _, chunks := range g.chunks {
		for _, c := range chunks {
			c.lease.Release()
			c.buffer.Release()
		}
	}
	g.chunks = nil
}
