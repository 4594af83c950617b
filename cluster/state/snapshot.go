package state

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

// snapshotHeader follows the format byte. The topics, the diskless partitions and the registry come after
// it, each as a CBOR item of its own, so that neither side holds the whole encoding in memory.
type snapshotHeader struct {
	Globals    storedGlobals          `cbor:"1,keyasint"`
	Nodes      []*metadata.Node       `cbor:"2,keyasint,omitempty"`
	Topics     int                    `cbor:"3,keyasint"`
	Partitions int                    `cbor:"4,keyasint"`
	Sequencer  sequencer.StoredLedger `cbor:"5,keyasint"`
	Applied    uint64                 `cbor:"15,keyasint,omitempty"`
	Registry   *registry.Stored       `cbor:"16,keyasint,omitempty"`
}

type storedGlobals struct {
	metadata.Globals
	metadata.StoredTables
}

// Snapshot captures the state without copying it. The function writes it out, and may run while
// later records apply. Equal states give equal bytes.
func (s *State) Snapshot() func(io.Writer) error {
	s.applying.Lock()
	defer s.applying.Unlock()
	return s.capture()
}

// capture is Snapshot for a caller that holds s.applying.
func (s *State) capture() func(io.Writer) error { return s.captureAs(s.Image()) }

func (s *State) captureAs(image *metadata.Image) func(io.Writer) error {
	if stuck := s.stuck; stuck != nil {
		return func(io.Writer) error { return stuck }
	}
	s.mu.Lock()
	frozen := s.sequencer.Freeze()
	s.mu.Unlock()
	applied := s.applied
	return func(w io.Writer) error {
		items := []any{snapshotHeader{
			Applied: applied, Globals: storedGlobals{image.Globals, image.StoredTables()}, Nodes: image.SortedNodes(),
			Topics: image.Topics.Len(), Partitions: frozen.PartitionCount(), Sequencer: frozen.Ledger(),
			Registry: image.Registry.Stored(),
		}}
		for _, topic := range image.SortedTopics() {
			items = append(items, topic)
		}
		buffered := bufio.NewWriter(w)
		_ = buffered.WriteByte(byte(image.Format())) // Flush reports a failure.
		encoder := encoding.NewEncoder(buffered)
		for _, item := range items {
			if err := encoder.Encode(item); err != nil {
				return fmt.Errorf("write the metadata snapshot: %w", err)
			}
		}
		for partition := range frozen.Partitions() {
			if err := encoder.Encode(partition); err != nil {
				return fmt.Errorf("write the metadata snapshot: %w", err)
			}
		}
		if err := writeRegistry(encoder, &image.Registry); err != nil {
			return fmt.Errorf("write the metadata snapshot: %w", err)
		}
		return buffered.Flush()
	}
}

// Restore replaces the state with a snapshot.
func (s *State) Restore(r io.Reader) error {
	var header snapshotHeader
	image, restored, err := readSnapshot(bufio.NewReader(r), &header)
	if err != nil {
		return fmt.Errorf("read the metadata snapshot: %w", err)
	}
	s.applying.Lock()
	defer s.applying.Unlock()
	if err := s.checkEra(header.Applied); err != nil {
		return err
	}
	s.mu.Lock()
	s.sequencer, s.applied, s.tail = restored, header.Applied, nil
	s.image.Store(image)
	s.changed = header.Applied
	s.mu.Unlock()

	s.observer.MetadataChanged(image)
	for topic := range image.Topics.Values() {
		for i, p := range topic.Partitions {
			if p.HasBody() {
				s.observer.IndexMoved(topic.PartitionID(int32(i)))
			}
		}
	}
	return nil
}

func readSnapshot(r *bufio.Reader, header *snapshotHeader) (*metadata.Image, *sequencer.Sequencer, error) {
	format, err := r.ReadByte()
	if err != nil {
		return nil, nil, err
	}
	if metadata.Format(format) > metadata.NewestFormat {
		return nil, nil, fmt.Errorf("format %d: %w", format, metadata.ErrUnknownFormat)
	}
	decoder := decoding.NewDecoder(r)
	if err := decoder.Decode(header); err != nil {
		return nil, nil, err
	}
	topics, err := readItems[*metadata.Topic](decoder, header.Topics)
	if err != nil {
		return nil, nil, err
	}
	partitions, err := readItems[sequencer.Stored](decoder, header.Partitions)
	if err != nil {
		return nil, nil, err
	}
	lacksPartition := func(t *metadata.Topic) bool { return t == nil || slices.Contains(t.Partitions, nil) }
	lacksProducers := func(p sequencer.Stored) bool { return p.Producers == nil }
	if slices.Contains(header.Nodes, nil) || slices.ContainsFunc(topics, lacksPartition) || slices.ContainsFunc(partitions, lacksProducers) {
		return nil, nil, errors.New("a node, a topic, a partition or its producers are null")
	}
	image := metadata.NewImage(header.Globals.Globals, header.Nodes, topics).WithTables(header.Globals.StoredTables)
	image.Registry, err = readRegistry(decoder, header.Registry)
	if err != nil {
		return nil, nil, err
	}
	return image, sequencer.Thaw(partitions, header.Sequencer), nil
}

func readItems[T any](decoder *cbor.Decoder, count int) ([]T, error) {
	var items []T
	for range count {
		var item T
		if err := decoder.Decode(&item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
