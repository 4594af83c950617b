package schemas

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/tarnlog/tarn/storage/batch"
)

// idHeader is the header in which a serializer may name the value's schema, and leave the value bare.
const idHeader = "__value_schema_id"

// The first byte of a frame says what follows it.
const (
	magicNumber = 0 // Four bytes of an id.
	magicGUID   = 1 // Sixteen bytes of a GUID.
)

var (
	errBadPrefix = errors.New("the value does not start with a zero byte and a schema id, or a one and a GUID, " +
		"and the record has no header " + idHeader)
	errBadHeader = errors.New("the header " + idHeader + " is not a zero byte and a schema id, or a one and a GUID")
)

// ID names a schema: by a number, which holds within one of a registry's contexts, or by a GUID.
type ID struct {
	guid   uuid.UUID
	number uint32
	isGUID bool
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

// ReadFrame finds a value's schema. As in Confluent's deserializers, the last header of that name decides,
// and only without one is the id taken from the value.
func ReadFrame(value []byte, headers []batch.Header) (Frame, error) {
	var header []byte
	for _, h := range slices.Backward(headers) {
		if string(h.Key) == idHeader {
			header = h.Value
			break
		}
	}
	if header == nil {
		id, body, ok := cutID(value)
		if !ok {
			return Frame{}, errBadPrefix
		}
		return Frame{ID: id, Body: body}, nil
	}
	id, rest, ok := cutID(header)
	if !ok {
		return Frame{}, errBadHeader
	}
	return Frame{ID: id, Body: value, InHeader: true, AfterID: rest}, nil
}

func cutID(framed []byte) (id ID, rest []byte, ok bool) {
	switch {
	case len(framed) > 4 && framed[0] == magicNumber:
		return ID{number: binary.BigEndian.Uint32(framed[1:])}, framed[5:], true
	case len(framed) > 16 && framed[0] == magicGUID:
		return ID{guid: uuid.UUID(framed[1:17]), isGUID: true}, framed[17:], true
	}
	return ID{}, nil, false
}
