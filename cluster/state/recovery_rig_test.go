package state

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

const gapEnd, recoveryMs = 1_000_000_000_000, 1_000_000

// doomed is a cluster that is about to lose all but its bucket.
type doomed struct {
	testing.TB
	live     *State
	log      [][]byte
	copied   []byte
	bucket   []*NewerObject
	sequence uint64
}

func newDoomed(t testing.TB, format metadata.Format) *doomed {
	d := &doomed{TB: t, live: New()}
	for id := range metadata.NodeID(3) {
		d.apply(&metadata.RegisterNode{Node: metadata.Node{ID: id, Process: 1, Broker: true, Format: format}})
	}
	if raise := d.live.Image().DueRaise(); raise != nil {
		d.apply(raise)
	}
	d.createTopic(1, "t")
	d.copyState()
	return d
}

func (d *doomed) apply(record Record) any {
	d.log = append(d.log, Encode(record))
	outcome := d.live.Apply(uint64(len(d.log)), d.log[len(d.log)-1]).(Outcome)
	require.NoError(d, outcome.Err)
	return outcome.Value
}

func (d *doomed) createTopic(id byte, name string) {
	d.apply(&metadata.CreateTopic{ID: metadata.TopicID{id}, Name: name, Diskless: true, Replicas: make([]metadata.NodeSet, 2)})
}

func (d *doomed) copyState() { d.copied = snapshotOf(d, d.live) }

func partitionOf(topic byte, index int32) metadata.PartitionID {
	return metadata.PartitionID{Topic: metadata.TopicID{topic}, Index: index}
}

// plain is a batch of one record for partition 0 of the first topic. Its timestamp is its name.
func plain(name int64) sequencer.Batch {
	return sequencer.Batch{Partition: partitionOf(1, 0), Records: 1, MaxTimestamp: name, Producer: sequencer.Producer{ID: -1}}
}

func idempotent(name, producer int64, sequence int32) sequencer.Batch {
	b := plain(name)
	b.Producer = sequencer.Producer{ID: producer, FirstSequence: sequence, LastSequence: sequence}
	return b
}

// upload puts an object in the bucket, with the notes of a node whose state is the given one. The node's
// flusher has finished with all its earlier objects.
func (d *doomed) upload(node int32, view *State, batches ...sequencer.Batch) *NewerObject {
	d.sequence++
	o := &NewerObject{StoredMs: int64(d.sequence), Batches: slices.Clone(batches)}
	o.Object = sequencer.Object{Generation: uint64(view.Image().Nodes[metadata.NodeID(node)].Epoch), Node: node, Sequence: d.sequence, Bytes: 1000}
	notes, image := view.Notes(o.StoredMs)
	for i := range o.Batches {
		b := &o.Batches[i]
		b.Position, b.Length = uint32(i), 1
		if notes != nil {
			notes.Topics = append(notes.Topics, NoteOf(image.Topics.Get(b.Partition.Topic)))
			notes.Terms = append(notes.Terms, BatchTerms{Position: b.Position, Guard: b.Guard, KnownOnly: b.KnownOnly})
			notes.Settled = &sequencer.Object{Node: node, Sequence: d.sequence - 1}
		}
	}
	var err error
	o.Notes, err = DecodeNotes(notes.Encode())
	require.NoError(d, err)
	d.bucket = append(d.bucket, o)
	return o
}

func (d *doomed) commit(o *NewerObject) []sequencer.Outcome {
	record := &sequencer.Commit{Object: o.Object, TimeMs: o.StoredMs, Batches: o.Batches}
	if o.Notes != nil {
		record.Carried = o.Notes.AsOf
	}
	return d.apply(record).([]sequencer.Outcome)
}

func (d *doomed) write(node int32, batches ...sequencer.Batch) *NewerObject {
	o := d.upload(node, d.live, batches...)
	d.commit(o)
	return o
}

// recover also checks that the result survives a snapshot, byte for byte.
func (d *doomed) recover() (*State, Replayed) {
	s := New()
	require.NoError(d, s.Restore(bytes.NewReader(d.copied)))
	return d.recoverFrom(s, nil)
}

func (d *doomed) recoverFrom(s *State, log []Entry) (*State, Replayed) {
	remains := Remains{Log: log}
	ledger := s.Survey().Ledger
	for _, o := range d.bucket {
		if !ledger.Has(o.Object) {
			remains.Objects = append(remains.Objects, o)
		}
	}
	replayed, err := s.Recover(remains, recoveryMs)
	require.NoError(d, err)
	snapshot, restored := snapshotOf(d, s), New()
	require.NoError(d, restored.Restore(bytes.NewReader(snapshot)))
	require.Equal(d, snapshot, snapshotOf(d, restored))
	return restored, replayed
}

// namesIn returns the names of a partition's batches, by offset.
func namesIn(s *State, id metadata.PartitionID) map[batch.Offset]int64 {
	index, _ := s.Index(id)
	names := map[batch.Offset]int64{}
	for e := range index.Extents.All() {
		if e.Marker == nil {
			names[e.Base] = e.MaxTimestamp
		}
	}
	return names
}
