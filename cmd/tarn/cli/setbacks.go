package cli

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// setbacks remembers how brokers have put off the writes to one topic. The client retries a refusal
// until the record times out, and has no hook that tells of its code or its message, so they are read
// from the connections.
type setbacks struct {
	mu       sync.Mutex
	refusals map[int32]error // The last of each partition, until a write to it succeeds.
	// Of the throttle that ends last.
	throttle       time.Duration
	throttledUntil time.Time
}

// anyPartition stands for the partition of a record that the client still holds, and may yet place.
const anyPartition = -1

// explain adds to a record's timeout what held the record up, if a broker has said.
func (s *setbacks) explain(err error, record *kgo.Record) error {
	if !errors.Is(err, kgo.ErrRecordTimeout) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	partition := record.Partition
	if partition == anyPartition && len(s.refusals) > 0 {
		partition = slices.Min(slices.Collect(maps.Keys(s.refusals)))
	}
	if refusal := s.refusals[partition]; refusal != nil {
		err = fmt.Errorf("%w; the broker last said: %w", err, refusal)
	}
	if s.throttledUntil.After(record.Timestamp) {
		err = fmt.Errorf("%w; a quota throttled this client for %v", err, s.throttle)
	}
	return err
}

func (s *setbacks) note(response *kmsg.ProduceResponse, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if throttle := time.Duration(response.ThrottleMillis) * time.Millisecond; throttle > 0 && now.Add(throttle).After(s.throttledUntil) {
		s.throttle, s.throttledUntil = throttle, now.Add(throttle)
	}
	if s.refusals == nil {
		s.refusals = map[int32]error{}
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			// Any other error fails its records, or only follows from the refusal of an earlier batch.
			if err := kerr.ErrorForCode(p.ErrorCode); kerr.IsRetriable(err) {
				s.refusals[p.Partition] = refused(err, *cmp.Or(p.ErrorMessage, new("")))
			} else if err == nil {
				delete(s.refusals, p.Partition)
			}
		}
	}
}

// watching returns a dialer whose connections have their Produce responses noted.
func (s *setbacks) watching(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &watchedConn{Conn: conn, setbacks: s, others: map[int32]bool{}}, nil
	}
}

// watchedConn passes every byte on unchanged, and skips what it cannot decode.
type watchedConn struct {
	net.Conn
	setbacks *setbacks
	unread   []byte // The start of a response. Only Read uses it.

	mu      sync.Mutex
	version int16 // Of Produce.
	// others has the correlation ids of unanswered requests other than Produce, which with acks=0 gets no answer.
	others map[int32]bool
}

// Write relies on the client writing each request whole.
func (c *watchedConn) Write(request []byte) (int, error) {
	header := kbin.Reader{Src: request}
	_, key, version, id := header.Int32(), header.Int16(), header.Int16(), header.Int32()
	c.mu.Lock()
	if kmsg.Key(key) == kmsg.Produce {
		c.version = version
	} else {
		c.others[id] = true
	}
	c.mu.Unlock()
	return c.Conn.Write(request)
}

func (c *watchedConn) Read(into []byte) (int, error) {
	const sizeBytes = 4
	n, err := c.Conn.Read(into)
	for c.unread = append(c.unread, into[:n]...); len(c.unread) >= sizeBytes; {
		end := sizeBytes + int64(binary.BigEndian.Uint32(c.unread))
		if int64(len(c.unread)) < end {
			break
		}
		c.inspect(c.unread[sizeBytes:end])
		c.unread = c.unread[end:]
	}
	return n, err
}

func (c *watchedConn) inspect(frame []byte) {
	reader := kbin.Reader{Src: frame}
	id := reader.Int32()
	c.mu.Lock()
	response, other := kmsg.ProduceResponse{Version: c.version}, c.others[id]
	delete(c.others, id)
	c.mu.Unlock()
	if other {
		return
	}
	if response.IsFlexible() {
		kmsg.SkipTags(&reader)
	}
	if response.ReadFrom(reader.Src) == nil {
		c.setbacks.note(&response, time.Now())
	}
}
