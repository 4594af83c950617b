package main

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

const (
	commitRate    metric = "Commits a second through three voters, of 16 extents each"
	extentRate    metric = "Extents a second through three voters, 1,000 to a commit"
	applyRate     metric = "Extents a second that one node's `Apply` takes"
	logPerExtent  metric = "Raft log for an extent (bytes)"
	heapPerExtent metric = "Memory for an extent that awaits compaction (bytes)"
	storedPerTiB  metric = "Raft snapshot for a retained TiB (MiB)"
	heapPerTiB    metric = "Memory for a retained TiB (MiB)"
	swapTime      metric = "With that much retained: `Apply` of a compacted object (ms)"
	planTime      metric = "With that much retained: planning a compaction job (ms)"
	snapshotTime  metric = "With that much retained: encoding a raft snapshot (ms)"

	sequencedPartitions = 1000
	// sequencedBrokers each keep one commit on its way, as a flusher does.
	sequencedBrokers                = 96
	walObjectBytes                  = 8 * mebibyte
	packedObjectBytes, rowGroupSize = 64 * mebibyte, 4 * mebibyte
)

var sequencerRows = []row{
	{"sequencer", diskless, commitRate},
	{"sequencer", diskless, extentRate},
	{"sequencer", diskless, applyRate},
	{"sequencer", diskless, logPerExtent},
	{"sequencer", diskless, heapPerExtent},
	{"sequencer", diskless, storedPerTiB},
	{"sequencer", diskless, heapPerTiB},
	{"sequencer", diskless, swapTime},
	{"sequencer", diskless, planTime},
	{"sequencer", diskless, snapshotTime},
}

// measureSequencer drives the raft state in this process, with no records and no store behind it.
func (b *bench) measureSequencer(ctx context.Context) error {
	for round := 0; round < b.rounds && b.wants(diskless, commitRate); round++ {
		small, smallErr := b.commitsPerSecond(ctx, 16, 64*b.sizeMiB)
		large, largeErr := b.commitsPerSecond(ctx, 1000, 2*b.sizeMiB)
		wal, walErr := measureApply(b.sizeMiB)
		retained, retainedErr := measureRetained(b.sizeMiB)
		if err := errors.Join(smallErr, largeErr, walErr, retainedErr); err != nil {
			return err
		}
		b.recordAll(diskless, figures{commitRate: small, extentRate: 1000 * large})
		b.recordAll(diskless, wal)
		b.recordAll(diskless, retained)
	}
	return nil
}

var sequencedTopic = &metadata.CreateTopic{ID: metadata.TopicID{15: 1}, Name: "sequenced", Diskless: true, Replicas: make([]metadata.NodeSet, sequencedPartitions)}

// writer makes up one broker's commits. Its idempotent producer goes round the partitions.
type writer struct {
	node             int32
	partitions       int
	commits, batches int
}

func (w *writer) commit(extents int) *sequencer.Commit {
	const records = 16
	w.commits++
	now, length := time.Now().UnixMilli(), uint32(walObjectBytes/extents)
	commit := &sequencer.Commit{TimeMs: now, Object: sequencer.Object{Generation: 1 << 20, Node: w.node, Sequence: 1<<60 + uint64(w.commits), Bytes: walObjectBytes}}
	for i := range uint32(extents) {
		first := int32(w.batches / w.partitions * records)
		commit.Batches = append(commit.Batches, sequencer.Batch{
			Partition: metadata.PartitionID{Topic: sequencedTopic.ID, Index: int32(w.batches % w.partitions)},
			Position:  i * length, Length: length, Records: records, MaxTimestamp: now,
			Producer: sequencer.Producer{ID: int64(w.node), FirstSequence: first, LastSequence: first + records - 1},
		})
		w.batches++
	}
	return commit
}

// refusalIn returns why a record, or a batch or range in it, was not taken.
func refusalIn(result any) error {
	outcome := result.(state.Outcome)
	batches, _ := outcome.Value.([]sequencer.Outcome)
	for _, b := range batches {
		outcome.Err = errors.Join(outcome.Err, b.Err)
	}
	if skipped, _ := outcome.Value.([]metadata.PartitionID); len(skipped) > 0 {
		return errors.New("a swap skipped a range")
	}
	return outcome.Err
}

func propose(q *quorum.Quorum, record state.Record) error {
	done := make(chan error, 1)
	q.Propose(state.Encode(record), patience, func(result any, err error) {
		if err == nil {
			err = refusalIn(result)
		}
		done <- err
	})
	return <-done
}

func (b *bench) commitsPerSecond(ctx context.Context, extents, commits int) (float64, error) {
	dir, err := os.MkdirTemp(b.dir, "tarn-bench-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	voters, err := openVoters(ctx, dir)
	for _, q := range voters {
		defer q.Close()
	}
	if err == nil {
		err = propose(voters[0], sequencedTopic)
	}
	if err != nil {
		return 0, err
	}
	var begun atomic.Int64
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for id := range int32(sequencedBrokers) {
		group.Go(func() (err error) {
			for w := (writer{node: id, partitions: sequencedPartitions}); err == nil && begun.Add(1) <= int64(commits); {
				err = errors.Join(propose(voters[id%3], w.commit(extents)), ctx.Err())
			}
			return err
		})
	}
	err = group.Wait()
	return float64(commits) / time.Since(began).Seconds(), err
}

// openVoters returns those that it opened, after a failure too.
func openVoters(ctx context.Context, dir string) (voters []*quorum.Quorum, err error) {
	addresses, listeners := map[quorum.NodeID]string{}, map[quorum.NodeID]net.Listener{}
	for id := range quorum.NodeID(3) {
		if listeners[id], err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return nil, err
		}
		addresses[id] = listeners[id].Addr().String()
	}
	for id, listener := range listeners {
		q, err := quorum.Open(quorum.Config{
			Node: id, Controller: true, Dir: filepath.Join(dir, strconv.Itoa(int(id))), Voters: addresses, Listener: listener, Log: zerolog.Nop(),
		}, state.New())
		if err != nil {
			return voters, err
		}
		voters = append(voters, q)
	}
	for _, q := range voters {
		err = errors.Join(err, q.WaitReady(ctx))
	}
	return voters, err
}

// applier applies records without raft, and keeps the first refusal.
type applier struct {
	*state.State
	index    uint64
	logBytes int
	applying time.Duration
	err      error
}

func (m *applier) apply(record state.Record) {
	payload, began := state.Encode(record), time.Now()
	m.index++
	result := m.Apply(m.index, payload)
	m.logBytes, m.applying = m.logBytes+len(payload), m.applying+time.Since(began)
	if m.err == nil {
		m.err = refusalIn(result)
	}
}

// filled returns a state with the topic and whatever fill applies, and the memory that it keeps.
func filled(fill func(*applier)) (m *applier, heapBytes float64) {
	before := liveHeap()
	m = &applier{State: state.New()}
	m.apply(sequencedTopic)
	fill(m)
	return m, liveHeap() - before
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The first leaves what is pooled.
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func measureApply(commits int) (figures, error) {
	m, heap := filled(func(m *applier) {
		for w := (writer{partitions: sequencedPartitions}); w.commits < commits; {
			m.apply(w.commit(1000))
		}
	})
	extents := 1000 * float64(commits)
	return figures{applyRate: extents / m.applying.Seconds(), logPerExtent: float64(m.logBytes) / extents, heapPerExtent: heap / extents}, m.err
}

// measureRetained commits and compacts some GiB into full objects, and reclaims the WAL's.
func measureRetained(gib int) (figures, error) {
	objects, swapsMs := gib*1024*mebibyte/packedObjectBytes, []float64{}
	m, heap := filled(func(m *applier) {
		for w := (writer{partitions: loadPartitions}); w.commits < objects; {
			commit := w.commit(packedObjectBytes / rowGroupSize)
			m.apply(commit)
			swap := &sequencer.Swap{Object: commit.Object, TimeMs: commit.TimeMs, AsOf: m.index}
			swap.Object.Format, swap.Object.Bytes = packed.Format, packedObjectBytes
			for i, b := range commit.Batches {
				swap.Ranges = append(swap.Ranges, sequencer.Range{Partition: b.Partition, Extent: sequencer.Extent{
					Position: uint32(i) * rowGroupSize, Length: rowGroupSize, Checksum: 1 << 31,
					Base: batch.Offset(b.Producer.FirstSequence), End: batch.Offset(b.Producer.LastSequence) + 1,
					FirstTimestamp: b.MaxTimestamp, MaxTimestamp: b.MaxTimestamp,
				}})
			}
			if tookMs := timeMs(func() { m.apply(swap) }); w.commits > objects-100 {
				swapsMs = append(swapsMs, tookMs)
			}
			m.apply(&sequencer.Reclaim{Objects: []sequencer.Object{commit.Object}})
		}
	})
	var snapshot byteCounter
	snapshotMs := timeMs(func() { m.err = errors.Join(m.err, m.Snapshot()(&snapshot)) })
	planMs := timeMs(func() { planner.New(m.Survey(), sequencer.Worker{}, nil).Consolidate(m.index) })
	perTiB := 1024 / float64(gib) / mebibyte
	return figures{
		storedPerTiB: float64(snapshot) * perTiB, heapPerTiB: heap * perTiB,
		swapTime: median(swapsMs), planTime: planMs, snapshotTime: snapshotMs,
	}, m.err
}

func timeMs(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds() * 1000
}

type byteCounter int

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}
