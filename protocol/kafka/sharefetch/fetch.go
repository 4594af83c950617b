package sharefetch

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/protocol/kafka/fetch"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
	"github.com/tarnlog/tarn/storage/refusal"
)

// recordLimitMode is the acquire mode in which a member gets no more records than it asks for.
const recordLimitMode = 1

// fetching is one ShareFetch request at work on its session.
type fetching struct {
	*request
	asked   *kmsg.ShareFetchRequest
	configs settings.ShareGroup
	reply   *Reply

	sources     []*source
	recordsLeft int
	bytesLeft   int
	// minBytes is how much must be there before any is acquired, and seenBytes how much a round has found.
	minBytes, seenBytes int
	// answered says that a partition has records or an error, so the request waits no longer.
	answered bool
	wake     chan struct{} // Nil until the request has had to wait.
}

// source is a partition that a request can fetch from.
type source struct {
	*entry
	topic string
	actor *supervisor.Partition
	epoch batch.LeaderEpoch
	// drawnTo is the end of the last read from which the reply has records, or 0.
	drawnTo batch.Offset
	// These are nil until the request has had to wait.
	written, opened *msg.Watch
}

// Fetch applies a member's verdicts, and then acquires records for it, waiting for some if the request allows.
func (s *Service) Fetch(c *conn.Call, caller fetch.Caller, asked *kmsg.ShareFetchRequest) kmsg.Response {
	f := &fetching{request: s.newRequest(c, caller, asked.GroupID, asked.MemberID), asked: asked, reply: new(Reply)}
	f.configs = s.shares().Settings(f.group)
	verdicts, added, forgotten := partitionsOf(asked)
	entries, err := f.openSession(verdicts, added, forgotten)
	if errors.Is(err, kerr.ShareSessionLimitReached) { // The client would ask again at once.
		pause.For(c.Conn.Reading, min(f.maxWait(), shelfLife))
	}
	if err != nil {
		return &kmsg.ShareFetchResponse{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
	}

	finished := false
	defer func() {
		if !finished { // After a panic, the records that were borrowed from the cache must go back.
			f.answers.release()
			f.reply.Release()
		}
	}()
	f.acknowledge(verdicts)
	switch {
	case asked.ShareSessionEpoch == closingEpoch:
		s.sessions.end(f.session)
	case !asked.IsRenewAck:
		f.fetch(entries)
	}
	finished = true
	f.describe()
	return f.reply
}

func partitionsOf(asked *kmsg.ShareFetchRequest) (v verdicts, added, forgotten []metadata.PartitionID) {
	v = verdicts{version: asked.Version, renews: asked.IsRenewAck}
	for _, topic := range asked.Topics {
		for _, p := range topic.Partitions {
			id := metadata.PartitionID{Topic: topic.TopicID, Index: p.Partition}
			added = append(added, id)
			for _, b := range p.AcknowledgementBatches {
				v.add(id, b.FirstOffset, b.LastOffset, b.AcknowledgeTypes)
			}
		}
	}
	for _, topic := range asked.ForgottenTopicsData {
		for _, index := range topic.Partitions {
			forgotten = append(forgotten, metadata.PartitionID{Topic: topic.TopicID, Index: index})
		}
	}
	return v, added, forgotten
}

// openSession finds or starts the request's session, and returns its partitions.
func (f *fetching) openSession(v verdicts, added, forgotten []metadata.PartitionID) (_ []*entry, err error) {
	view, asked := f.server.System.View(), f.asked
	switch {
	case asked.IsRenewAck && (asked.MaxBytes != 0 || asked.MinBytes != 0 || asked.MaxRecords != 0 || asked.MaxWaitMillis != 0):
		err = refusal.New(kerr.InvalidRequest, "a request that renews locks fetches nothing, so its limits and its wait must be 0")
	case asked.ShareAcquireMode < 0 || asked.ShareAcquireMode > recordLimitMode:
		err = refusal.New(kerr.InvalidRequest, "acquire mode %d is unknown", asked.ShareAcquireMode)
	case asked.ShareSessionEpoch != openingEpoch:
		f.session, err = f.sessions.advance(f.sessionKey, asked.ShareSessionEpoch)
	case len(v.partitions) > 0:
		err = refusal.New(kerr.InvalidRequest, "the request that opens a session cannot acknowledge records")
	default:
		f.session, err = f.sessions.open(f.Conn.Ctx, f.sessionKey, int(settings.GroupShareMaxShareSessions.Of(view.Settings)))
	}
	if err != nil || asked.ShareSessionEpoch == closingEpoch {
		return nil, err
	}
	return f.sessions.update(f.session, view.Image, added, forgotten)
}

func (f *fetching) maxWait() time.Duration {
	return time.Duration(f.asked.MaxWaitMillis) * time.Millisecond
}

// fetch acquires records, within the request's limits and the client's quota.
func (f *fetching) fetch(entries []*entry) {
	view := f.server.System.View()
	f.recordsLeft, f.minBytes = int(f.asked.MaxRecords), int(f.asked.MinBytes)
	f.bytesLeft = int(min(f.asked.MaxBytes, settings.FetchMaxBytes.Of(view.Settings)))
	for i := range entries { // Each request begins at another partition, so that none starves.
		f.resolve(view, entries[(i+int(f.asked.ShareSessionEpoch))%len(entries)])
	}
	if f.Meter.Limits(quota.Fetch) {
		// The client waits for its quota before it has any lock, and is charged afterwards for what it got.
		f.bytesLeft = int(min(int64(f.bytesLeft), f.Meter.Portion(quota.Fetch)))
		deposit := int64(max(f.bytesLeft, 1))
		if !f.Take(quota.Fetch, deposit) {
			return
		}
		defer func() { f.Meter.Correct(quota.Fetch, int64(f.reply.RecordBytes)-deposit) }()
	}
	if f.recordsLeft > 0 && len(f.sources) > 0 {
		f.poll(view)
	}
	f.server.Stats.Fetched.Add(float64(f.reply.RecordBytes))
	if f.session.ended.Load() { // Its locks were released, perhaps before this request had taken its own.
		f.abandon(f.session, entries)
	}
}

// resolve makes a source of a session's partition, or notes why it cannot be fetched here.
func (f *fetching) resolve(view *supervisor.View, e *entry) {
	if f.asked.ShareSessionEpoch == openingEpoch { // The first reply names every partition.
		f.answers.of(e.id)
	}
	topic, err := f.readable(view, e.id)
	if err != nil {
		f.fail(e.id, err)
		return
	}
	actor, err := topic.Partition(e.id.Index)
	p := topic.Partitions[e.id.Index]
	if err != nil || p.Mode() == metadata.Classic && p.Leader != f.server.System.ID {
		f.fail(e.id, partition.ErrNotLeader)
		return
	}
	f.sources = append(f.sources, &source{entry: e, topic: topic.Name, actor: actor, epoch: p.LeaderEpoch})
}

func (f *fetching) fail(id metadata.PartitionID, err error) {
	f.answers.of(id).err = err
	f.answered = true
	f.server.Stats.CountError(kmsg.ShareFetch, refusal.Code(err))
}

// poll goes round the partitions until one has records, or the request's time is up.
func (f *fetching) poll(view *supervisor.View) {
	defer f.stopWatching()
	deadline := f.Received.Add(f.maxWait())
	for {
		if !time.Now().Before(deadline) || f.seenBytes >= f.minBytes {
			f.minBytes = 0
		}
		f.round()
		switch {
		case f.answered || f.minBytes == 0 && !time.Now().Before(deadline):
			return
		case f.wake == nil: // A last round, with the watches in place, misses nothing that came meanwhile.
			f.watch()
		case f.minBytes > 0 && f.seenBytes >= f.minBytes:
		case !f.wait(view, deadline):
			return
		}
	}
}

// drawPatience is how long a fetch that has records goes on to further partitions. Their locks are running meanwhile.
const drawPatience = time.Second

// round tries each partition that may have news.
func (f *fetching) round() {
	defer f.EndWork(f.BeginWork(), maxRoundWork)
	f.seenBytes = 0
	f.consult()
	began := time.Now()
	for _, s := range f.sources {
		if f.reply.RecordBytes > 0 && time.Since(began) > drawPatience {
			return
		}
		if f.recordsLeft <= 0 || f.bytesLeft <= 0 && f.reply.RecordBytes > 0 {
			return
		}
		if s.written != nil {
			written, opened := s.written.Take(), s.opened.Take()
			if !written && !opened {
				continue
			}
		}
		if err := f.draw(s); err != nil {
			f.fail(s.id, err)
		}
	}
}

// consult asks the coordinators about the partitions that are new to the session, or of which this broker's
// knowledge is stale.
func (f *fetching) consult() {
	var requests []delivery.Request
	var asking []*source
	now := time.Now()
	for _, s := range f.sources {
		action := delivery.Look
		if !s.arrived.Load() {
			action = delivery.Arrive
		}
		if known, staleAt := s.feed.standing(); !now.Before(staleAt) || action == delivery.Arrive && known.Version != 0 {
			requests = append(requests, delivery.Request{Key: s.feed.key, Action: action, Holder: f.holder(f.session)})
			asking = append(asking, s)
		}
	}
	if len(requests) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(f.Conn.Ctx, consultPatience)
	defer cancel()
	for i, outcome := range f.shares().Ask(ctx, requests...) {
		if f.heed(asking[i].feed, outcome) {
			asking[i].arrived.Store(true)
		}
	}
}

func (f *fetching) watch() {
	f.wake = make(chan struct{}, 1)
	for _, s := range f.sources {
		s.written, s.opened = s.actor.Watch(false, f.wake), s.feed.opened.Watch(f.wake)
	}
}

func (f *fetching) stopWatching() {
	for _, s := range f.sources {
		s.written.Close()
		s.opened.Close()
	}
}

// wait returns when another round may find something. It reports false if the request should be answered as it is.
func (f *fetching) wait(view *supervisor.View, until time.Time) bool {
	for _, s := range f.sources {
		if _, staleAt := s.feed.standing(); staleAt.Before(until) {
			until = staleAt
		}
	}
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-f.wake:
	case <-timer.C:
	case <-view.Outdated(): // Leaders and ACLs may have changed, and the next request will see how.
		return false
	case <-f.Hurried():
		return false
	case <-f.Conn.Reading.Done():
		return false
	}
	return true
}
