package locallog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// Checkpoints, producer snapshots and swap records share one frame: a magic, a version, fields of
// fixed size, a producer table, and a CRC-32C of it all.
const (
	checkpointMagic = "TARNLOG"
	snapshotMagic   = "TARNPID"
	swapMagic       = "TARNSWP"
	formatVersion   = 1
)

// checkpoint is the state of a log at its recovery point, the end of its last segment. One without
// segments says that the log is being emptied, to begin again at Start.
type checkpoint struct {
	checkpointHead
	segments  []savedSegment
	epochs    epochs
	producers producer.Table
}

type checkpointHead struct {
	TopicID              [16]byte
	Moves                uint32
	Start, HighWatermark batch.Offset
	Cleaned              CleanProgress
	Segments, Epochs     uint32
}

type savedSegment struct {
	Summary                summary
	Offsets, Times, Aborts indexSum
}

func (c *checkpoint) encode() ([]byte, error) {
	c.Segments, c.Epochs = uint32(len(c.segments)), uint32(len(c.epochs))
	return frame(checkpointMagic, &c.producers, c.checkpointHead, c.segments, c.epochs)
}

// readCheckpoint returns nil if the log has never been synced.
func (f folder) readCheckpoint() (*checkpoint, error) {
	path := f.file(checkpointFile)
	body, err := readFrame(path, checkpointMagic)
	if err != nil {
		return nil, ignoreMissing(err)
	}
	c := new(checkpoint)
	if err := c.decode(body); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return c, nil
}

func (c *checkpoint) decode(body *bytes.Buffer) error {
	if err := binary.Read(body, binary.BigEndian, &c.checkpointHead); err != nil {
		return err
	}
	if int(c.Segments)+int(c.Epochs) > body.Len() {
		return fmt.Errorf("it claims %d segments and %d epochs", c.Segments, c.Epochs)
	}
	c.segments, c.epochs = make([]savedSegment, c.Segments), make(epochs, c.Epochs)
	for _, list := range []any{c.segments, c.epochs} {
		if err := binary.Read(body, binary.BigEndian, list); err != nil {
			return err
		}
	}
	return c.producers.UnmarshalBinary(body.Bytes())
}

func encodeSnapshot(base batch.Offset, producers *producer.Table) ([]byte, error) {
	return frame(snapshotMagic, producers, base)
}

// readSnapshot returns the producers as they were at the base of a segment.
func (f folder) readSnapshot(base batch.Offset) (producers producer.Table, err error) {
	path := f.fileAt(base, snapshotSuffix)
	body, err := readFrame(path, snapshotMagic)
	if err != nil {
		return producers, err
	}
	var stated batch.Offset
	if err := binary.Read(body, binary.BigEndian, &stated); err != nil || stated != base {
		return producers, damage(path, 0, "the snapshot is not of offset %d", base)
	}
	err = producers.UnmarshalBinary(body.Bytes())
	return producers, err
}

func frame(magic string, producers *producer.Table, fields ...any) (data []byte, err error) {
	data = append([]byte(magic), formatVersion)
	for _, field := range fields {
		if data, err = binary.Append(data, binary.BigEndian, field); err != nil {
			return nil, err
		}
	}
	table, err := producers.MarshalBinary()
	if err != nil {
		return nil, err
	}
	data = append(data, table...)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli)), nil
}

// readFrame returns what lies between a file's version and its checksum.
func readFrame(path, magic string) (*bytes.Buffer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	end := len(data) - crc32.Size
	if end <= len(magic) || !bytes.HasPrefix(data, []byte(magic)) {
		return nil, damage(path, 0, "the file does not start with %s", magic)
	}
	version := data[len(magic)]
	data[len(magic)] = formatVersion
	// If the checksum holds with this build's version in place, the file was written with that.
	intact := binary.BigEndian.Uint32(data[end:]) == crc32.Checksum(data[:end], castagnoli)
	switch {
	case version != formatVersion && intact:
		return nil, damage(path, int64(len(magic)), "the format version has changed to %d", version)
	case version != formatVersion:
		return nil, fmt.Errorf("%s has format version %d, and this build reads only %d", path, version, formatVersion)
	case !intact:
		return nil, damage(path, int64(end), "the checksum does not match")
	}
	return bytes.NewBuffer(data[len(magic)+1 : end]), nil
}

// RecoveryPoint tells how much of the closed replica in a folder is known to be on disk: the first
// bytes of the segment at base, and every segment before it. Both are 0 if nothing was ever synced.
func RecoveryPoint(path string) (base batch.Offset, bytes int64, err error) {
	saved, err := folder(path).readCheckpoint()
	if err != nil || saved == nil || len(saved.segments) == 0 {
		return 0, 0, err
	}
	last := saved.segments[len(saved.segments)-1].Summary
	return last.Base, last.SizeBytes, nil
}
