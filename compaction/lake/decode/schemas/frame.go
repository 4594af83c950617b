package schemas

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/tarnlog/tarn/storage/batch"
)

// Part is the part of a record that a schema is for.
type Part uint8

// The parts.
const (
	Value Part = iota
	Key
)

// String returns the word that the part has in subjects and in headers.
func (p Part) String() string { return [...]string{"value", "key"}[p] }

// idHeader is the header in which a serializer may name the part's schema, and leave the part bare.
func (p Part) idHeader() string { return [...]string{"__value_schema_id", "__key_schema_id"}[p] }

// The first byte of a frame says what follows it.
const (
	magicNumber = 0 // Four bytes of an id.
	magicGUID   = 1 // Sixteen bytes of a GUID.
)

// These are made once, as every record of a topic may have the same fault.
var errBadPrefix, errBadHeader = [...]error{badPrefix(Value), badPrefix(Key)}, [...]error{badHeader(Value), badHeader(Key)}

func badPrefix(p Part) error {
	return fmt.Errorf("the %s does not start with a zero byte and a schema id, or a one and a GUID, "+
		"and the record has no header %s", p, p.idHeader())
}

func badHeader(p Part) error {
	return fmt.Errorf("the header %s is not a zero byte and a schema id, or a one and a GUID", p.idHeader())
}

// ID names a schema: by a number, which holds within one of a registry's contexts, or by a GUID.
type ID struct {
	guid   uuid.UUID
	number uint32
	isGUID bool
	part   Part // Says in which subject to look for the context.
}

// String returns the number or the GUID, as the registry writes it.
func (id ID) String() string {
	if id.isGUID {
		return id.guid.String()
	}
	return strconv.FormatUint(uint64(id.number), 10)
}

// Frame is a record's value, apart from what names its schema.
type Frame struct {
	ID   ID
	Body []byte // The whole value if the id is in a header, or else what follows the id.

	InHeader bool
	AfterID  []byte // The rest of that header.
}

// ReadFrame finds a value's schema.
func ReadFrame(value []byte, headers []batch.Header) (Frame, error) {
	return Value.ReadFrame(value, headers)
}

// ReadFrame finds the part's schema. As in Confluent's deserializers, the last header of that name decides,
// and only without one is the id taken from the value.
func (p Part) ReadFrame(value []byte, headers []batch.Header) (Frame, error) {
	var header []byte
	for _, h := range slices.Backward(headers) {
		if string(h.Key) == p.idHeader() {
			header = h.Value
			break
		}
	}
	if header == nil {
		id, body, ok := p.cutID(value)
		if !ok {
			return Frame{}, errBadPrefix[p]
		}
		return Frame{ID: id, Body: body}, nil
	}
	id, rest, ok := p.cutID(header)
	if !ok {
		return Frame{}, errBadHeader[p]
	}
	return Frame{ID: id, Body: value, InHeader: true, AfterID: rest}, nil
}

func (p Part) cutID(framed []byte) (id ID, rest []byte, ok bool) {
	switch {
	case len(framed) > 4 && framed[0] == magicNumber:
		return ID{part: p, number: binary.BigEndian.Uint32(framed[1:])}, framed[5:], true
	case len(framed) > 16 && framed[0] == magicGUID:
		return ID{part: p, guid: uuid.UUID(framed[1:17]), isGUID: true}, framed[17:], true
	}
	return ID{}, nil, false
}
