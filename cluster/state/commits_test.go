package state

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

const tieredTopic, transactionsTopic, tieredPartitions = 2, 3, 4

// committing is a doomed cluster whose producers run transactions over tiered partitions, which are uploaded in fits and starts.
type committing struct {
	*doomed
	random *rand.Rand
	// logs has what each offset of a partition means to the sequencer.
	logs     map[metadata.PartitionID][]sequencer.Uploaded
	uploads  []*sequencer.Upload // Since the last copy.
	open     map[int64]*modelled
	finished []*modelled
	serial   int64
	nowMs    int64
}

// modelled is a transaction. It has a part for each partition, and has written the markers of the first so many.
type modelled struct {
	id         sequencer.CommitID
	partitions []metadata.PartitionID
	parts      []sequencer.Part
	marked     int
}

func classicPartitions() []metadata.PartitionID {
	all := []metadata.PartitionID{partitionOf(transactionsTopic, 0)}
	for i := range int32(tieredPartitions) {
		all = append(all, partitionOf(tieredTopic, i))
	}
	return all
}

func newCommitting(t *testing.T, seed uint64) *committing {
	c := &committing{
		doomed: newDoomed(t, metadata.Format2), random: rand.New(rand.NewPCG(seed, 0)),
		logs: map[metadata.PartitionID][]sequencer.Uploaded{}, open: map[int64]*modelled{},
	}
	for id := range metadata.NodeID(3) {
		c.apply(&metadata.RegisterNode{Node: metadata.Node{ID: id, Process: 1, Broker: true, HasStore: true, Format: metadata.Format2}})
	}
	c.apply(&metadata.CreateTopic{ID: metadata.TopicID{tieredTopic}, Name: "tiered", Tiered: true, Replicas: slices.Repeat([]metadata.NodeSet{{1}}, tieredPartitions)})
	c.apply(&metadata.CreateTopic{ID: metadata.TopicID{transactionsTopic}, Name: metadata.TransactionsTopic, Backup: true, Replicas: []metadata.NodeSet{{1}}})
	for _, id := range classicPartitions() {
		c.apply(&sequencer.Advance{Starts: []sequencer.NewStart{{Leader: leaderIn(c.live, id)}}})
	}
	c.copyState()
	return c
}

func leaderIn(s *State, id metadata.PartitionID) sequencer.Leader {
	return sequencer.Leader{Partition: id, Epoch: s.Image().Partition(id).LeaderEpoch}
}

func (c *committing) write(id metadata.PartitionID, meaning sequencer.Uploaded) batch.Offset {
	c.logs[id] = append(c.logs[id], meaning)
	return batch.Offset(len(c.logs[id]) - 1)
}

// step has a producer write to one more partition, decide, or get one more marker.
func (c *committing) step(producerID int64) {
	if c.open[producerID] == nil {
		c.serial++
		c.open[producerID] = &modelled{id: sequencer.CommitID{ProducerID: producerID, Serial: c.serial}}
	}
	x, id := c.open[producerID], partitionOf(tieredTopic, c.random.Int32N(tieredPartitions))
	if x.marked == 0 && !slices.Contains(x.partitions, id) {
		x.partitions = append(x.partitions, id)
		part := sequencer.Part{Commit: x.id, First: c.write(id, sequencer.Uploaded{}), Marker: -1}
		if id.Index == 0 { // It stands for a partition of the offsets topic, which two groups share.
			part.Groups = []sequencer.GroupHash{sequencer.GroupHash(producerID % 2)}
		}
		x.parts = append(x.parts, part)
		return
	}
	if x.marked == 0 {
		listed := sequencer.TopicPartitions{Topic: metadata.TopicID{tieredTopic}}
		for _, each := range x.partitions {
			listed.Indexes = append(listed.Indexes, each.Index)
		}
		decision := sequencer.Decision{Commit: x.id, Partitions: []sequencer.TopicPartitions{listed}}
		c.write(partitionOf(transactionsTopic, 0), sequencer.Uploaded{Decisions: []sequencer.Decision{decision}})
		c.finished = append(c.finished, x)
	}
	id, part := x.partitions[x.marked], &x.parts[x.marked]
	part.Marker = batch.Offset(len(c.logs[id]))
	c.write(id, sequencer.Uploaded{Parts: []sequencer.Part{*part}})
	x.marked++
	if x.marked == len(x.parts) {
		delete(c.open, producerID)
	}
}

func (c *committing) upload(id metadata.PartitionID) {
	index, _ := c.live.StoredIndex(id)
	r := sequencer.Uploaded{Leader: leaderIn(c.live, id), Extent: sequencer.Extent{Base: index.End, End: batch.Offset(len(c.logs[id])), Length: 1}}
	if r.Extent.Base == r.Extent.End {
		return
	}
	for _, meaning := range c.logs[id][index.End:] {
		r.Parts, r.Decisions = append(r.Parts, meaning.Parts...), append(r.Decisions, meaning.Decisions...)
	}
	c.sequence++
	upload := &sequencer.Upload{Object: sequencer.Object{Sequence: c.sequence, Node: 1, Bytes: 1, Format: packed.Format}, Ranges: []sequencer.Uploaded{r}}
	upload.TimeMs = c.nowMs
	require.Empty(c, c.apply(upload))
	c.uploads = append(c.uploads, upload)
}

func (c *committing) run() {
	for range 300 {
		switch roll := c.random.IntN(100); {
		case roll == 0:
			c.copyState()
			c.uploads = nil
		case roll < 10:
			c.upload(classicPartitions()[c.random.IntN(tieredPartitions+1)])
		default:
			c.step(c.random.Int64N(3))
		}
	}
}

// recoverAll has the partitions go on from the bucket in any order, as their leaders would, with restarts in between.
func (c *committing) recoverAll() *State {
	s := New()
	require.NoError(c, s.Restore(bytes.NewReader(c.copied)))
	replayed, err := s.Recover(Remains{Uploads: c.uploads}, recoveryMs)
	require.NoError(c, err)
	waiting, index := classicPartitions(), replayed.NextIndex
	c.random.Shuffle(len(waiting), func(i, j int) { waiting[i], waiting[j] = waiting[j], waiting[i] })
	for range 2 {
		waiting = slices.DeleteFunc(waiting, func(id metadata.PartitionID) bool {
			require.NoError(c, s.Restore(bytes.NewReader(snapshotOf(c, s))))
			index++
			return s.Apply(index, Encode(&sequencer.Resume{Leader: leaderIn(s, id), TimeMs: recoveryMs})).(Outcome).Value == nil
		})
	}
	require.Empty(c, waiting, "once every partition has tried, none has to wait")
	return s
}

// keeps reports whether a recovered state has a transaction, which must be so in all of its partitions or in none.
func (c *committing) keeps(recovered *State, x *modelled) bool {
	var committed []bool
	for i, part := range x.parts {
		uploaded, _ := c.live.StoredIndex(x.partitions[i])
		index, _ := recovered.StoredIndex(x.partitions[i])
		arrived := 0 <= part.Marker && part.Marker < uploaded.End
		committed = append(committed, arrived && !index.Voided.Has(part.Marker))
		if arrived && !committed[i] {
			require.LessOrEqual(c, uploaded.Settled().Stable(), part.First, "a table could have taken what is aborted")
			require.NotEmpty(c, index.AbortedIn(part.First, part.First+1))
		}
	}
	require.Len(c, slices.Compact(committed), 1, "%v is there in part", x.id)
	return committed[0]
}

// buildsOn reports whether a transaction is a later one of the same producer, or stored a group's offsets after the other had committed some.
func (x *modelled) buildsOn(other *modelled) bool {
	for i, id := range x.partitions {
		at := slices.Index(other.partitions, id)
		follows := at >= 0 && at < other.marked && other.parts[at].Marker < x.parts[i].First
		if follows && len(x.parts[i].Groups) > 0 && slices.Equal(x.parts[i].Groups, other.parts[at].Groups) {
			return true
		}
	}
	return x.id.ProducerID == other.id.ProducerID && x.id.Serial > other.id.Serial
}

func TestARecoveryKeepsExactlyTheSettledCommitsAndAllThatTheyBuildOn(t *testing.T) {
	kept, aborted := 0, 0
	for seed := range uint64(60) {
		c := newCommitting(t, seed)
		c.run()
		recovered := c.recoverAll()
		var lost []*modelled
		for _, x := range c.finished {
			require.Equal(t, c.live.IsFinal(x.id), c.keeps(recovered, x), "seed %d, %v", seed, x.id)
			if c.live.IsFinal(x.id) {
				require.False(t, slices.ContainsFunc(lost, x.buildsOn), "seed %d, %v", seed, x.id)
				kept++
			} else {
				lost = append(lost, x)
			}
		}
		aborted += len(lost)
	}
	require.Greater(t, kept, aborted)
	require.Positive(t, aborted)
}

func TestEveryCommitIsSettledOnceAllIsUploaded(t *testing.T) {
	c := newCommitting(t, 1)
	c.run()
	for producerID := range int64(3) {
		for c.open[producerID] != nil {
			c.step(producerID)
		}
	}
	for _, id := range classicPartitions() {
		c.upload(id)
	}
	require.Empty(t, c.live.Awaited())
	for _, x := range c.finished {
		require.True(t, c.live.IsFinal(x.id))
	}
	for _, id := range classicPartitions() {
		index, _ := c.live.StoredIndex(id)
		require.Equal(t, index.End, index.Settled().Stable())
	}
}

// commit writes a whole transaction, with offsets of a group in the first tiered partition and records in some others.
func (c *committing) commit(producerID int64, group sequencer.GroupHash, others ...int32) sequencer.CommitID {
	c.serial++
	id := sequencer.CommitID{ProducerID: producerID, Serial: c.serial}
	listed := sequencer.TopicPartitions{Topic: metadata.TopicID{tieredTopic}, Indexes: append([]int32{0}, others...)}
	decision := sequencer.Decision{Commit: id, Partitions: []sequencer.TopicPartitions{listed}}
	c.write(partitionOf(transactionsTopic, 0), sequencer.Uploaded{Decisions: []sequencer.Decision{decision}})
	for _, i := range listed.Indexes {
		first := c.write(partitionOf(tieredTopic, i), sequencer.Uploaded{})
		part := sequencer.Part{Commit: id, First: first, Marker: first + 1}
		if i == 0 {
			part.Groups = []sequencer.GroupHash{group}
		}
		c.write(partitionOf(tieredTopic, i), sequencer.Uploaded{Parts: []sequencer.Part{part}})
	}
	return id
}

// uploadAllButTheLast leaves out the tiered partition 3.
func (c *committing) uploadAllButTheLast() {
	for _, id := range classicPartitions()[:tieredPartitions] {
		c.upload(id)
	}
}

func TestAPartitionThatIsNotUploadedHoldsUpOnlyItsProducersAndTheirGroups(t *testing.T) {
	c := newCommitting(t, 1)
	stuck, sameGroup, unrelated := c.commit(1, 7, 1, 3), c.commit(2, 7, 1), c.commit(3, 8, 1, 2)
	c.uploadAllButTheLast()
	require.False(t, c.live.IsFinal(stuck))
	require.False(t, c.live.IsFinal(sameGroup))
	require.True(t, c.live.IsFinal(unrelated))
	own, _ := c.live.StoredIndex(partitionOf(tieredTopic, 2))
	require.Equal(t, own.End, own.Settled().Stable())

	shared, _ := c.recoverAll().StoredIndex(partitionOf(tieredTopic, 1))
	require.Equal(t, sequencer.Voided{1, 3}, shared.Voided)
}

func TestAHurryCoversOnlyWhatItsCommitBuildsOn(t *testing.T) {
	c := newCommitting(t, 1)
	sameGroup, unrelated, waiting := c.commit(1, 7, 3), c.commit(2, 8, 3), c.commit(3, 7)
	c.uploadAllButTheLast()
	c.apply(&sequencer.Hurry{Decision: sequencer.Decision{Commit: waiting}})
	hurried := map[sequencer.CommitID]bool{}
	for _, each := range c.live.Awaited() {
		hurried[each.Commit] = each.Hurried
	}
	require.Equal(t, map[sequencer.CommitID]bool{sameGroup: true, unrelated: false}, hurried)
}

func TestIdleProducersAreSweptOnceAnHourEvenAcrossASnapshot(t *testing.T) {
	const minuteMs, dayMs = 60_000, 24 * 60 * 60_000
	c := newCommitting(t, 1)
	idle := c.commit(1, 7)
	uploadAt := func(nowMs int64) {
		c.nowMs = nowMs
		c.write(partitionOf(tieredTopic, 1), sequencer.Uploaded{})
		c.uploadAllButTheLast()
	}
	uploadAt(dayMs - minuteMs)
	require.NoError(t, c.live.Restore(bytes.NewReader(snapshotOf(c, c.live))))
	uploadAt(dayMs + minuteMs)
	require.True(t, c.live.IsFinal(idle), "it is still remembered")
	uploadAt(dayMs + 60*minuteMs)
	require.False(t, c.live.IsFinal(idle))
}

func TestAnOverdueInheritedCommitIsAbortedIfItIsStillOpenInADisklessPartition(t *testing.T) {
	c := newCommitting(t, 1)
	open := idempotent(1, 1, 0)
	open.Producer.Transactional = true
	c.doomed.write(0, open)
	id := c.commit(1, 7)
	diskless := sequencer.TopicPartitions{Topic: open.Partition.Topic, Indexes: []int32{0}}
	decision := &c.logs[partitionOf(transactionsTopic, 0)][0].Decisions[0]
	decision.Partitions = append(decision.Partitions, diskless)
	c.uploadAllButTheLast()
	c.copyState()
	s, replayed := c.recover()
	require.False(t, s.IsFinal(id))

	overdue := sequencer.Excused{Lack: sequencer.Lack{Commit: id, Partition: open.Partition}, Epoch: -1}
	s.Apply(replayed.NextIndex+1, Encode(&sequencer.Excuse{Lacks: []sequencer.Excused{overdue}}))
	tiered := partitionOf(tieredTopic, 0)
	s.Apply(replayed.NextIndex+2, Encode(&sequencer.Resume{Leader: leaderIn(s, tiered), TimeMs: recoveryMs}))
	index, _ := s.StoredIndex(tiered)
	require.Equal(t, sequencer.Voided{1}, index.Voided)
}
