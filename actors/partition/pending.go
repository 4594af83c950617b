package partition

import (
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// expiryInterval is the least time between two searches for requests that have timed out. A search
// visits them all, so it must not run once for each.
const expiryInterval = 50 * time.Millisecond

// pending is the requests that a leader has yet to answer.
type pending struct {
	committing offsetQueue[pendingAppend] // They wait for the high watermark.
	syncing    offsetQueue[pendingAppend] // They wait only for an fsync that is due.
	commits    offsetQueue[pendingCommit]
	trims      []pendingTrim
	noting     []*msg.Trim // They wait for their retention notes, and go on by themselves if those are late.
}

// pendingAppend is a batch that is in the log and not yet acknowledged.
type pendingAppend struct {
	request *msg.Append
	written producer.Written
}

// pendingCommit waits until the log is committed up to end.
type pendingCommit struct {
	request *msg.AwaitCommit
	end     batch.Offset
}

// pendingTrim has moved the log's start, and waits for that to be durable. There are few.
type pendingTrim struct {
	request *msg.Trim
	start   batch.Offset
}

// standpoint is what the answers depend on.
type standpoint struct {
	start, highWatermark batch.Offset
	ceiling              batch.Offset // Nothing from here on counts as stored.
	hasMinISR            bool
}

// addAppend queues a batch. With commit it waits for the high watermark.
func (p *pending) addAppend(m *msg.Append, written producer.Written, commit bool) {
	queue := &p.syncing
	if commit {
		queue = &p.committing
	}
	queue.add(written.Last+1, pendingAppend{request: m, written: written})
}

func (p *pending) addTrim(m *msg.Trim) { p.noting = append(p.noting, m) }

func (p *pending) dropTrim(m *msg.Trim) {
	p.noting = slices.DeleteFunc(p.noting, func(other *msg.Trim) bool { return other == m })
}

func (p *pending) hasAppends() bool { return p.committing.len()+p.syncing.len() > 0 }

// answerDue answers every append and commit whose wait is over.
func (p *pending) answerDue(at standpoint) {
	acknowledge := func(a pendingAppend) {
		a.request.Answer(msg.Appended{Base: a.written.Base, Start: at.start, Timestamp: a.written.Timestamp}, nil)
	}
	p.syncing.takeUpTo(max(at.highWatermark, at.ceiling), acknowledge)
	p.committing.takeUpTo(at.highWatermark, acknowledge)
	if !at.hasMinISR {
		p.committing.takeUpTo(replica.NoCeiling, func(a pendingAppend) { a.request.Fail(errISRLost) })
	}
	p.commits.takeUpTo(at.highWatermark, func(c pendingCommit) {
		c.request.Answer(msg.Span{Start: at.start, End: c.end}, nil)
	})
}

// expire fails the requests whose time is up. It returns when to call it again, or the zero time.
func (p *pending) expire(now time.Time) (next time.Time) {
	p.takeIf(func(request shell.Request, deadline time.Time) bool {
		if !now.Before(deadline) {
			request.Fail(errTimedOut)
			return true
		}
		if next.IsZero() || deadline.Before(next) {
			next = deadline
		}
		return false
	})
	if earliest := now.Add(expiryInterval); !next.IsZero() && next.Before(earliest) {
		return earliest
	}
	return next
}

func (p *pending) failAll(cause error) {
	for _, trim := range p.noting {
		trim.Fail(cause)
	}
	p.noting = nil
	p.takeIf(func(request shell.Request, _ time.Time) bool {
		request.Fail(cause)
		return true
	})
}

func (p *pending) takeIf(take func(request shell.Request, deadline time.Time) bool) {
	takeAppend := func(a pendingAppend) bool { return take(a.request, a.request.Deadline) }
	p.syncing.takeIf(takeAppend)
	p.committing.takeIf(takeAppend)
	p.commits.takeIf(func(c pendingCommit) bool { return take(c.request, c.request.Deadline) })
	p.trims = slices.DeleteFunc(p.trims, func(t pendingTrim) bool { return take(t.request, t.request.Deadline) })
}
