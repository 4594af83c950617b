package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	defaultRecords, maxRecords = 20, 100
	// maxShownBytes is how much is given of a key or a value, and maxHeaderBytes of a header's.
	maxShownBytes, maxHeaderBytes = 16 << 10, 512
	maxShownHeaders               = 32
	fetchBytes, maxFetches        = 1 << 20, 8
)

type recordsAnswer struct {
	StartOffset int64       `json:"start_offset"`
	EndOffset   int64       `json:"end_offset"`
	NextOffset  int64       `json:"next_offset"`
	Records     []recordRow `json:"records"`
}

type recordRow struct {
	Offset      int64       `json:"offset"`
	TimestampMs int64       `json:"timestamp_ms"`
	Key         *data       `json:"key"`
	Value       *data       `json:"value"`
	Headers     []headerRow `json:"headers"`
	MoreHeaders int         `json:"more_headers,omitempty"`
}

type headerRow struct {
	Key   *data `json:"key"`
	Value *data `json:"value"`
}

// data is the beginning of some bytes: as Text if they are such, and else in Base64.
type data struct {
	Bytes     int     `json:"bytes"`
	Text      *string `json:"text,omitempty"`
	Base64    []byte  `json:"base64,omitempty"`
	Truncated bool    `json:"truncated,omitempty"`
	decoded
}

func dataOf(whole []byte, most int) *data {
	if whole == nil {
		return nil
	}
	d, cut := &data{Bytes: len(whole), Truncated: len(whole) > most}, min(len(whole), most)
	end := cut
	for end < len(whole) && end > max(cut-utf8.UTFMax, 0) && !utf8.RuneStart(whole[end]) {
		end--
	}
	binary := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\r' && r != '\t' }
	if utf8.Valid(whole[:end]) && !bytes.ContainsFunc(whole[:end], binary) {
		d.Text = new(string(whole[:end]))
	} else {
		d.Base64 = slices.Clone(whole[:cut])
	}
	return d
}

// page is the records that a request asks for.
type page struct {
	partition int32
	offset    int64 // -1 for the last ones.
	limit     int
}

func parsePage(rawQuery string) (page, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return page{}, fmt.Errorf("%w: the query is malformed", errBadRequest)
	}
	number := func(name string, fallback, least, most int64) int64 {
		if !query.Has(name) {
			return fallback
		}
		n, parseErr := strconv.ParseInt(query.Get(name), 10, 64)
		if parseErr != nil || n < least || n > most {
			err = fmt.Errorf("%w: %s must be a number from %d to %d, not %.50q", errBadRequest, name, least, most, query.Get(name))
		}
		return n
	}
	p := page{
		partition: int32(number("partition", 0, 0, math.MaxInt32)),
		offset:    number("offset", -1, 0, math.MaxInt64),
		limit:     int(number("limit", defaultRecords, 1, maxRecords)),
	}
	return p, err
}

// records shows what a consumer at read_uncommitted would get.
func (c call) records() (any, error) {
	topic, err := c.namedTopic(acl.Read)
	if err != nil {
		return nil, err
	}
	asked, err := parsePage(c.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	if !topic.Has(asked.partition) {
		return nil, fmt.Errorf("%w: the topic's last partition is %d", errNotFound, len(topic.Partitions)-1)
	}
	id, broker := topic.PartitionID(asked.partition), topic.Partitions[asked.partition].ServedBy(c.system.ID)
	if broker == metadata.NoNode {
		return nil, errors.New("the partition has no leader")
	}
	ctx, cancel := context.WithTimeout(c.Context(), readTimeout)
	defer cancel()
	spans, err := c.askSpans(ctx, broker, []metadata.PartitionID{id})
	held, known := spans[id]
	if err != nil {
		return nil, err
	} else if !known {
		return nil, fmt.Errorf("broker %d did not tell the partition's offsets: it may have stopped leading it, or ACLs keep this broker from describing the topic", broker)
	}
	if asked.offset < 0 {
		asked.offset = held.end - int64(asked.limit)
	}
	answer := &recordsAnswer{StartOffset: held.start, EndOffset: held.end, NextOffset: min(max(asked.offset, held.start), held.end), Records: []recordRow{}}
	for fetches := 0; fetches < maxFetches && answer.NextOffset < held.end && len(answer.Records) < asked.limit; fetches++ {
		batches, err := c.fetch(ctx, broker, topic, asked.partition, answer.NextOffset)
		if err == nil {
			err = answer.take(batches, asked.limit)
		}
		if err != nil {
			return nil, fmt.Errorf("read offset %d from broker %d: %w", answer.NextOffset, broker, err)
		}
	}
	c.decodeAll(topic.Name, answer.Records)
	return answer, nil
}

func (c call) fetch(ctx context.Context, broker metadata.NodeID, topic *supervisor.Topic, partition int32, offset int64) ([]byte, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, offset, fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.ReplicaID, request.SessionEpoch = 13, -1, -1
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = 1, fetchBytes, 1000
	request.Topics = []kmsg.FetchRequestTopic{{TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := c.server.Ask(ctx, broker, request)
	if err != nil {
		return nil, err
	}
	fetched := response.(*kmsg.FetchResponse)
	for _, answered := range fetched.Topics {
		if len(answered.Partitions) > 0 {
			return answered.Partitions[0].RecordBatches, kerr.ErrorForCode(answered.Partitions[0].ErrorCode)
		}
	}
	return nil, kerr.ErrorForCode(fetched.ErrorCode)
}

// take adds the records from NextOffset on, up to a limit, and moves NextOffset past them.
func (a *recordsAnswer) take(batches []byte, limit int) error {
	for len(a.Records) < limit {
		b, rest, err := batch.Next(batches)
		if errors.Is(err, batch.ErrPartial) {
			return nil
		}
		if batches = rest; err == nil && !b.Control() {
			err = b.Each(func(r batch.Record) bool {
				if int64(r.Offset) >= a.NextOffset {
					a.Records, a.NextOffset = append(a.Records, recordOf(r)), int64(r.Offset)+1
				}
				return len(a.Records) < limit
			})
		}
		if err != nil {
			return err
		}
		if len(a.Records) < limit {
			a.NextOffset = max(a.NextOffset, int64(b.EndOffset()))
		}
	}
	return nil
}

func recordOf(r batch.Record) recordRow {
	row := recordRow{
		Offset: int64(r.Offset), TimestampMs: r.Timestamp,
		Key: partOf(schemas.Key, r.Key, r.Headers), Value: partOf(schemas.Value, r.Value, r.Headers),
		Headers: []headerRow{}, MoreHeaders: max(len(r.Headers)-maxShownHeaders, 0),
	}
	for _, h := range r.Headers[:len(r.Headers)-row.MoreHeaders] {
		row.Headers = append(row.Headers, headerRow{Key: dataOf(h.Key, maxHeaderBytes), Value: dataOf(h.Value, maxHeaderBytes)})
	}
	return row
}
