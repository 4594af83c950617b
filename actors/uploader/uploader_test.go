package uploader_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/uploader"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/producer"
)

const interval = 10 * time.Second

var topicID = metadata.TopicID{1}

// rig is the broker 1, with a real state, a directory for a bucket, and fakes for the partitions that it leads.
type rig struct {
	*state.State
	t      *testing.T
	store  *faulty.Store
	reader *bucket.Reader
	ref    *shell.Ref
	logs   []*fakeLog
	// seemBacked has the view say that the partitions are backed, as it would for a while if they had been.
	seemBacked atomic.Bool

	mu    sync.Mutex
	index uint64
	// intercept, unless nil, comes before each proposal. After an error the record still applies if it says so.
	intercept func(state.Record) (applies bool, err error)
}

// fakeLog is a leader whose batches are all committed at once.
type fakeLog struct {
	r          *rig
	id         metadata.PartitionID
	silent     atomic.Bool
	damaged    atomic.Bool
	mu         sync.Mutex
	batches    []batch.Batch
	start, end batch.Offset
	producers  producer.Table
	// appendedMs is when it claims to have taken its batches, or 0 for now.
	appendedMs int64
}

func run(t *testing.T, partitions int, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{State: state.New(), t: t, store: faulty.Wrap(object.NewDir(t.TempDir()))}
		r.reader = &bucket.Reader{Store: r.store, Cache: object.NewCache(r.store, 0, time.Second, nil), ClusterID: "c", Timeout: 8 * time.Second}
		r.apply(&metadata.RegisterNode{Node: metadata.Node{ID: 1, Broker: true, HasStore: true, Format: metadata.NewestFormat}})
		r.apply(r.Image().DueRaise())
		r.apply(&metadata.CreateTopic{ID: topicID, Name: "t", Tiered: true, Replicas: slices.Repeat([]metadata.NodeSet{{1}}, partitions)})
		for i := range int32(partitions) {
			r.logs = append(r.logs, &fakeLog{r: r, id: metadata.PartitionID{Topic: topicID, Index: i}})
		}
		config := uploader.Config{
			Node: 1, State: r.State, Reader: r.reader, Sources: r.sources, ObjectBytes: planner.MaxObjectBytes, Interval: interval, Propose: r.propose,
			Generation: func() uint64 { return 1 }, Cover: func(context.Context, uint64) error { return nil },
			SaveJournal: func(context.Context) error { return nil }, Paused: func(metadata.TopicID) bool { return false },
			Pace:               func() time.Duration { return 250 * time.Millisecond },
			ProducerExpiration: func() time.Duration { return 24 * time.Hour },
			Log:                zerolog.Nop(), Metrics: uploader.NewMetrics(prometheus.NewRegistry()),
		}
		stage := shell.NewStage(zerolog.Nop(), prometheus.NewRegistry())
		defer stage.Close()
		r.ref = stage.Spawn("uploader", uploader.ErrStopped, func() shell.Behavior { return uploader.New(config) })
		defer func() { <-r.ref.Stop() }()
		synctest.Wait()
		test(t, r)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) apply(record state.Record) any {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index++
	outcome := r.Apply(r.index, state.Encode(record)).(state.Outcome)
	assert.NoError(r.t, outcome.Err)
	return outcome.Value
}

func (r *rig) onProposal(intercept func(state.Record) (bool, error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = intercept
}

func (r *rig) propose(_ context.Context, record state.Record) (any, error) {
	r.mu.Lock()
	intercept := r.intercept
	r.mu.Unlock()
	if intercept != nil {
		if applies, err := intercept(record); err != nil {
			if applies {
				r.apply(record)
			}
			return nil, err
		}
	}
	return r.apply(record), nil
}

func (r *rig) sources() (sources []uploader.Source) {
	topic := r.Image().Topics.Get(topicID)
	for id, p := range topic.Classic() {
		sources = append(sources, uploader.Source{
			ID: id, Topic: "t", Partition: r.logs[id.Index], Copy: p.Copy, ToDiskless: topic.Diskless, Sealed: p.Sealed,
		})
		if r.seemBacked.Load() {
			sources[len(sources)-1].Copy = metadata.Backed
		}
	}
	return sources
}

func (r *rig) wantDiskless(diskless bool) {
	r.apply(&metadata.SetTopicConfigs{Topic: topicID, Storage: &metadata.Storage{Diskless: diskless, Tiered: true}})
	r.ref.Send(uploader.ModesChanged{})
}

func (l *fakeLog) partition() *metadata.Partition { return l.r.Image().Partition(l.id) }

// write reports false if the partition takes no writes.
func (l *fakeLog) write(from *batch.Producer, bytes int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.partition()
	if p.Sealed || p.Mode() == metadata.Diskless {
		return false
	}
	b, err := batch.Build([]batch.Record{{Timestamp: 1, Value: make([]byte, bytes)}}, batch.Options{Producer: from})
	require.NoError(l.r.t, err)
	b.Rebase(l.end, p.LeaderEpoch)
	l.producers.Replay(b, 1)
	l.batches, l.end = append(l.batches, b), b.EndOffset()
	return true
}

func (l *fakeLog) Send(message any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silent.Load() {
		return
	}
	p := l.partition()
	switch m := message.(type) {
	case *msg.Unsent:
		answer := msg.Committed{LeaderEpoch: p.LeaderEpoch, LogStart: l.start, HighWatermark: l.end, AppendedMs: cmp.Or(l.appendedMs, time.Now().UnixMilli())}
		if m.MaxBytes > 0 && l.damaged.Load() {
			m.Answer(answer, kerr.KafkaStorageError)
			return
		}
		var read loaded
		for _, b := range l.batches[m.From:] {
			if m.MaxBytes == 0 || len(read.bytes) > 0 && len(read.bytes)+len(b) > m.MaxBytes {
				break
			}
			read.bytes = append(read.bytes, b...)
			answer.Records = &read
		}
		m.Answer(answer, nil)
	case *msg.AwaitCommit:
		m.Answer(msg.Span{End: l.end}, nil)
	case *msg.Surrender:
		log := sequencer.SealedLog{Leader: sequencer.Leader{Partition: l.id, Epoch: p.LeaderEpoch}, Version: p.Version, End: l.end}
		l.r.WithProducers(l.id, func(_ sequencer.Index, table *producer.Table) {
			log.Producers, log.More = l.producers.Corrections(table, m.MaxProducers)
		})
		m.Answer(log, nil)
	}
}

type loaded struct {
	msg.Records
	bytes []byte
}

func (*loaded) Load(context.Context) error { return nil }
func (l *loaded) Bytes() []byte            { return l.bytes }
func (*loaded) Release()                   {}

// requireUploaded checks that the body has the log's batches, byte for byte.
func (l *fakeLog) requireUploaded() {
	index, _ := l.r.Index(l.id)
	var got []batch.Batch
	for extent := range index.Extents.All() {
		require.NoError(l.r.t, l.r.reader.Visit(context.Background(), extent, func(row packed.Row) bool {
			got = append(got, slices.Clone(row.Batch))
			return true
		}))
	}
	require.True(l.r.t, slices.EqualFunc(l.batches, got, func(a, b batch.Batch) bool { return bytes.Equal(a, b) }),
		"partition %d has %d batches, and its body %d", l.id.Index, len(l.batches), len(got))
}

func (l *fakeLog) knownProducers() (count int) {
	l.r.WithProducers(l.id, func(_ sequencer.Index, table *producer.Table) { count = table.Len() })
	return count
}

func TestManyQuietPartitionsShareOnePutAndIdleOnesMakeNone(t *testing.T) {
	run(t, 200, func(t *testing.T, r *rig) {
		for round := range 3 {
			for _, log := range r.logs {
				log.write(nil, 100)
			}
			pass(interval)
			require.Equal(t, round+1, r.store.Calls(faulty.Put))
		}
		pass(10 * interval)
		require.Equal(t, 3, r.store.Calls(faulty.Put))
		r.logs[199].requireUploaded()
	})
}

func TestABacklogFillsLargeObjectsAndLeavesSmallRowGroupsToAnother(t *testing.T) {
	run(t, 2, func(t *testing.T, r *rig) {
		for range 70 {
			r.logs[0].write(nil, 1<<20)
		}
		r.logs[1].write(nil, 100)
		pass(interval)
		require.Equal(t, 3, r.store.Calls(faulty.Put))
		for o, entry := range r.Survey().Ledger.All() {
			require.LessOrEqual(t, int(o.Bytes), planner.MaxObjectBytes)
			require.Equal(t, o.Bytes < 1<<20, entry.MergeAt != 0, "only the small one is to be merged")
		}
		r.logs[0].requireUploaded()
	})
}

func TestAPartitionThatDoesNotAnswerHoldsUpNoOther(t *testing.T) {
	run(t, 2, func(t *testing.T, r *rig) {
		r.logs[0].silent.Store(true)
		r.logs[0].write(nil, 1)
		r.logs[1].write(nil, 1)
		r.wantDiskless(true)
		pass(5 * time.Second)
		require.Equal(t, metadata.Diskless, r.logs[1].partition().Mode())
		require.True(t, r.logs[0].write(nil, 1), "it is not left sealed")
	})
}

func TestABodyDoesNotFollowTheStartOfALogThatHasBeenOffloadedSinceTheRoundBegan(t *testing.T) {
	run(t, 1, func(t *testing.T, r *rig) {
		log := r.logs[0]
		log.write(nil, 1)
		pass(interval)
		log.mu.Lock()
		log.start = 1
		log.mu.Unlock()
		r.seemBacked.Store(true)
		pass(interval)
		log.requireUploaded()
	})
}

func TestABackfillLeavesOutTheProducersThatHaveExpired(t *testing.T) {
	run(t, 1, func(t *testing.T, r *rig) {
		log := r.logs[0]
		log.appendedMs = time.Now().Add(-48 * time.Hour).UnixMilli()
		log.write(&batch.Producer{ID: 1}, 1)
		log.write(&batch.Producer{ID: 2, Transactional: true}, 1)
		pass(interval)
		require.Equal(t, 1, log.knownProducers(), "one with an open transaction never expires")
	})
}

func TestAHandOverTellsOfAnyNumberOfProducersThatTheBodyLacks(t *testing.T) {
	run(t, 1, func(t *testing.T, r *rig) {
		for id := range int64(45_000) {
			r.logs[0].producers.Record(producer.Stamp{ID: id}, producer.Written{}, 1)
		}
		r.wantDiskless(true)
		pass(time.Second)
		require.Equal(t, metadata.Diskless, r.logs[0].partition().Mode())
		require.Equal(t, 45_000, r.logs[0].knownProducers())
	})
}

func TestWritesGoOnSoonIfTheStoreHangsWhileAPartitionIsSealed(t *testing.T) {
	run(t, 1, func(t *testing.T, r *rig) {
		log := r.logs[0]
		r.onProposal(func(record state.Record) (bool, error) {
			if seal, ok := record.(*metadata.SealPartitions); ok && seal.Sealed {
				log.write(nil, 1)
				r.store.Hang(faulty.Put)
			}
			return true, nil
		})
		r.wantDiskless(true)
		pass(time.Second)
		require.False(t, log.write(nil, 1))
		pass(2 * time.Second)
		require.True(t, log.write(nil, 1))

		r.onProposal(nil)
		r.store.Heal(faulty.Put)
		pass(2 * interval)
		require.Equal(t, metadata.Diskless, log.partition().Mode())
		log.requireUploaded()
	})
}

func TestAfterAPanicTheNextIncarnationFinishesAHandOver(t *testing.T) {
	run(t, 1, func(t *testing.T, r *rig) {
		r.logs[0].write(nil, 1)
		r.onProposal(func(record state.Record) (bool, error) {
			if _, ok := record.(*sequencer.HandOver); ok {
				r.onProposal(nil)
				panic("a bug")
			}
			return true, nil
		})
		r.wantDiskless(true)
		pass(time.Millisecond)
		require.True(t, r.logs[0].partition().Sealed)
		pass(time.Second)
		require.Equal(t, metadata.Diskless, r.logs[0].partition().Mode())
		r.logs[0].requireUploaded()
	})
}

// Records fail, apply without an answer, or apply long after their sender has given up, while the topic keeps changing its mind.
func TestNoWriteIsLostWhateverBecomesOfTheRecords(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			run(t, 3, func(t *testing.T, r *rig) {
				random, fates := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
				late := make(chan state.Record, 1000)
				r.onProposal(func(record state.Record) (bool, error) {
					switch fates.IntN(4) {
					case 0:
						late <- record
						return false, kerr.RequestTimedOut
					case 1:
						return true, kerr.RequestTimedOut
					}
					return true, nil
				})
				sequences := make([]int32, len(r.logs))
				for range 100 {
					switch n := random.IntN(10); {
					case n < 2:
						r.wantDiskless(n == 0)
					case n < 4 && len(late) > 0:
						r.apply(<-late)
					case n < 5:
						pass(time.Duration(random.IntN(4000)) * time.Millisecond)
					default:
						if at := random.IntN(len(r.logs)); r.logs[at].write(&batch.Producer{ID: 7, BaseSequence: sequences[at]}, 10) {
							sequences[at]++
						}
					}
					synctest.Wait()
				}
				r.onProposal(nil)
				r.wantDiskless(true)
				pass(2 * interval)
				for _, log := range r.logs {
					require.Equal(t, metadata.Diskless, log.partition().Mode())
					log.requireUploaded()
					r.WithProducers(log.id, func(_ sequencer.Index, table *producer.Table) {
						corrections, _ := log.producers.Corrections(table, 10)
						require.Zero(t, corrections.Len())
					})
				}
			})
		})
	}
}
