package producer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
)

// The encoding is described in docs/reference/formats/segments.md. Whatever holds it adds the checksum.
const (
	formatVersion = 1
	noTransaction = -1
)

type storedProducer struct {
	ID               int64
	Epoch            int16
	LastWriteMs      int64
	TransactionStart batch.Offset
	CoordinatorEpoch int32
	MarkedEnd        batch.Offset
	Batches          uint8
}

type storedBatch struct {
	FirstSequence, LastSequence int32
	Written                     Written
}

// MarshalBinary encodes the table. Equal tables give equal bytes.
func (t *Table) MarshalBinary() (data []byte, err error) {
	data = binary.BigEndian.AppendUint32([]byte{formatVersion}, uint32(len(t.producers)))
	for _, id := range slices.Sorted(maps.Keys(t.producers)) {
		p := t.producers[id]
		data, err = binary.Append(data, binary.BigEndian, storedProducer{id, p.epoch, p.lastWriteMs, t.transactionStart(id), p.coordinatorEpoch, p.markedEnd, p.held})
		if err != nil {
			return nil, err
		}
		for _, r := range p.window[:p.held] {
			data, err = binary.Append(data, binary.BigEndian, storedBatch{r.firstSequence, r.lastSequence, r.written})
			if err != nil {
				return nil, err
			}
		}
	}
	return data, nil
}

// UnmarshalBinary replaces the table's contents. After an error they are unchanged.
func (t *Table) UnmarshalBinary(data []byte) error {
	if len(data) < 5 {
		return errors.New("the producer table is cut short")
	}
	if data[0] != formatVersion {
		return fmt.Errorf("the producer table has format version %d, and this build reads only %d", data[0], formatVersion)
	}
	var read Table
	count, rest := binary.BigEndian.Uint32(data[1:]), bytes.NewReader(data[5:])
	if count > 0 {
		read.producers = make(map[int64]*state)
	}
	for i := range count {
		if err := read.readProducer(rest); err != nil {
			return fmt.Errorf("read entry %d of the producer table: %w", i, err)
		}
	}
	if rest.Len() > 0 {
		return fmt.Errorf("%d bytes follow the producer table", rest.Len())
	}
	*t = read
	return nil
}

func (t *Table) readProducer(from *bytes.Reader) error {
	var stored storedProducer
	if err := binary.Read(from, binary.BigEndian, &stored); err != nil {
		return err
	}
	if stored.ID < 0 || stored.Batches > windowBatches {
		return fmt.Errorf("it claims producer id %d and %d batches", stored.ID, stored.Batches)
	}
	p := &state{
		epoch: stored.Epoch, held: stored.Batches, lastWriteMs: stored.LastWriteMs,
		coordinatorEpoch: stored.CoordinatorEpoch, markedEnd: stored.MarkedEnd,
	}
	for i := range p.held {
		var b storedBatch
		if err := binary.Read(from, binary.BigEndian, &b); err != nil {
			return err
		}
		p.window[i] = remembered{b.FirstSequence, b.LastSequence, b.Written}
	}
	if t.producers[stored.ID] = p; stored.TransactionStart != noTransaction {
		t.begin(stored.ID, stored.TransactionStart)
	}
	return nil
}
