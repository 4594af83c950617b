package state

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

type names = map[batch.Offset]int64

var first = partitionOf(1, 0)

func TestBatchesKeepTheirOffsetsWhereALaterObjectTellsOfTheirCommit(t *testing.T) {
	d := newDoomed(t, metadata.Format2)
	d.write(0, plain(1))
	d.copyState()
	overtaken := d.upload(0, d.live, plain(3))
	d.write(1, plain(2))
	d.commit(overtaken)
	d.write(2, plain(4))

	s, replayed := d.recover()
	require.Equal(t, names{0: 1, 1: 2, 2: 3, gapEnd: 4}, namesIn(s, first))
	require.Equal(t, ReplayedRecords{AtOldOffsets: 2, AfterGap: 1}, replayed.Partitions[first])
	require.False(t, replayed.SomeLost)
	idle, _ := s.Index(partitionOf(1, 1))
	require.EqualValues(t, gapEnd, idle.End, "a marker may have taken an offset there")
	require.EqualValues(t, gapEnd-5, s.Image().NotesOf(partitionOf(1, 1)).BlankOffsets(5, gapEnd+7))
}

func TestAnObjectThatWasNeverCommittedIsNotRestoredOnceItsWriterHasMovedOn(t *testing.T) {
	for _, format := range []metadata.Format{metadata.Format1, metadata.Format2} {
		d := newDoomed(t, format)
		d.upload(0, d.live, plain(-1))
		d.write(0, plain(1))
		d.upload(1, d.live, plain(-2))
		d.apply(&metadata.RegisterNode{Node: metadata.Node{ID: 1, Process: 2, Broker: true, Format: format}})
		d.copyState()
		s, _ := d.recover()
		require.Equal(t, names{0: 1}, namesIn(s, first))
	}
}

func TestRetriesWhileTheQuorumWasDownAreRestoredOnce(t *testing.T) {
	d := newDoomed(t, metadata.Format2)
	for range 5 {
		d.upload(0, d.live, plain(1))
	}
	s, _ := d.recover()
	require.Equal(t, names{gapEnd: 1}, namesIn(s, first))
}

func TestObjectsOfFormatOneAreRestoredInTheirProducersOrder(t *testing.T) {
	d := newDoomed(t, metadata.Format1)
	d.createTopic(2, "newer")
	newer := plain(9)
	newer.Partition = partitionOf(2, 1)
	d.write(0, idempotent(1, 7, math.MaxInt32), newer).StoredMs = 100 // The store's clock is no guide.
	d.write(1, idempotent(1, 7, math.MaxInt32), idempotent(2, 7, 0))

	s, _ := d.recover()
	require.Equal(t, names{gapEnd: 1, gapEnd + 1: 2}, namesIn(s, first))
	require.Equal(t, names{gapEnd: 9}, namesIn(s, newer.Partition))
	require.Equal(t, "recovered-AgAAAAAAAAAAAAAAAAAAAA", s.Image().Topics.Get(newer.Partition.Topic).Name)
	require.Equal(t, metadata.Format2, s.Image().Format())
}

func TestATopicComesBackAsItsLastObjectDescribedIt(t *testing.T) {
	d := newDoomed(t, metadata.Format2)
	d.write(0, plain(1))
	d.apply(&metadata.DeleteTopic{Topic: first.Topic})
	d.createTopic(2, "t")
	d.apply(&metadata.AddPartitions{Topic: metadata.TopicID{2}, From: 2, Replicas: make([]metadata.NodeSet, 1)})
	configs := map[string]string{"retention.ms": "-1"}
	d.apply(&metadata.SetTopicConfigs{Topic: metadata.TopicID{2}, To: configs, Table: "db.t"})
	b := plain(2)
	b.Partition = partitionOf(2, 2)
	d.write(0, b)
	d.write(0)

	s, _ := d.recover()
	require.Equal(t, 1, s.Image().Topics.Len())
	want := TopicNote{ID: b.Partition.Topic, Name: "t", Partitions: 3, Configs: configs, Table: "db.t", Storage: metadata.Storage{Diskless: true}}
	require.Equal(t, want, NoteOf(s.Image().Topic("t")))
	require.Equal(t, names{0: 2}, namesIn(s, b.Partition))
}

func TestWhatFollowsALostObjectComesAfterTheGapAndItsProducerCarriesOn(t *testing.T) {
	d := newDoomed(t, metadata.Format2)
	for sequence := range int32(5) {
		d.write(0, idempotent(int64(sequence), 7, sequence))
	}
	d.bucket = slices.Delete(d.bucket, 2, 3)
	d.bucket[3].Batches, d.bucket[3].Damaged = nil, true

	s, replayed := d.recover()
	require.True(t, replayed.SomeLost)
	require.Equal(t, names{0: 0, gapEnd: 1, gapEnd + 1: 3}, namesIn(s, first))
	requireTaken(t, s, idempotent(3, 7, 3))
	requireTaken(t, s, idempotent(5, 7, 5))
	require.Equal(t, names{0: 0, gapEnd: 1, gapEnd + 1: 3, gapEnd + 2: 5}, namesIn(s, first), "a retry is still known")
	require.ErrorIs(t, offer(s, idempotent(7, 7, 7)), kerr.OutOfOrderSequenceNumber, "only what was lost may be missing")
}

func raiseFormat(d *doomed) {
	for id := range metadata.NodeID(3) {
		d.apply(&metadata.RegisterNode{Node: metadata.Node{ID: id, Process: 2, Broker: true, Format: metadata.Format2}})
	}
	d.apply(d.live.Image().DueRaise())
}

func TestACopyFromBeforeTheFormatRoseIsNoSignOfLoss(t *testing.T) {
	d := newDoomed(t, metadata.Format1)
	raiseFormat(d)
	d.write(0, plain(1))
	d.write(0, plain(2))
	s, replayed := d.recover()
	require.False(t, replayed.SomeLost)
	require.Equal(t, names{gapEnd: 1, gapEnd + 1: 2}, namesIn(s, first))
}

func TestACommitThatDoesNotListWhatItSkippedMovesNoOffset(t *testing.T) {
	d := newDoomed(t, metadata.Format1)
	o := d.upload(0, d.live, plain(-1), plain(1))
	raiseFormat(d)
	d.copyState()
	d.apply(&sequencer.Commit{Object: o.Object, TimeMs: 1, Batches: o.Batches[1:]})
	d.write(1, plain(2))
	s, _ := d.recover()
	for offset, name := range namesIn(s, first) {
		require.True(t, offset >= gapEnd || namesIn(d.live, first)[offset] == name, "offset %d", offset)
	}
}

func TestTheLogOfADeposedLeaderGivesItsChangesOfMetadataAndNoOffsets(t *testing.T) {
	d, salvaged := newDoomed(t, metadata.Format2), NewSalvaged()
	d.apply(&metadata.SetBrokerConfigs{Broker: metadata.ClusterWide, To: map[string]string{"secret": "s"}})
	_, export := d.live.Export(func(string) bool { return true })
	var piece bytes.Buffer
	require.NoError(t, export(&piece))
	copied := New()
	require.NoError(t, copied.Restore(&piece))

	uncommitted := d.upload(0, d.live, plain(100))
	for i, payload := range append(slices.Clone(d.log),
		Encode(&sequencer.Commit{Object: uncommitted.Object, TimeMs: 1, Batches: uncommitted.Batches}),
		Encode(&metadata.CreateTopic{ID: metadata.TopicID{8}, Name: "classic", Replicas: []metadata.NodeSet{{0}}}),
		Encode(&sequencer.Trim{Partition: first, Start: 1}),
	) {
		salvaged.Apply(uint64(i+1), payload)
	}
	for name := range int64(4) {
		d.write(1, plain(name))
	}

	certain, _, log := salvaged.Split(copied)
	s, _ := d.recoverFrom(certain, log)
	require.Equal(t, names{1: 1, 2: 2, gapEnd: 100, gapEnd + 1: 3}, namesIn(s, first))
	require.NotNil(t, s.Image().Topic("classic"))
	require.Equal(t, "s", s.Image().Configs[metadata.ClusterWide]["secret"])
}

func TestANewProducersSecondBatchIsNotRestoredWithoutItsFirst(t *testing.T) {
	d := newDoomed(t, metadata.Format2)
	second := idempotent(2, 7, 1)
	second.KnownOnly = true
	d.upload(0, d.live, second)
	s, _ := d.recover()
	require.Empty(t, namesIn(s, first))
	requireTaken(t, s, idempotent(1, 7, 0))
}

func requireTaken(t testing.TB, s *State, b sequencer.Batch) { require.NoError(t, offer(s, b)) }

// offer commits a batch some time after the recovery.
func offer(s *State, b sequencer.Batch) error {
	b.Length = 1
	commit := &sequencer.Commit{Object: sequencer.Object{Generation: s.applied, Bytes: 1}, TimeMs: recoveryMs + 1, Batches: []sequencer.Batch{b}}
	return s.Apply(s.applied+1, Encode(commit)).(Outcome).Value.([]sequencer.Outcome)[0].Err
}

func inTransaction(name, producer int64, sequence int32) sequencer.Batch {
	b := idempotent(name, producer, sequence)
	b.Producer.Transactional = true
	return b
}

func abortedProducers(s *State) (ids []int64) {
	index, _ := s.Index(first)
	for _, t := range index.Aborted {
		ids = append(ids, t.ProducerID)
	}
	return ids
}

func withTransactions(t *testing.T, format metadata.Format) *doomed {
	d := newDoomed(t, format)
	d.apply(&metadata.CreateTopic{ID: metadata.TopicID{9}, Name: metadata.TransactionsTopic, Replicas: []metadata.NodeSet{{0}, {1}}})
	d.copyState()
	d.write(0, inTransaction(1, 1, 0), inTransaction(2, 2, 0), inTransaction(3, 3, 0))
	d.upload(1, d.live, inTransaction(-1, 1, 1)) // The marker overtakes it.
	d.apply(&sequencer.Mark{Marker: sequencer.Marker{ProducerID: 1, Commit: true}, Partitions: []metadata.PartitionID{first}})
	d.write(2)
	return d
}

func TestAnOpenTransactionIsAbortedUnlessItsCoordinatorClaimsIt(t *testing.T) {
	s, replayed := withTransactions(t, metadata.Format2).recover()
	require.Equal(t, names{0: 1, 1: 2, 2: 3}, namesIn(s, first))
	require.Equal(t, 2, replayed.Inherited)

	require.NoError(t, applyNext(s, &sequencer.ClaimTransactions{Coordinators: []int32{0}}))
	require.Empty(t, abortedProducers(s), "the other coordinator has yet to speak")
	require.NoError(t, applyNext(s, &sequencer.ClaimTransactions{Coordinators: []int32{1}, ProducerIDs: []int64{3}}))
	require.Equal(t, []int64{2}, abortedProducers(s))
	index, _ := s.Index(first)
	require.EqualValues(t, 2, index.Stable())
	require.Empty(t, s.Inheritance())
}

func TestWithoutAJournalEveryOpenTransactionIsAborted(t *testing.T) {
	s, replayed := withTransactions(t, metadata.Format1).recover()
	require.Equal(t, 3, replayed.Aborted)
	require.Equal(t, []int64{1, 2, 3}, abortedProducers(s))
	index, _ := s.Index(first)
	require.Equal(t, index.End, index.Stable())
}

// sender is an idempotent producer with one batch in flight, which it sends until it is acknowledged.
type sender struct {
	id       int64
	sequence int32
}

func (p *sender) next() sequencer.Batch {
	b := idempotent(p.id*1000+int64(p.sequence), p.id, p.sequence)
	b.Partition.Index = int32(p.id % 2)
	return b
}

func TestWheneverAClusterIsLostEachAcknowledgedBatchIsRestoredOnceAndNoOffsetChanges(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		d := newDoomed(t, []metadata.Format{metadata.Format1, metadata.Format2, metadata.Format2}[seed%3])
		senders := []*sender{{id: 1}, {id: 2}, {id: 3}, {id: 4}}
		views, flying, acknowledged := []*State{New(), New(), New()}, make([]*NewerObject, 3), map[int64]bool{}
		catchUp := func(view *State, to int) {
			for int(view.applied) < to {
				view.Apply(view.applied+1, d.log[view.applied])
			}
		}
		for _, view := range views {
			catchUp(view, len(d.log))
		}

		for step := range int64(random.IntN(60)) {
			node, p := random.Int32N(3), senders[random.IntN(len(senders))]
			catchUp(views[node], len(d.log)-random.IntN(4))
			switch o, dice := flying[node], random.IntN(20); {
			case dice == 0:
				d.copyState()
			case dice == 1:
				d.apply(&sequencer.Mark{Marker: sequencer.Marker{ProducerID: 99}, Partitions: []metadata.PartitionID{first}})
			case o == nil:
				flying[node] = d.upload(node, views[node], p.next(), plain(-1-step))
			case dice < 5: // The flusher gives the object up.
				flying[node] = nil
			default:
				for i, outcome := range d.commit(o) {
					b := o.Batches[i]
					acknowledged[b.MaxTimestamp] = acknowledged[b.MaxTimestamp] || outcome.Err == nil
					if id := b.Producer.ID; id >= 0 && outcome.Err == nil {
						senders[id-1].sequence = max(senders[id-1].sequence, b.Producer.LastSequence+1)
					}
				}
				catchUp(views[node], len(d.log))
				flying[node] = nil
			}
		}

		s, _ := d.recover()
		restored := map[int64]bool{}
		for _, id := range []metadata.PartitionID{first, partitionOf(1, 1)} {
			before, after, latest := namesIn(d.live, id), namesIn(s, id), map[int64]int64{}
			for _, offset := range slices.Sorted(maps.Keys(after)) {
				name := after[offset]
				require.True(t, offset >= gapEnd || before[offset] == name, "seed %d: offset %d names another batch", seed, offset)
				require.False(t, restored[name], "seed %d: %d is there twice", seed, name)
				require.True(t, name < 0 || name > latest[name/1000], "seed %d: %d is out of order", seed, name)
				restored[name], latest[name/1000] = true, name
			}
		}
		for name, was := range acknowledged {
			require.True(t, restored[name] || !was, "seed %d: %d is lost", seed, name)
		}
		for _, p := range senders {
			requireTaken(t, s, p.next())
		}
	}
}
