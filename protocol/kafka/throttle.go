package kafka

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/refusal"
)

// A client in debt is slowed in two ways. Its reply names a pause, during which its connection is
// not read, because librdkafka ignores the field. Its next request, on any connection, is then held
// until the debt is paid. Each is bounded, so that clients hear from us before they time out.
const (
	maxPause = 5 * time.Second
	maxHold  = 5 * time.Second

	// A request pays requestDeposit before it is handled, and the rest afterwards.
	requestDeposit = 20 * time.Microsecond
	// Of the time in a handler that may wait for raft or for other clients, this much counts as work.
	maxHandlerWork = time.Millisecond
	// Work that takes longer than maxOwnWork was waiting: for a slow client, a disk or a store.
	maxOwnWork = 50 * time.Millisecond
)

var errOverQuota = refusal.New(kerr.NotEnoughReplicas, "produce quota: the client is still paying for what it sent before")

// metering is what a call knows of its client's quotas.
type metering struct {
	meter     *governor.Meter
	throttled bool
	held      time.Duration // By storage limits or a transaction's coordinator, if request time is limited.
}

func (c *connection) client(id string) quota.Client {
	return quota.Client{Principal: c.principal, ID: id}
}

// mute stops the connection from being read for a while.
func (c *connection) mute(pause time.Duration) {
	if pause <= 0 {
		return
	}
	until := time.Now().Add(min(pause, maxPause))
	for {
		if old := c.mutedUntil.Load(); (old != nil && old.After(until)) || c.mutedUntil.CompareAndSwap(old, &until) {
			return
		}
	}
}

func (c *connection) sitOutPause() {
	if until := c.mutedUntil.Load(); until != nil {
		select {
		case <-time.After(time.Until(*until)):
		case <-c.reading.Done():
		}
		c.mutedUntil.CompareAndSwap(until, nil)
	}
}

// awaitQuota comes between a frame's size and its body, so that a request which is held back takes
// no memory.
func (c *connection) awaitQuota(f *frame, size int, key kmsg.Key) error {
	c.sitOutPause() // A fetch may have been charged while we waited for this frame.
	if key != kmsg.Produce || !c.server.Governor.HasRates() {
		return nil
	}
	id, err := c.peekClientID(size)
	if err != nil {
		return err
	}
	c.meter = c.server.Governor.Meter(c.meter, c.client(id), c.listener)
	grant := c.meter.Take(c.reading, quota.Produce, int64(size), maxHold)
	f.overQuota, f.pause = !grant.Granted, grant.Pause
	return c.reading.Err()
}

// peekClientID returns as much of a frame's client id as the read buffer holds.
func (c *connection) peekClientID(size int) (string, error) {
	const idAt = minFrameBytes + 2
	if size < idAt {
		return "", nil
	}
	head, err := c.peek(idAt)
	if err != nil {
		return "", err
	}
	length := max(int(int16(binary.BigEndian.Uint16(head[minFrameBytes:]))), 0)
	if head, err = c.peek(min(idAt+length, size, readBufferBytes)); err != nil {
		return "", err
	}
	if string(head[idAt:]) != c.lastClientID {
		c.lastClientID = string(head[idAt:])
	}
	return c.lastClientID, nil
}

// start waits for a request's turn, holds it to its client's quotas, and sets it going.
func (c *call) start() {
	conn := c.conn
	conn.meter = conn.server.Governor.Meter(conn.meter, conn.client(c.clientID), conn.listener)
	if conn.authenticated() && !isSASL(c.route.key) && (!conn.isFromBroker(c.request) || !c.system.Allows(c.client, acl.ClusterAction, acl.Cluster())) {
		c.meter = conn.meter
	}
	var decoding time.Duration
	if c.meter.Limits(quota.RequestTime) {
		decoding = time.Since(c.received)
	}
	conn.awaitTurn()
	conn.inFlight.Add(1)
	c.pause(c.frame.pause)
	produce, _ := c.request.(*kmsg.ProduceRequest)
	for c.frame.overQuota && produce.Acks == 0 && conn.reading.Err() == nil { // A refusal would lose the records.
		c.frame.overQuota = !c.take(quota.Produce, int64(len(c.frame.bytes)))
	}
	if c.meter.Limits(quota.RequestTime) {
		deposit := requestDeposit
		if !c.take(quota.RequestTime, int64(deposit)) { // It goes ahead all the same: a heartbeat cannot be refused.
			deposit = 0
		}
		c.meter.Correct(quota.RequestTime, int64(decoding-deposit))
	}
	if produce == nil {
		conn.exclusive.Add(1)
		return
	}
	began := c.beginWork()
	c.startProduce(produce)
	c.endWork(began.Add(c.held), maxOwnWork)
}

// isFromBroker reports whether a request is one that brokers send each other. To hold it back would
// hold up every client.
func (c *connection) isFromBroker(request kmsg.Request) bool {
	switch r := request.(type) {
	case *kmsg.FetchRequest:
		c.follower = readerOf(r).Replica >= 0
		return c.follower
	case *kmsg.ApiVersionsRequest: // With this a follower ends its fetch's wait.
		return c.follower
	case *kmsg.AddPartitionsToTxnRequest:
		return r.Version >= addPartitionsForBrokersSince
	}
	return request.Key() == kmsg.WriteTxnMarkers.Int16()
}

func (c *call) take(resource quota.Resource, amount int64) bool {
	grant := c.meter.Take(c.conn.reading, resource, amount, maxHold)
	c.pause(grant.Pause)
	return grant.Granted
}

func (c *call) pause(pause time.Duration) {
	if pause > 0 {
		c.conn.mute(pause)
		c.throttled = true
	}
}

// throttleMillis is what is left of the pause, as the reply tells it.
func (c *call) throttleMillis() int32 {
	if !c.throttled {
		return 0
	}
	left := time.Millisecond // The client should learn that it was throttled.
	if until := c.conn.mutedUntil.Load(); until != nil {
		left = max(left, time.Until(*until))
	}
	return int32(left.Milliseconds())
}

// beginWork and endWork charge for the time between them, up to a limit.
func (c *call) beginWork() (began time.Time) {
	if c.meter.Limits(quota.RequestTime) {
		return time.Now()
	}
	return began
}

func (c *call) endWork(began time.Time, limit time.Duration) {
	if c.meter.Limits(quota.RequestTime) {
		c.meter.Correct(quota.RequestTime, int64(min(time.Since(began), limit)))
	}
}

// excuse says that the time since beginWork was spent waiting, within work that is being charged for.
func (c *call) excuse(began time.Time) {
	if !began.IsZero() {
		c.held += time.Since(began)
	}
}

// handle runs the handler of a request other than Produce.
func (c *call) handle() kmsg.Response {
	if c.route.key != kmsg.Fetch { // A fetch knows which of its time is work.
		defer c.endWork(c.beginWork(), maxHandlerWork)
	}
	return dispatch(c, c.request)
}

// limitToPortion keeps a reply small enough that the pause after it is short.
func (f *fetching) limitToPortion() {
	if f.meter.Limits(quota.Fetch) {
		f.maxBytes = int(min(int64(f.maxBytes), max(f.meter.Portion(quota.Fetch), int64(f.request.MinBytes))))
	}
}

// payForRecords holds what has been read until the client may have it, or else drops it. It returns
// the bytes paid for.
func (f *fetching) payForRecords() int {
	if f.bytes == 0 || f.take(quota.Fetch, int64(f.bytes)) {
		return f.bytes
	}
	for _, e := range f.session.entries {
		if records := e.answer.Records; records != nil {
			records.Release()
			e.answer.Records, e.answer.Withheld = nil, true
		}
	}
	f.bytes = 0
	return 0
}

// appendWithinQuota sends a batch to its partition, unless a quota refuses it.
func (c *call) appendWithinQuota(actor *actors.Partition, b *producedBatch) {
	conn := c.conn
	if c.frame.overQuota {
		b.Fail(errOverQuota)
		return
	}
	if b.WithinLimit = conn.writer.Binds(conn.principal); !b.WithinLimit {
		actor.Produce(&b.Append)
		return
	}
	began, index := c.beginWork(), b.Stream.Partition
	permit, err := conn.writer.Admit(conn.reading, governor.Write{
		Client: conn.client(c.clientID), ID: b.topic.PartitionID(index), Partition: b.topic.Partitions[index],
		Bytes: int64(len(b.Batch)), Received: c.received, Unanswered: c.request.(*kmsg.ProduceRequest).Acks == 0,
	})
	if c.excuse(began); err != nil {
		b.Fail(err)
		return
	}
	c.pause(permit.Pause)
	if answer := b.To; permit.NeedsSettling() {
		b.To = func(appended msg.Appended, err error) {
			if err == nil && permit.Tight && !b.AllReplicas {
				actor.AfterCommit(b.Deadline, permit.Settle)
			} else {
				permit.Settle()
			}
			answer(appended, err)
		}
	}
	actor.Produce(&b.Append)
}
