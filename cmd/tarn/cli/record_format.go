package cli

import (
	"bufio"
	"encoding/json"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// recordFormat says how a record becomes a line.
type recordFormat struct {
	json         bool
	keys         bool
	keySeparator string
}

// JSON holds only text, so bytes that are not UTF-8 go in the _base64 field. The plain one then
// has their size: it is null only for a tombstone or a missing key, and a string only for text.
type (
	jsonRecord struct {
		Topic       string       `json:"topic"`
		Partition   int32        `json:"partition"`
		Offset      int64        `json:"offset"`
		TimestampMs int64        `json:"timestamp"`
		Key         any          `json:"key"`
		KeyBytes    []byte       `json:"key_base64,omitempty"`
		Value       any          `json:"value"`
		ValueBytes  []byte       `json:"value_base64,omitempty"`
		Headers     []jsonHeader `json:"headers,omitempty"`
	}
	jsonHeader struct {
		Key        string `json:"key"`
		Value      any    `json:"value"`
		ValueBytes []byte `json:"value_base64,omitempty"`
	}
	jsonBinary struct {
		Bytes int `json:"bytes"`
	}
)

// write leaves any error for the writer's Flush to return.
func (f recordFormat) write(w *bufio.Writer, record *kgo.Record) {
	if f.json {
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(toJSON(record))
		return
	}
	if f.keys {
		_, _ = w.Write(record.Key)
		_, _ = w.WriteString(f.keySeparator)
	}
	_, _ = w.Write(record.Value)
	_ = w.WriteByte('\n')
}

func toJSON(record *kgo.Record) jsonRecord {
	r := jsonRecord{Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, TimestampMs: record.Timestamp.UnixMilli()}
	r.Key, r.KeyBytes = textOrBytes(record.Key)
	r.Value, r.ValueBytes = textOrBytes(record.Value)
	for _, header := range record.Headers {
		h := jsonHeader{Key: header.Key}
		h.Value, h.ValueBytes = textOrBytes(header.Value)
		r.Headers = append(r.Headers, h)
	}
	return r
}

func textOrBytes(bytes []byte) (plain any, binary []byte) {
	switch {
	case bytes == nil:
		return nil, nil
	case utf8.Valid(bytes):
		return string(bytes), nil
	}
	return jsonBinary{Bytes: len(bytes)}, bytes
}
