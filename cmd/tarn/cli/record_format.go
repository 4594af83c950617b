package cli

import (
	"bufio"
	"encoding/json"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/compaction/lake/schema/transcode"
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

		// With --decode, a key or a value that has a schema here is JSON of any type.
		KeySchema   *transcode.Origin `json:"key_schema,omitempty"`
		KeyError    string            `json:"key_error,omitempty"`
		ValueSchema *transcode.Origin `json:"value_schema,omitempty"`
		ValueError  string            `json:"value_error,omitempty"`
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
func (f recordFormat) write(w *bufio.Writer, record *kgo.Record, decoded decodedRecord) {
	if f.json {
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(toJSON(record, decoded))
		return
	}
	key, value := record.Key, record.Value
	if decoded.key.Decoded != nil {
		key = decoded.key.JSON
	}
	if decoded.value.Decoded != nil {
		value = decoded.value.JSON
	}
	if decoded.tombstone {
		value = []byte("null")
	}
	if f.keys {
		_, _ = w.Write(key)
		_, _ = w.WriteString(f.keySeparator)
	}
	_, _ = w.Write(value)
	_ = w.WriteByte('\n')
}

func toJSON(record *kgo.Record, decoded decodedRecord) jsonRecord {
	r := jsonRecord{Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, TimestampMs: record.Timestamp.UnixMilli()}
	r.Key, r.KeyBytes = textOrBytes(record.Key)
	r.Value, r.ValueBytes = textOrBytes(record.Value)
	r.KeyError, r.ValueError = decoded.key.problem, decoded.value.problem
	if key := decoded.key.Decoded; key != nil {
		r.Key, r.KeyBytes, r.KeySchema = key.JSON, nil, &key.Schema
	}
	if value := decoded.value.Decoded; value != nil {
		r.Value, r.ValueBytes, r.ValueSchema = value.JSON, nil, &value.Schema
	}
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
