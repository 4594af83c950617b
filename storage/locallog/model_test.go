package locallog

import (
	"bytes"
	"cmp"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// machine drives a Log beside a model: the list of every batch since the last reset.
type machine struct {
	dir     string
	config  Config
	log     *Log
	epoch   batch.LeaderEpoch
	syncing *Sync

	batches          []batch.Batch
	base, start      batch.Offset
	syncedStart      batch.Offset
	syncedEnd        batch.Offset
	startAtBeginSync batch.Offset

	rewrittenTo batch.Offset // Where the cleaned segments end.
	// dropped has the batches that cleaning has removed. The log still knows their producers.
	dropped []batch.Batch
	// After a truncation into them, the log may remember batches that the model has lost, or the reverse.
	producersUnknown bool
}

func TestLogAgreesWithAModel(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		require.NoError(t, err)
		m := &machine{dir: dir, config: keepAll}
		m.config.SegmentBytes = rapid.SampledFrom([]int64{300, 1200, 1 << 20}).Draw(t, "segment bytes")
		m.config.IndexIntervalBytes = rapid.SampledFrom([]int{0, 150, 4096}).Draw(t, "index interval")
		m.open(t)
		defer func() { m.log.abandon() }()
		t.Repeat(map[string]func(*rapid.T){
			"append": m.append, "append more": m.append, "append again": m.append, "replicate": m.replicate,
			"sync": m.sync, "trim": m.trim, "retain": m.retain, "truncate": m.truncate, "restart": m.restart,
			"clean": m.clean, "clean more": m.clean, "": m.check,
		})
	})
}

func (m *machine) open(t *rapid.T) {
	var err error
	m.log, err = Open(m.dir, orders, m.config, zerolog.Nop())
	require.NoError(t, err)
	m.syncing = nil
}

func (m *machine) end() batch.Offset {
	if len(m.batches) == 0 {
		return m.base
	}
	return m.batches[len(m.batches)-1].EndOffset()
}

func (m *machine) cut(end batch.Offset) {
	isPast := func(b batch.Batch) bool { return b.EndOffset() > end }
	m.batches, m.dropped = slices.DeleteFunc(m.batches, isPast), slices.DeleteFunc(m.dropped, isPast)
}

func drawOffset(t *rapid.T, low, high batch.Offset) batch.Offset {
	return high - batch.Offset(rapid.Int64Range(0, int64(high-low)).Draw(t, "back"))
}

func (m *machine) drawBatch(t *rapid.T) batch.Batch {
	var records []batch.Record
	for _, timestamp := range rapid.SliceOfN(rapid.Int64Range(-1, 60), 1, 3).Draw(t, "timestamps") {
		records = append(records, batch.Record{Timestamp: timestamp, Value: []byte("some value")})
	}
	from := batch.Producer{ID: rapid.Int64Range(-1, 2).Draw(t, "producer"), BaseSequence: int32(m.end())}
	if rapid.IntRange(0, 3).Draw(t, "new epoch") == 3 {
		m.epoch++
	}
	b, err := batch.Build(records, batch.Options{Producer: &from})
	require.NoError(t, err)
	return b
}

func (m *machine) append(t *rapid.T) {
	for range rapid.IntRange(1, 6).Draw(t, "batches") {
		b := m.drawBatch(t)
		base, err := m.log.Append(b, m.epoch, 0)
		require.NoError(t, err)
		require.Equal(t, m.end(), base)
		m.batches = append(m.batches, b)
	}
}

func (m *machine) replicate(t *rapid.T) {
	var sent []byte
	for range rapid.IntRange(1, 6).Draw(t, "batches") {
		b := m.drawBatch(t)
		b.Rebase(m.end()+drawOffset(t, 0, 2), m.epoch)
		m.batches, sent = append(m.batches, b), append(sent, b...)
	}
	require.NoError(t, m.log.AppendReplicated(append(sent, sent[:rapid.IntRange(0, 70).Draw(t, "partial")]...), 0))
}

// sync takes two steps, so that anything can happen between them.
func (m *machine) sync(t *rapid.T) {
	if m.syncing == nil {
		m.syncing, m.startAtBeginSync = m.log.BeginSync(), m.start
		return
	}
	require.NoError(t, m.syncing.Run())
	m.log.FinishSync(m.syncing)
	m.syncedEnd, m.syncedStart = max(m.syncedEnd, m.syncing.End()), max(m.syncedStart, m.startAtBeginSync)
	m.syncing = nil
}

func (m *machine) allSynced() {
	m.syncedStart, m.startAtBeginSync, m.syncedEnd = m.start, m.start, m.end()
}

func (m *machine) trim(t *rapid.T) {
	m.start += m.end() - drawOffset(t, m.start, m.end())
	require.NoError(t, m.log.TrimTo(m.start))
}

func (m *machine) retain(t *rapid.T) {
	config, before := m.config, m.log.SizeBytes()
	config.RetentionBytes = rapid.Int64Range(0, 5000).Draw(t, "retention bytes")
	m.log.Configure(config)
	m.log.SetHighWatermark(drawOffset(t, m.start, m.end()))
	committed := m.log.HighWatermark()
	_, err := m.log.DropSegmentsBefore(m.log.Expiry(0, nil))
	require.NoError(t, err)
	require.True(t, m.start <= m.log.Start() && m.log.Start() <= committed)
	if m.log.Start() > m.start {
		require.GreaterOrEqual(t, m.log.SizeBytes(), min(before, config.RetentionBytes))
	}
	m.start = m.log.Start()
}

func (m *machine) truncate(t *rapid.T) {
	end := drawOffset(t, max(0, m.start-2), m.end())
	reset := end < m.log.segments[0].Base
	if rapid.IntRange(0, 9).Draw(t, "reset") == 9 {
		reset, end = true, drawOffset(t, 0, m.end()+5)
		require.NoError(t, m.log.ResetTo(end))
	} else if require.NoError(t, m.log.TruncateTo(end)); end == m.end() {
		return
	}
	if reset {
		m.batches, m.base, m.start, m.rewrittenTo, m.producersUnknown = nil, end, end, 0, false
		m.dropped = nil
	}
	m.producersUnknown = m.producersUnknown || end < m.rewrittenTo
	m.cut(end)
	m.start = min(m.start, m.end())
	m.allSynced()
}

// restart closes the log or crashes, which tears the unsynced bytes at any point.
func (m *machine) restart(t *rapid.T) {
	f, segments := m.log.disk.folder, m.log.segments
	if rapid.Bool().Draw(t, "clean") {
		committed := m.log.HighWatermark()
		require.NoError(t, m.log.Close())
		m.open(t)
		require.Equal(t, committed, m.log.HighWatermark())
		m.allSynced()
		return
	}
	m.log.abandon()
	survives := drawOffset(t, max(m.syncedEnd, segments[0].Base), m.end())
	m.cut(survives)
	torn := false
	for _, s := range segments {
		keptBytes := 0
		for _, b := range m.batches {
			if b.BaseOffset() >= s.Base && b.EndOffset() <= s.End {
				keptBytes += len(b)
			}
		}
		if !torn && int64(keptBytes) < s.SizeBytes {
			torn, keptBytes = true, keptBytes+rapid.IntRange(0, 70).Draw(t, "torn bytes")
		}
		require.NoError(t, os.Truncate(f.fileAt(s.Base, logSuffix), int64(keptBytes)))
		if lost := rapid.SampledFrom([]string{"", indexSuffix, timeIndexSuffix}).Draw(t, "lost"); lost != "" {
			require.NoError(t, ignoreMissing(os.Remove(f.fileAt(s.Base, lost))))
		}
	}
	m.open(t)
	m.start = m.syncedStart
}

func (m *machine) check(t *rapid.T) {
	for e := m.log.Examine(0); e != nil; e = m.log.Examine(e.Base() + 1) {
		_, err := e.Run(math.MaxInt64)
		require.NoError(t, err)
		require.Nil(t, e.Flaw())
	}
	require.Equal(t, []batch.Offset{m.start, m.end()}, []batch.Offset{m.log.Start(), m.log.End()})
	require.True(t, m.start <= m.log.HighWatermark() && m.log.HighWatermark() <= m.end())
	require.EqualValues(t, m.end()-m.syncedEnd, m.log.Unsynced())
	m.checkRead(t)
	m.checkTimes(t)

	var want producer.Table
	written := slices.Concat(m.batches, m.dropped)
	slices.SortFunc(written, func(a, b batch.Batch) int { return cmp.Compare(a.BaseOffset(), b.BaseOffset()) })
	for _, b := range written {
		want.Replay(b, 0)
	}
	lastEpoch := noEpoch
	for _, b := range m.batches {
		if b.EndOffset() > m.start {
			lastEpoch = b.LeaderEpoch()
			require.Equal(t, lastEpoch, m.log.EpochAt(b.LastOffset()))
		}
	}
	require.Equal(t, lastEpoch, m.log.LastEpoch())
	require.LessOrEqual(t, m.log.CleanProgress().CleanedTo, m.end())
	if m.producersUnknown {
		return
	}
	require.Equal(t, want.Len(), m.log.Producers().Len())
	for _, b := range m.batches {
		wantFirst, wantDuplicate, wantErr := want.Check(producer.StampOf(b))
		first, duplicate, err := m.log.Producers().Check(producer.StampOf(b))
		if b.BaseOffset() < m.rewrittenTo {
			wantFirst.Timestamp = first.Timestamp // The log still knows the time of records that have gone.
		}
		require.Equal(t, []any{wantFirst, wantDuplicate, wantErr}, []any{first, duplicate, err})
	}
}

func (m *machine) checkRead(t *rapid.T) {
	from, upTo := m.start+m.end()-drawOffset(t, m.start, m.end()), drawOffset(t, m.start, m.end())
	maxBytes := rapid.SampledFrom([]int{0, 250, 700, math.MaxInt}).Draw(t, "max bytes")
	var want, got []byte
	for _, b := range m.batches {
		if b.EndOffset() > from && b.EndOffset() <= upTo {
			want = append(want, b...)
		}
	}
	for {
		section, err := m.log.Read(from, upTo, maxBytes, true)
		require.NoError(t, err)
		if section == nil {
			break
		}
		data := contents(t, section)
		require.True(t, len(data) <= maxBytes || len(data) == batch.Batch(data).Size())
		got = append(got, data...)
		require.True(t, section.More() || len(got) == len(want))
		for ; len(data) > 0; data = data[batch.Batch(data).Size():] {
			from = batch.Batch(data).EndOffset()
		}
	}
	require.True(t, bytes.Equal(want, got), "read %d bytes, not the %d expected", len(got), len(want))
}

func (m *machine) checkTimes(t *rapid.T) {
	timestamp, upTo := rapid.Int64Range(0, 61).Draw(t, "timestamp"), drawOffset(t, m.start, m.end())
	var first, latest []Found
	for _, b := range m.batches {
		require.NoError(t, b.Each(func(r batch.Record) bool {
			if r.Offset < m.start || r.Offset >= upTo || r.Timestamp < 0 {
				return true
			}
			found := []Found{{r.Offset, r.Timestamp, b.LeaderEpoch()}}
			if first == nil && r.Timestamp >= timestamp {
				first = found
			}
			if latest == nil || r.Timestamp > latest[0].Timestamp {
				latest = found
			}
			return true
		}))
	}
	answer := func(found Found, ok bool, err error) []Found {
		if require.NoError(t, err); !ok {
			return nil
		}
		return []Found{found}
	}
	require.Equal(t, first, answer(m.log.From(0).FindTime(timestamp, upTo)))
	require.Equal(t, latest, answer(m.log.From(0).MaxTimestamp(upTo)))
}
