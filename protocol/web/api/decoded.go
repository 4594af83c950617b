package api

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/lake/schema/transcode"
	"github.com/tarnlog/tarn/storage/batch"
)

// maxDecodedBytes is the size of the largest key or value that is shown as JSON.
const maxDecodedBytes = 256 << 10

// decoded is what is known of a key or a value in the wire format.
type decoded struct {
	// JSON is text, since a browser that parsed it would round 64-bit integers.
	JSON          string            `json:"json,omitempty"`
	JSONTruncated bool              `json:"json_truncated,omitempty"`
	Schema        *transcode.Origin `json:"schema,omitempty"`
	DecodeError   string            `json:"decode_error,omitempty"`

	frame *schemas.Frame // Of bytes that are yet to be decoded.
}

// partOf is dataOf for a key or a value. If it names a schema, it is kept whole until decodeAll has run.
func partOf(part schemas.Part, whole []byte, headers []batch.Header) *data {
	d := dataOf(whole, maxShownBytes)
	frame, err := part.ReadFrame(whole, headers)
	switch {
	case d == nil || err != nil:
	case len(frame.Body)+len(frame.AfterID) > maxDecodedBytes:
		d.DecodeError = fmt.Sprintf("it takes more than %d KiB: use tarn consume --decode", maxDecodedBytes>>10)
	default:
		frame.Body, frame.AfterID = slices.Clone(frame.Body), slices.Clone(frame.AfterID)
		d.frame = &frame
	}
	return d
}

// decodeAll adds the JSON of the keys and values that name a schema. A registry's absence leaves them as bytes.
func (c call) decodeAll(topic string, records []recordRow) {
	// The built-in registry finds the caller in the context, and applies their ACLs.
	ctx, cancel := context.WithTimeout(c.Context(), askTimeout)
	defer cancel()
	decoder := transcode.NewDecoder(c.server.Registry, topic)
	for _, record := range records {
		for _, d := range []*data{record.Value, record.Key} {
			if d != nil && d.frame != nil {
				d.decoded = decodeFrame(ctx, decoder, *d.frame)
			}
		}
	}
}

func decodeFrame(ctx context.Context, decoder *transcode.Decoder, frame schemas.Frame) decoded {
	if ctx.Err() != nil {
		return decoded{DecodeError: fmt.Sprintf("fetching schemas and decoding took more than %v", askTimeout)}
	}
	found, err := decoder.Decode(ctx, frame)
	if err != nil {
		return decoded{DecodeError: err.Error()}
	}
	shown := found.JSON[:min(len(found.JSON), maxShownBytes)]
	return decoded{JSON: strings.ToValidUTF8(string(shown), ""), JSONTruncated: len(shown) < len(found.JSON), Schema: &found.Schema}
}
