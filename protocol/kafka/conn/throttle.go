package conn

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/quota"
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
	// Work that takes longer than MaxOwnWork was waiting: for a slow client, a disk or a store.
	MaxOwnWork = 50 * time.Millisecond
)

// mute stops the connection from being read for a while.
func (c *Conn) mute(pause time.Duration) {
	if pause <= 0 {
		return
	}
	until := time.Now().Add(min(pause, maxPause))
	for {
		old := c.mutedUntil.Load()
		if (old != nil && old.After(until)) || c.mutedUntil.CompareAndSwap(old, &until) {
			return
		}
	}
}

func (c *Conn) sitOutPause() {
	if until := c.mutedUntil.Load(); until != nil {
		select {
		case <-time.After(time.Until(*until)):
		case <-c.Reading.Done():
		}
		c.mutedUntil.CompareAndSwap(until, nil)
	}
}

// awaitQuota comes between a frame's size and its body, so that a request which is held back takes
// no memory.
func (c *Conn) awaitQuota(f *frame, size int, key kmsg.Key) error {
	c.sitOutPause() // A fetch may have been charged while we waited for this frame.
	if key != kmsg.Produce || !c.server.Governor.HasRates() {
		return nil
	}
	id, err := c.peekClientID(size)
	if err != nil {
		return err
	}
	c.findMeter(id)
	grant := c.meter.Take(c.Reading, quota.Produce, int64(size), maxHold)
	f.overQuota, f.pause = !grant.Granted, grant.Pause
	return c.Reading.Err()
}

// peekClientID returns as much of a frame's client id as the read buffer holds.
func (c *Conn) peekClientID(size int) (string, error) {
	const idAt = minFrameBytes + 2
	if size < idAt {
		return "", nil
	}
	head, err := c.peek(idAt)
	if err != nil {
		return "", err
	}
	length := max(int(int16(binary.BigEndian.Uint16(head[minFrameBytes:]))), 0)
	head, err = c.peek(min(idAt+length, size, readBufferBytes))
	if err != nil {
		return "", err
	}
	if string(head[idAt:]) != c.lastClientID {
		c.lastClientID = string(head[idAt:])
	}
	return c.lastClientID, nil
}

// chooseMeter finds the quotas that a call is held to. What brokers send each other has none, since
// to hold it back would hold up every client.
func (c *Call) chooseMeter() {
	conn := c.Conn
	conn.findMeter(c.ClientID)
	if !conn.Login.authenticated() || isSASL(c.route.key) {
		return
	}
	if !conn.handler.FromBroker(c.Request) || !conn.server.System.Authorizer.Allows(c.Client, acl.ClusterAction, acl.Cluster()) {
		c.Meter = conn.meter
	}
}

func (c *Conn) findMeter(clientID string) {
	c.meter = c.server.Governor.Meter(c.meter, quota.Client{Principal: c.Login.principal, ID: clientID}, c.Listener)
}

// payToStart holds a call to its client's quotas, given how long it took to decode.
func (c *Call) payToStart(decoding time.Duration) {
	c.Pause(c.frame.pause)
	produce, _ := c.Request.(*kmsg.ProduceRequest)
	for c.frame.overQuota && produce.Acks == 0 && c.Conn.Reading.Err() == nil { // A refusal would lose the records.
		c.frame.overQuota = !c.Take(quota.Produce, int64(len(c.frame.bytes)))
	}
	if c.Meter.Limits(quota.RequestTime) {
		deposit := requestDeposit
		if !c.Take(quota.RequestTime, int64(deposit)) { // It goes ahead all the same: a heartbeat cannot be refused.
			deposit = 0
		}
		c.Meter.Correct(quota.RequestTime, int64(decoding-deposit))
	}
}

// OverQuota reports whether the produce quota refuses the call's batches.
func (c *Call) OverQuota() bool { return c.frame.overQuota }

// Take waits a while for the client's quota to allow an amount, and reports whether it did.
func (c *Call) Take(resource quota.Resource, amount int64) bool {
	grant := c.Meter.Take(c.Conn.Reading, resource, amount, maxHold)
	c.Pause(grant.Pause)
	return grant.Granted
}

// Pause throttles the client: its connection is not read for that long, and the reply says so.
func (c *Call) Pause(pause time.Duration) {
	if pause > 0 {
		c.Conn.mute(pause)
		c.throttled = true
	}
}

// Throttled reports whether a quota has paused the client because of this call.
func (c *Call) Throttled() bool { return c.throttled }

// throttleMillis is what is left of the pause, as the reply tells it.
func (c *Call) throttleMillis() int32 {
	left := time.Millisecond // The client should learn that it was throttled.
	if until := c.Conn.mutedUntil.Load(); until != nil {
		left = max(left, time.Until(*until))
	}
	return int32(left.Milliseconds())
}

// BeginWork and EndWork charge for the time between them, up to a limit.
func (c *Call) BeginWork() (began time.Time) {
	if c.Meter.Limits(quota.RequestTime) {
		return time.Now()
	}
	return began
}

func (c *Call) EndWork(began time.Time, limit time.Duration) {
	if c.Meter.Limits(quota.RequestTime) {
		c.Meter.Correct(quota.RequestTime, int64(min(time.Since(began), limit)))
	}
}

// Excuse says that the time since BeginWork was spent waiting, within work that is being charged for.
func (c *Call) Excuse(began time.Time) {
	if !began.IsZero() {
		c.held += time.Since(began)
	}
}
