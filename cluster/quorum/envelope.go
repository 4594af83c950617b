package quorum

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
)

// Envelopes, snapshot headers and stored values are all sealed:
//
//	version u8 | CRC32C of the content u32 | content
//
// An envelope's content is
//
//	kind u8 | node i32 | incarnation u64 | sequence u64 | payload
const (
	formatVersion     = 1
	sealBytes         = 5
	envelopeHeadBytes = 21
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errUnknownVersion = errors.New("unknown format version")
)

type envelopeKind uint8

const (
	kindOpen     envelopeKind = 1 // begins a node's session, and ends its previous one
	kindProposal envelopeKind = 2
	kindBarrier  envelopeKind = 3
)

// envelope is a command in the raft log. An open or a barrier belongs to no session: its
// incarnation and sequence hold a ticket instead.
type envelope struct {
	kind        envelopeKind
	node        NodeID
	incarnation uint64
	sequence    uint64
	payload     []byte
}

// ticket lets a process recognise its own open or barrier in the log.
type ticket struct {
	Process uint64 `cbor:"1,keyasint"` // random for each process
	Number  uint64 `cbor:"2,keyasint"`
}

func (e envelope) ticket() ticket { return ticket{Process: e.incarnation, Number: e.sequence} }

func (e envelope) encode() []byte {
	head := append(make([]byte, 0, envelopeHeadBytes), byte(e.kind))
	head = binary.BigEndian.AppendUint32(head, uint32(e.node))
	head = binary.BigEndian.AppendUint64(head, e.incarnation)
	head = binary.BigEndian.AppendUint64(head, e.sequence)
	return seal(head, e.payload)
}

// decodeEnvelope returns an envelope whose payload aliases sealed.
func decodeEnvelope(sealed []byte) (envelope, error) {
	content, err := unseal(sealed)
	if err != nil {
		return envelope{}, err
	}
	if len(content) < envelopeHeadBytes {
		return envelope{}, errors.New("the envelope is cut short")
	}
	e := envelope{
		kind:        envelopeKind(content[0]),
		node:        NodeID(binary.BigEndian.Uint32(content[1:])),
		incarnation: binary.BigEndian.Uint64(content[5:]),
		sequence:    binary.BigEndian.Uint64(content[13:]),
		payload:     content[envelopeHeadBytes:],
	}
	if e.kind < kindOpen || e.kind > kindBarrier {
		return envelope{}, fmt.Errorf("unknown envelope kind %d", e.kind)
	}
	return e, nil
}

// seal joins head and tail into one sealed content.
func seal(head, tail []byte) []byte {
	sealed := appendSeal(make([]byte, 0, sealBytes+len(head)+len(tail)), head, tail)
	return append(append(sealed, head...), tail...)
}

// appendSeal appends the seal alone, for a content that is head followed by tail.
func appendSeal(to, head, tail []byte) []byte {
	return binary.BigEndian.AppendUint32(append(to, formatVersion), checksum(head, tail))
}

func unseal(sealed []byte) ([]byte, error) {
	split := min(len(sealed), sealBytes)
	return sealed[split:], checkSeal(sealed[:split], sealed[split:], nil)
}

func checkSeal(seal, head, tail []byte) error {
	switch {
	case len(seal) != sealBytes:
		return errors.New("the checksum is missing")
	// The checksum leaves the version out. A later version will be at least two bits away, and sum otherwise.
	case bits.OnesCount8(seal[0]^formatVersion) == 1,
		seal[0] != formatVersion && binary.BigEndian.Uint32(seal[1:]) == checksum(head, tail):
		return fmt.Errorf("the format version has changed to %d", seal[0])
	case seal[0] != formatVersion:
		return fmt.Errorf("%w %d: this release reads version %d", errUnknownVersion, seal[0], formatVersion)
	case binary.BigEndian.Uint32(seal[1:]) != checksum(head, tail):
		return errors.New("the checksum does not match")
	}
	return nil
}

func checksum(head, tail []byte) uint32 {
	return crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, tail)
}
