package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/compaction/lake/schema/transcode"
	"github.com/tarnlog/tarn/storage/batch"
)

// decodedPart is what --decode made of a key or a value. With neither field set, the bytes are printed as they are.
type decodedPart struct {
	*transcode.Decoded
	problem string // Why bytes that name a schema are printed as they are.
}

// decodedRecord is empty without --decode.
type decodedRecord struct {
	key, value decodedPart
	tombstone  bool
}

// decoding does the work of `tarn consume --decode`.
type decoding struct {
	decoder  *transcode.Decoder
	remark   func(format string, args ...any)
	remarked map[string]bool // The kinds of remark that have been made. Each is made once.
	keys     bool            // Keys are printed.
	failed   int             // How many values named a schema and could not be decoded.
}

func (c *consumer) prepareDecoding(ctx context.Context) error {
	if !c.decode {
		return nil
	}
	link, err := c.registry.open(ctx, c.session)
	if err != nil {
		return err
	}
	c.decoding = &decoding{
		decoder: transcode.NewDecoder(link.reader(), c.topic), keys: c.format.keys || c.format.json,
		remark: c.remark, remarked: map[string]bool{},
	}
	return nil
}

// decode fails only if the registry does. A record that cannot be decoded is printed as it is, so that none is lost.
func (d *decoding) decode(ctx context.Context, record *kgo.Record) (decoded decodedRecord, err error) {
	if d == nil {
		return decoded, nil
	}
	headers := make([]batch.Header, len(record.Headers))
	for i, header := range record.Headers {
		headers[i] = batch.Header{Key: []byte(header.Key), Value: header.Value}
	}
	if d.keys && record.Key != nil {
		key, err := d.decoder.Key(ctx, record.Key, headers)
		if errors.Is(err, transcode.ErrRegistry) {
			return decoded, err
		}
		if !errors.Is(err, transcode.ErrNotFramed) { // Plain keys beside framed values are usual.
			decoded.key = d.settle("key", record, key, err)
		}
	}
	if record.Value == nil {
		decoded.tombstone = true
		return decoded, nil
	}
	value, err := d.decoder.Value(ctx, record.Value, headers)
	if errors.Is(err, transcode.ErrRegistry) {
		return decoded, err
	}
	decoded.value = d.settle("value", record, value, err)
	if decoded.value.problem != "" {
		d.failed++
	}
	return decoded, nil
}

func (d *decoding) settle(part string, record *kgo.Record, decoded *transcode.Decoded, err error) decodedPart {
	if err == nil {
		return decodedPart{Decoded: decoded}
	}
	kind, problem := part, err.Error()
	if errors.Is(err, transcode.ErrNotFramed) {
		kind, problem = "plain "+part, ""
	}
	if !d.remarked[kind] {
		d.remark("the %s at offset %d of partition %d is printed as it is, as any like it will be: %v",
			part, record.Offset, record.Partition, err)
	}
	d.remarked[kind] = true
	return decodedPart{problem: problem}
}

// outcome returns an error if any value that names a schema was left undecoded.
func (d *decoding) outcome() error {
	if d == nil || d.failed == 0 {
		return nil
	}
	return fmt.Errorf("%s could not be decoded; --json gives the cause for each", plural(d.failed, "value"))
}
