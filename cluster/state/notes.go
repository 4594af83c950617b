package state

import (
	"fmt"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

// Notes is what a WAL object's writer knew when it packed the object. Only a recovery reads them.
type Notes struct {
	// AsOf is the raft index of the last record that had changed the writer's state.
	AsOf   uint64 `cbor:"1,keyasint"`
	TimeMs int64  `cbor:"2,keyasint"`
	// Journal is complete from its After up to AsOf.
	Journal sequencer.Journal `cbor:"3,keyasint"`
	// Settled is the last object that the writer's flusher had finished with. What it had acknowledged
	// of that one, or of any before it, was committed by AsOf.
	Settled *sequencer.Object `cbor:"4,keyasint,omitempty"`
	// Topics describes those of the object's topics that the writer had not yet described as they are.
	Topics []TopicNote `cbor:"5,keyasint,omitempty"`
	// Terms has an entry for each batch whose commit depends on more than its header.
	Terms []BatchTerms `cbor:"6,keyasint,omitempty"`
	// Copied has an entry for each batch from a mirror, by its position.
	Copied map[uint32]*sequencer.Copied `cbor:"20,keyasint,omitempty"`
}

// TopicNote is all that it takes to create a diskless topic again.
type TopicNote struct {
	ID         metadata.TopicID  `cbor:"1,keyasint"`
	Name       string            `cbor:"2,keyasint"`
	Partitions int               `cbor:"3,keyasint"`
	Configs    map[string]string `cbor:"4,keyasint,omitempty"`
	Table      string            `cbor:"5,keyasint,omitempty"`
	Storage    metadata.Storage  `cbor:"6,keyasint"`
	// Origin names the mirror that keeps the topic, if one does.
	Origin *metadata.Origin `cbor:"7,keyasint,omitempty"`
}

// NoteOf describes a topic.
func NoteOf(topic *metadata.Topic) TopicNote {
	note := TopicNote{
		ID: topic.ID, Name: topic.Name, Partitions: len(topic.Partitions), Configs: topic.Configs, Table: topic.Table, Storage: topic.Storage(),
	}
	if origin := topic.Origin; origin.IsMirrored() {
		note.Origin = &metadata.Origin{Mirror: origin.Mirror, SourceID: origin.SourceID, BeganMs: origin.BeganMs}
	}
	return note
}

// BatchTerms holds the fields of the same names in a sequencer.Batch.
type BatchTerms struct {
	_         struct{} `cbor:",toarray"`
	Position  uint32
	Guard     batch.Offset
	KnownOnly bool
}

// Notes begins the notes for an object, and returns the image as of the same moment. It returns no
// notes while the cluster has format 1, whose objects have none.
func (s *State) Notes(timeMs int64) (*Notes, *metadata.Image) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	image := s.Image()
	if image.Format() < metadata.Format2 {
		return nil, image
	}
	return &Notes{AsOf: s.changed, TimeMs: timeMs, Journal: s.sequencer.Journal()}, image
}

// Encode returns the notes as a WAL object holds them, or nil for no notes.
func (n *Notes) Encode() []byte {
	if n == nil {
		return nil
	}
	return must(encoding.Marshal(n))
}

// DecodeNotes inverts Encode. The object's checksum has ruled out damage.
func DecodeNotes(encoded []byte) (*Notes, error) {
	if len(encoded) == 0 {
		return nil, nil
	}
	notes := new(Notes)
	if err := decoding.Unmarshal(encoded, notes); err != nil {
		return nil, fmt.Errorf("notes %w: %w", metadata.ErrUnknownFormat, err)
	}
	return notes, nil
}

// EncodeUpload returns the notes of an object that a leader uploads, which are the record that is to commit it.
func EncodeUpload(upload *sequencer.Upload) []byte { return must(encoding.Marshal(upload)) }

// DecodeUpload inverts EncodeUpload. The notes' checksum has ruled out damage.
func DecodeUpload(encoded []byte) (*sequencer.Upload, error) {
	upload := new(sequencer.Upload)
	if err := decoding.Unmarshal(encoded, upload); err != nil {
		return nil, fmt.Errorf("notes %w: %w", metadata.ErrUnknownFormat, err)
	}
	return upload, nil
}
