// Package backup keeps a copy of the raft state in the bucket, and reads it back when the
// controllers' disks are lost. docs/guides/recovery.md explains its use.
//
// A copy is made of pieces: snapshots, and tails that hold the records of a range of raft indexes.
// Every node applies the same records, so any tail continues any snapshot that its range reaches,
// whoever wrote them. No piece is overwritten, and one is deleted only when two snapshots cover it.
// So two copiers at once, or one that stalls, do no harm.
//
//	| magic "TSTA" (4) | version (4) | body | CRC-32C of the key and all before it (4) |
//
// See docs/reference/formats/backup.md.
package backup

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/tarnlog/tarn/storage/object"
)

const (
	version     = 1
	magic       = "TSTA"
	headerBytes = 8

	keyLayout              = "%020d-%020d-%013d.%s"
	snapshotKind, tailKind = "snapshot", "tail"
)

var (
	// ErrUnknownVersion means that another release of Tarn wrote a piece.
	ErrUnknownVersion = errors.New("unknown format version")
	errDamaged        = errors.New("damaged")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Prefix is what the keys of a cluster's copy start with.
func Prefix(clusterID string) string { return clusterID + "/state/" }

// KeyPattern matches, by the rules of path.Match, the keys of every cluster's pieces. They hold users' keys.
const KeyPattern = "*/state/*-*-*.*"

// piece is an object that takes the state from one raft index to another. A snapshot starts from 0.
type piece struct {
	after, through uint64
	timeMs         int64
	bytes          int64 // Known from a listing only.
}

func (p piece) isSnapshot() bool { return p.after == 0 }

func (p piece) key(clusterID string) string {
	kind := tailKind
	if p.isSnapshot() {
		kind = snapshotKind
	}
	return Prefix(clusterID) + fmt.Sprintf(keyLayout, p.through, p.after, p.timeMs, kind)
}

// listPieces returns a cluster's pieces, oldest first. It passes over any key that is not a piece's.
func listPieces(ctx context.Context, store object.Store, clusterID string) (pieces []piece, err error) {
	err = store.List(ctx, Prefix(clusterID), func(info object.Info) error {
		p, name := piece{bytes: info.Size}, strings.TrimPrefix(info.Key, Prefix(clusterID))
		if _, err := fmt.Sscanf(name, keyLayout, &p.through, &p.after, &p.timeMs, new(string)); err == nil && p.key(clusterID) == info.Key {
			pieces = append(pieces, p)
		}
		return nil
	})
	slices.SortFunc(pieces, func(a, b piece) int {
		return cmp.Or(cmp.Compare(a.through, b.through), cmp.Compare(a.timeMs, b.timeMs))
	})
	return pieces, err
}

func header() []byte { return binary.BigEndian.AppendUint32([]byte(magic), version) }

// seal finishes a piece that has its header and body.
func seal(key string, content []byte) []byte {
	return binary.BigEndian.AppendUint32(content, checksum(key, content))
}

// unseal returns a piece's body.
func unseal(key string, data []byte) ([]byte, error) {
	end := len(data) - crc32.Size
	if end < headerBytes || string(data[:len(magic)]) != magic {
		return nil, fmt.Errorf("%s is %w: it has no %s header", key, errDamaged, magic)
	}
	stored := binary.BigEndian.Uint32(data[end:])
	if found := binary.BigEndian.Uint32(data[len(magic):]); found != version {
		if stored == crc32.Update(checksum(key, header()), castagnoli, data[headerBytes:end]) {
			return nil, fmt.Errorf("%s is %w: its version has changed to %d", key, errDamaged, found)
		}
		return nil, fmt.Errorf("%s has the %w %d: this release reads version %d", key, ErrUnknownVersion, found, version)
	}
	if stored != checksum(key, data[:end]) {
		return nil, fmt.Errorf("%s is %w: it does not match its checksum", key, errDamaged)
	}
	return data[headerBytes:end], nil
}

func checksum(key string, content []byte) uint32 {
	return crc32.Update(crc32.Checksum([]byte(key), castagnoli), castagnoli, content)
}

// decodeList decodes a body, which may have as many elements as the decoder can be asked to take.
func decodeList(body []byte, into any) error {
	decoder, err := cbor.DecOptions{MaxArrayElements: math.MaxInt32}.DecMode()
	if err != nil {
		return err
	}
	return decoder.Unmarshal(body, into)
}
