// Package flusher has the actor that makes a broker's diskless writes durable.
//
// It packs the batches of all partitions into one WAL object, uploads it, commits one raft record
// that lists them, and only then answers. Uploads overlap, but commits go one at a time and in
// order. Once a batch has failed, nothing that its connection sent after it is committed.
package flusher

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/refusal"
	"github.com/tarnlog/tarn/storage/wal"
)

const (
	// linger lets the requests that a client pipelines join the first, when the broker was idle.
	linger = 3 * time.Millisecond
	// maxBatches keeps a commit record well within raft's limit, however small the batches.
	maxBatches = 50_000
	// A batch waits at least minPatience, whatever its request's timeout (Kafka ignores that unless
	// it waits for followers), and at most maxPatience, after which some clients give up.
	minPatience = 2 * time.Second
	maxPatience = 9 * time.Second
)

// ErrStopped answers a batch whose flusher stopped. It may have been stored.
var ErrStopped = refusal.New(kerr.RequestTimedOut, "the broker stopped flushing; the batch may or may not be stored")

var (
	errOvertaking = refusal.New(kerr.KafkaStorageError, "an earlier diskless write on this connection failed")
	errTooSlow    = refusal.New(kerr.KafkaStorageError, "the object store or the metadata quorum did not take the write in time")
)

// Config is what a flusher works with.
type Config struct {
	Node       metadata.NodeID
	ClusterID  string
	Store      object.Store
	Cache      *object.Cache
	Controller msg.Receiver
	Gate       *Gate
	// Generation returns the raft-issued generation for a new object.
	Generation func() uint64
	// Notes is state.State.Notes.
	Notes func(timeMs int64) (*state.Notes, *metadata.Image)
	// Prepare is called before each upload, outside the actor. An error fails the upload.
	Prepare func(context.Context) error
	// Backlog returns the batches that await compaction, as a share of their limit.
	Backlog func() float64
	// CutOff reports that the broker has long been out of touch with the metadata quorum.
	CutOff func() bool

	FlushBytes int
	PutTimeout time.Duration

	Log     zerolog.Logger
	Metrics Metrics
}

// Metrics outlive the flusher's incarnations.
type Metrics struct {
	flushes *prometheus.CounterVec
	seconds prometheus.Observer
	pending prometheus.Gauge
}

// NewMetrics registers the flusher's metrics.
func NewMetrics(registerer prometheus.Registerer) Metrics {
	factory := promauto.With(registerer)
	return Metrics{
		flushes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_wal_flushes_total", Help: "WAL flushes, by result: ok, upload_failed or commit_failed.",
		}, []string{"result"}),
		seconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "tarn_wal_flush_seconds", Help: "Time from the start of a flush's upload to its commit.",
		}),
		pending: factory.NewGauge(prometheus.GaugeOpts{
			Name: "tarn_wal_pending_batches", Help: "Diskless batches in flushes that have not ended, or waiting for one.",
		}),
	}
}

// Drain makes the flusher stop waiting for the interval, because the broker is shutting down.
type Drain struct{}

type flusher struct {
	Config
	self *shell.Self

	// adding is the connection of the batch in hand. If that fails in a panic, none behind it may be stored.
	adding       *msg.Origin
	filling      []*entry
	fillingBytes int
	lastBegan    time.Time
	draining     bool
	sequence     uint64
	queue        []*flush // Oldest first. Only the first can be committing.
	failing      bool     // The last flush failed, and that has been logged.
	health       storeHealth
	// described has each topic as the notes of a committed object last described it.
	described map[metadata.TopicID]*metadata.Topic

	lastWarned time.Time

	flushAlarm, deadlineAlarm *shell.Alarm
}

// entry is a batch in the flusher's care. Its bytes may be gone once it has been answered.
type entry struct {
	msg.Flush
	stored   sequencer.Batch
	deadline time.Time
	answered bool
}

// flush is one object on its way.
type flush struct {
	object     sequencer.Object
	data       *buffer.Buffer // Belongs to the upload until it has ended.
	entries    []*entry
	began      time.Time
	cancel     context.CancelFunc
	uploaded   bool
	uploadErr  error
	committing bool

	carried   uint64                               // The raft index up to which its notes carry the journal.
	described map[metadata.TopicID]*metadata.Topic // The topics that they describe.
}

// New returns an incarnation of the flusher.
func New(config Config) shell.Behavior {
	// A random first number keeps the keys of runs and incarnations apart within one generation.
	return &flusher{Config: config, sequence: rand.Uint64() >> 2, described: map[metadata.TopicID]*metadata.Topic{}}
}

func (f *flusher) Start(self *shell.Self) {
	f.self = self
	f.flushAlarm, f.deadlineAlarm = self.NewAlarm(f.begin), self.NewAlarm(f.expire)
}

func (f *flusher) Stop() {
	f.flushAlarm.Clear()
	f.deadlineAlarm.Clear()
	for _, fl := range f.queue {
		failAll(fl.entries, ErrStopped)
	}
	failAll(f.filling, ErrStopped)
	f.adding.Break()
	f.Metrics.pending.Set(0)
}

func (f *flusher) Receive(message any) {
	switch m := message.(type) {
	case msg.Flush:
		f.adding = m.Stream.Origin
		f.add(m)
		f.adding = nil
	case Drain:
		f.draining = true
		f.begin()
	}
}

func (f *flusher) add(m msg.Flush) {
	if !f.admits(m) {
		return
	}
	if !f.hasRoom(len(m.Batch)) {
		f.begin()
	}
	now, interval := time.Now(), m.Interval
	if f.draining {
		interval = 0
	}
	// The flush begins when the first of its batches is due, and takes the others along.
	due := now.Add(max(f.lastBegan.Add(interval).Sub(now), linger))
	patience := min(max(m.Deadline.Sub(due), minPatience), max(maxPatience-interval, minPatience))
	f.filling = append(f.filling, &entry{Flush: m, deadline: due.Add(patience)})
	f.Metrics.pending.Inc()
	if f.fillingBytes += len(m.Batch); wal.Size(len(f.filling), f.fillingBytes) >= f.FlushBytes {
		f.begin()
	} else {
		f.flushAlarm.RingBy(due)
	}
}

// hasRoom lets an object grow up to a quarter past the flush size rather than stop well short of it,
// which would take more PUTs. One that is nearly full stops, as it then fits its buffer best.
func (f *flusher) hasRoom(batchBytes int) bool {
	limit := f.FlushBytes
	if f.fillingBytes < limit-limit/64 {
		limit += limit / 4
	}
	return len(f.filling) < maxBatches && wal.Size(len(f.filling)+1, f.fillingBytes+batchBytes) <= limit
}

// begin packs what has gathered and starts its upload.
func (f *flusher) begin() {
	if len(f.filling) == 0 {
		return
	}
	fl := &flush{entries: f.filling, began: time.Now(), described: map[metadata.TopicID]*metadata.Topic{}}
	f.queue = append(f.queue, fl)
	f.filling, f.fillingBytes, f.lastBegan = nil, 0, fl.began
	f.flushAlarm.Clear()

	f.sequence++
	fl.object = sequencer.Object{Generation: f.Generation(), Node: int32(f.Node), Sequence: f.sequence}
	f.pack(fl)
	for _, e := range fl.entries {
		f.deadlineAlarm.RingBy(e.deadline)
	}

	var ctx context.Context
	ctx, fl.cancel = context.WithTimeout(f.self.Context(), f.PutTimeout)
	f.self.Go(func(context.Context) func() {
		defer fl.cancel()
		crc, err := wal.Checksum(fl.data.Bytes)
		if err == nil {
			err = f.Prepare(ctx)
		}
		if err == nil {
			err = f.Store.Put(ctx, f.key(fl), fl.data.Bytes, object.CRC32C(crc))
		} else {
			err = object.Unstored(err)
		}
		return func() {
			fl.uploaded, fl.uploadErr = true, err
			f.noteUpload(fl.began, err)
			f.advance()
		}
	})
}

func (f *flusher) key(fl *flush) string { return fl.object.ID().Key(f.ClusterID) }

// expire answers the batches that have waited too long, and gives up uploads that nobody awaits.
func (f *flusher) expire() {
	now := time.Now()
	for _, fl := range f.queue {
		awaited := false
		for _, e := range fl.entries {
			switch {
			case e.answered:
			case now.Before(e.deadline):
				awaited = true
				f.deadlineAlarm.RingBy(e.deadline)
			case fl.committing:
				e.fail(refusal.New(kerr.RequestTimedOut, "the metadata quorum did not confirm the write in time; it may or may not be stored"))
			default:
				e.fail(fl.answerFor(errTooSlow))
			}
		}
		if !awaited {
			fl.cancel()
		}
	}
	f.dropUnawaited()
	f.advance()
}

// fail breaks the batch's connection, so that its retry cannot be overtaken.
func (e *entry) fail(err error) {
	if !e.answered {
		e.answered = true
		e.Stream.Origin.Break()
		e.Fail(err)
	}
}

func failAll(entries []*entry, err error) {
	for _, e := range entries {
		e.fail(err)
	}
}
