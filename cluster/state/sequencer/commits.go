package sequencer

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// Partitions reach the bucket separately, so it may have a transaction's commit marker in one and not in another. The
// sequencer therefore follows each commit that involves a copied partition, until it is settled. That takes three things:
//
//   - The bucket has its marker in every partition, and the record in which its coordinator lists those.
//   - Its producer's earlier commits are settled.
//   - So are the commits that had stored offsets of one of its groups before it did, as it goes on from where they left off.
//
// Commits that merely share a partition do not wait for each other, so one application's trouble holds up no other.
//
// All of this follows from what the objects say of themselves, so a recovery settles whatever the lost cluster had
// settled. It voids the rest: see voiding.go.

// CommitID names a transaction's commit. Serial is as in batch.Marker.
type CommitID struct {
	_          struct{} `cbor:",toarray"`
	ProducerID int64
	Serial     int64
}

// Part is the records of a committed transaction in one partition.
type Part struct {
	_      struct{} `cbor:",toarray"`
	Commit CommitID
	// First is the offset of its first record, or -1 if it has none there.
	First, Marker batch.Offset
	// Coordinator is as in batch.Marker.
	Coordinator int32
	// Inherited says that it was unsettled at a recovery.
	Inherited bool
	// Groups has those whose offsets the records are. It is empty outside the offsets topic.
	Groups []GroupHash
}

// GroupHash stands for a consumer group. Two groups with the same hash would only wait for each other.
type GroupHash uint64

// PendingOffsets says that a producer's open transaction has stored offsets of a group.
type PendingOffsets struct {
	_          struct{} `cbor:",toarray"`
	ProducerID int64
	Group      GroupHash
}

// PartOf describes a marker that has a serial, given what producer.Table.Mark has made of it.
func PartOf(marker batch.Marker, ended producer.Transaction, wasOpen bool) Part {
	part := Part{
		Commit: CommitID{ProducerID: marker.ProducerID, Serial: marker.Serial},
		First:  -1, Marker: ended.Last, Coordinator: marker.Coordinator,
	}
	if wasOpen {
		part.First = ended.First
	}
	return part
}

// Decision is what a coordinator says of a commit.
type Decision struct {
	Commit CommitID `cbor:"1,keyasint"`
	// Partitions has those whose markers go to the bucket.
	Partitions []TopicPartitions `cbor:"2,keyasint,omitempty"`
	// Delivered says that every partition's leader has had the marker.
	Delivered bool `cbor:"3,keyasint,omitempty"`
}

// TopicPartitions is some partitions of a topic.
type TopicPartitions struct {
	_       struct{} `cbor:",toarray"`
	Topic   metadata.TopicID
	Indexes []int32
}

// Commits is the sequencer's account of transactions' commits. Both maps are by producer id.
type Commits struct {
	// Unsettled has each producer's in the order of their serials, and no empty list.
	Unsettled map[int64][]*UnsettledCommit `cbor:"1,keyasint,omitempty"`
	Producers map[int64]ProducerCommits    `cbor:"2,keyasint,omitempty"`
	// Inherited says that some of Unsettled are from before a recovery.
	Inherited bool `cbor:"3,keyasint,omitempty"`
	// Torn has, in order, the partitions with parts of voided commits, whose replicas may yet turn out to have survived.
	Torn []metadata.PartitionID `cbor:"4,keyasint,omitempty"`
	// SweptMs is when Producers was last rid of the idle ones.
	SweptMs int64 `cbor:"5,keyasint,omitempty"`
}

// ProducerCommits is how far a producer's commits have got, in serials.
type ProducerCommits struct {
	Settled   int64 `cbor:"1,keyasint,omitempty"`
	Delivered int64 `cbor:"2,keyasint,omitempty"`
	// A recovery has voided those from VoidedFrom to VoidedTo, both included.
	VoidedFrom int64 `cbor:"3,keyasint,omitempty"`
	VoidedTo   int64 `cbor:"4,keyasint,omitempty"`
	// Hurried is the last that a client is waiting for.
	Hurried int64 `cbor:"5,keyasint,omitempty"`
}

// UnsettledCommit is what the bucket has of one commit, and what it lacks. Both lists are in the order of partitions.
type UnsettledCommit struct {
	Serial  int64                  `cbor:"1,keyasint"`
	Arrived []Arrival              `cbor:"2,keyasint,omitempty"`
	Awaited []metadata.PartitionID `cbor:"3,keyasint,omitempty"`
	// Coordinator is the partition of the transactions topic that lists the others. It is awaited like them.
	Coordinator metadata.PartitionID `cbor:"4,keyasint"`
	// Added is the raft index that first told of the commit.
	Added     uint64 `cbor:"5,keyasint,omitempty"`
	Inherited bool   `cbor:"6,keyasint,omitempty"`
}

// Arrival is a partition that is no longer awaited. First, Marker and Groups are as in Part.
type Arrival struct {
	_             struct{} `cbor:",toarray"`
	Partition     metadata.PartitionID
	First, Marker batch.Offset
	Groups        []GroupHash
}

func (c Commits) clone() Commits {
	unsettled := make(map[int64][]*UnsettledCommit, len(c.Unsettled))
	for id, queue := range c.Unsettled {
		for _, commit := range queue {
			copied := *commit
			copied.Arrived, copied.Awaited = slices.Clone(commit.Arrived), slices.Clone(commit.Awaited)
			unsettled[id] = append(unsettled[id], &copied)
		}
	}
	producers := make(map[int64]ProducerCommits, len(c.Producers))
	maps.Copy(producers, c.Producers)
	return Commits{Unsettled: unsettled, Producers: producers, Inherited: c.Inherited, Torn: slices.Clone(c.Torn), SweptMs: c.SweptMs}
}

func (c Commits) isVoided(id CommitID) bool {
	known := c.Producers[id.ProducerID]
	return known.VoidedFrom <= id.Serial && id.Serial <= known.VoidedTo
}

// IsFinal reports whether a commit is settled or voided, so that no recovery will change its outcome.
func (s *Sequencer) IsFinal(id CommitID) bool {
	return id.Serial <= s.commits.Producers[id.ProducerID].Settled || s.commits.isVoided(id)
}

// IsListed reports whether a commit is final, or no longer awaits the record in which its coordinator lists its partitions.
func (s *Sequencer) IsListed(id CommitID) bool {
	queue := s.commits.Unsettled[id.ProducerID]
	at, found := findSerial(queue, id.Serial)
	if !found {
		return s.IsFinal(id)
	}
	return !slices.Contains(queue[at].Awaited, queue[at].Coordinator)
}

func (c *UnsettledCommit) findArrival(id metadata.PartitionID) (at int, found bool) {
	return slices.BinarySearchFunc(c.Arrived, id, func(a Arrival, id metadata.PartitionID) int { return ComparePartitions(a.Partition, id) })
}

func (c *UnsettledCommit) await(id metadata.PartitionID) {
	if _, arrived := c.findArrival(id); !arrived {
		c.Awaited = withPartition(c.Awaited, id)
	}
}

func (c *UnsettledCommit) arrive(arrival Arrival) {
	if at, awaited := slices.BinarySearchFunc(c.Awaited, arrival.Partition, ComparePartitions); awaited {
		c.Awaited = slices.Delete(c.Awaited, at, at+1)
	}
	at, arrived := c.findArrival(arrival.Partition)
	if !arrived {
		c.Arrived = slices.Insert(c.Arrived, at, arrival)
	} else if c.Arrived[at].First < 0 {
		c.Arrived[at] = arrival
	}
}

// withPartition adds to a sorted set.
func withPartition(set []metadata.PartitionID, id metadata.PartitionID) []metadata.PartitionID {
	at, found := slices.BinarySearchFunc(set, id, ComparePartitions)
	if found {
		return set
	}
	return slices.Insert(set, at, id)
}

// unsettled returns the entry of a commit, which it makes if need be, or nil if the commit is final.
func (s *Sequencer) unsettled(id CommitID, coordinator metadata.PartitionID) *UnsettledCommit {
	if s.IsFinal(id) {
		return nil
	}
	queue := s.commits.Unsettled[id.ProducerID]
	at, found := findSerial(queue, id.Serial)
	if !found {
		commit := &UnsettledCommit{Serial: id.Serial, Coordinator: coordinator, Awaited: []metadata.PartitionID{coordinator}, Added: s.Applied}
		queue = slices.Insert(queue, at, commit)
		s.commits.Unsettled[id.ProducerID] = queue
	}
	return queue[at]
}

func findSerial(queue []*UnsettledCommit, serial int64) (at int, found bool) {
	return slices.BinarySearchFunc(queue, serial, func(c *UnsettledCommit, serial int64) int { return cmp.Compare(c.Serial, serial) })
}

// coordinatorAt names a partition of the transactions topic. A recovery may not know that topic, which then has the zero id.
func coordinatorAt(image *metadata.Image, index int32) metadata.PartitionID {
	if topic := image.Topic(metadata.TransactionsTopic); topic != nil {
		return topic.PartitionID(index)
	}
	return metadata.PartitionID{Index: index}
}

// notePart takes in a commit marker that a partition's body has been given.
func (s *Sequencer) notePart(image *metadata.Image, id metadata.PartitionID, part Part) {
	commit := s.unsettled(part.Commit, coordinatorAt(image, part.Coordinator))
	if commit == nil {
		return
	}
	commit.arrive(Arrival{Partition: id, First: part.First, Marker: part.Marker, Groups: part.Groups})
	if part.First >= 0 {
		p := s.editOrNew(id)
		part.Inherited = commit.Inherited
		p.Unsettled = append(p.Unsettled, part)
	}
}

// noteDecision takes in a coordinator's word, and returns the commit's entry unless it is final.
func (s *Sequencer) noteDecision(coordinator metadata.PartitionID, d Decision) *UnsettledCommit {
	commit := s.unsettled(d.Commit, coordinator)
	if commit == nil {
		return nil
	}
	if d.Delivered {
		known := s.commits.Producers[d.Commit.ProducerID]
		known.Delivered = max(known.Delivered, d.Commit.Serial)
		s.commits.Producers[d.Commit.ProducerID] = known
	}
	for _, topic := range d.Partitions {
		for _, index := range topic.Indexes {
			commit.await(metadata.PartitionID{Topic: topic.Topic, Index: index})
		}
	}
	return commit
}

// noteCommits takes in what an uploaded range says of commits.
func (s *Sequencer) noteCommits(image *metadata.Image, r Uploaded) {
	id := r.Leader.Partition
	for _, part := range r.Parts {
		s.notePart(image, id, part)
	}
	for _, decision := range r.Decisions {
		if commit := s.noteDecision(id, decision); commit != nil && !decision.Delivered {
			commit.arrive(Arrival{Partition: id, First: -1})
		}
	}
}
