package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(fetchRecords, versions{4, 18}, perResource) }

// quorumPatience is how long a fetch waits to learn whether an offset is out of range.
const quorumPatience = 2 * time.Second

// readCommitted is the isolation level that hides open and aborted transactions.
const readCommitted = 1

// fetching is one Fetch request at work on its session.
type fetching struct {
	*call
	request  *kmsg.FetchRequest
	session  *fetchSession
	reader   msg.Reader
	maxBytes int
	// impostor says that the client claims to be a follower, and may not be one. It gets nothing.
	impostor bool
	// tellWatermarks says that a follower must hear of each new high watermark, as consumers read it.
	tellWatermarks bool

	bytes    int
	urgent   bool // Waiting longer would not help, or would hide news.
	answered chan struct{}
}

func fetchRecords(c *call, request *kmsg.FetchRequest) *fetchReply {
	reply := &fetchReply{FetchResponse: kmsg.NewPtrFetchResponse(), server: c.conn.server}
	reply.Version = request.Version
	values := c.system.View().Settings
	f := &fetching{
		call: c, request: request, reader: readerOf(request), answered: make(chan struct{}, 1),
		maxBytes: int(min(request.MaxBytes, settings.FetchMaxBytes.Of(values))),
	}
	if f.isBroker() && c.authorize(acl.ClusterAction, acl.Cluster()) != nil {
		f.impostor, f.reader.Replica, f.reader.Salvages = true, metadata.NoNode, false
	}
	var err error
	if f.session, err = c.conn.server.sessions.open(request, sessionOwner{c.client, f.isFollower(), f.impostor}); err != nil {
		reply.ErrorCode = refusal.Code(err)
		return reply
	}
	defer c.conn.server.sessions.finish(f.session)
	if request.SessionEpoch > openingEpoch { // Its entries were authorized by earlier requests.
		c.consulted.Store(true)
	}
	f.tellWatermarks = f.isFollower() && f.session.id != 0 && settings.ReplicaSelectorClass.Of(values) == settings.RackAwareReplicaSelector

	f.limitToPortion()
	f.poll()
	f.settleOpening()
	paid := f.payForRecords()
	f.load(reply)
	f.describe(reply)
	if f.isFollower() {
		c.conn.server.metrics.replicated.Add(float64(reply.recordBytes))
	} else {
		c.conn.server.metrics.fetched.Add(float64(reply.recordBytes))
		c.meter.Correct(quota.Fetch, int64(reply.recordBytes-paid))
	}
	return reply
}

func readerOf(request *kmsg.FetchRequest) msg.Reader {
	id := request.ReplicaID
	if request.Version >= 15 {
		id = request.ReplicaState.ID
	}
	return msg.Reader{
		Replica: metadata.NodeID(max(id, -1)), ReplicaEpoch: metadata.NodeEpoch(request.ReplicaState.Epoch),
		FollowerWillDo: request.Version >= 11 || id == -2, Rack: request.Rack, // -2 is a debugging tool.
		Committed: id < 0 && request.IsolationLevel == readCommitted, SkipsOpening: true,
		Salvages: id == msg.SalvagerID,
	}
}

func (f *fetching) isFollower() bool { return f.reader.Replica != metadata.NoNode }

func (f *fetching) isBroker() bool { return f.isFollower() || f.reader.Salvages }

// poll reads until there is enough to answer with, or the request's time is up.
func (f *fetching) poll() {
	var timeout <-chan time.Time
	var hurried <-chan struct{}
	if f.isFollower() { // A follower sends another request when it has more partitions to add.
		hurried = f.conn.waiting
	}
	if f.share.from != nil && !f.isFollower() { // Others may come to need what the request holds.
		hurried = f.conn.pace.hurry
	}
	for {
		f.readLit()
		if f.urgent || f.bytes >= int(f.request.MinBytes) || f.request.MaxWaitMillis <= 0 || len(f.session.entries) == 0 {
			return
		}
		if timeout == nil {
			timer := time.NewTimer(time.Duration(f.request.MaxWaitMillis)*time.Millisecond - time.Since(f.received))
			defer timer.Stop()
			timeout = timer.C
		}
		select {
		case <-f.session.wake:
		case <-timeout:
			return
		case <-hurried:
			return
		case <-f.conn.reading.Done():
			return
		}
	}
}

// readLit reads the partitions that have signalled since they were last read, in the session's order.
func (f *fetching) readLit() {
	defer f.endWork(f.beginWork(), maxOwnWork)
	select {
	case <-f.session.wake:
	default:
	}
	view := f.system.View()
	f.reader.Deadline = time.Now().Add(quorumPatience)
	for _, e := range f.session.entries {
		if e.view != view {
			f.resolve(view, e)
		}
		if e.watch != nil && !e.watch.Take() {
			continue
		}
		f.bytes -= e.forget()
		if e.read, e.err = true, e.unresolved; e.err == nil {
			f.read(e)
		}
		f.leaveOutIfOpening(e)
		if records := e.answer.Records; records != nil {
			f.bytes += records.Size()
			f.urgent = f.urgent || records.More()
		}
		f.urgent = f.urgent || e.err != nil || e.answer.Urgent || (f.tellWatermarks && e.answer.HighWatermark != e.sentWatermark)
	}
}

// resolve finds an entry's actor in a view that is new to it.
func (f *fetching) resolve(view *actors.View, e *fetchEntry) {
	topic := view.TopicByName(e.key.topic)
	if f.session.byID {
		topic = view.TopicByID(e.key.id)
	}
	actor, err := topic.Partition(e.key.partition)
	switch {
	case topic != nil:
		e.topicName, e.topicID = topic.Name, topic.ID
	case !f.session.byID:
	case view.Topic(e.topicName) != nil && (f.isFollower() || f.may(acl.Describe, acl.Topic(e.topicName))):
		err = refusal.New(kerr.InconsistentTopicID, "topic %q was deleted and created again", e.topicName)
	default:
		err = errUnknownTopicID
	}
	if denied := f.authorizeEntry(topic, e); denied != nil {
		actor, err = nil, denied
	}
	if e.view, e.unresolved = view, err; actor != e.actor {
		e.watch.Close()
		if e.actor, e.watch = actor, nil; actor != nil {
			e.watch = actor.Watch(f.isFollower(), f.session.wake)
		}
	}
}

// authorizeEntry holds until the next view, as ACLs change only with the metadata.
func (f *fetching) authorizeEntry(topic *actors.Topic, e *fetchEntry) error {
	switch {
	case f.impostor:
		return kerr.TopicAuthorizationFailed
	case f.isBroker():
		return nil
	case topic != nil:
		return f.authorize(acl.Read, acl.Topic(topic.Name))
	case !f.session.byID:
		return f.authorize(acl.Read, acl.Topic(e.key.topic))
	}
	return nil
}

func (f *fetching) read(e *fetchEntry) {
	m := &msg.Read{
		Offset: e.offset, MaxBytes: max(min(e.maxBytes, f.maxBytes-f.bytes), 0), AtLeastOne: f.bytes == 0,
		LeaderEpoch: e.leaderEpoch, LastEpoch: e.lastEpoch, Start: e.followerStart, Reader: &f.reader,
		Verify: !f.conn.fetched.movedOn(e.partitionID(), e.offset),
	}
	m.To = func(answer msg.Batches, err error) {
		e.answer, e.err = answer, err
		f.answered <- struct{}{}
	}
	e.actor.Read(m)
	<-f.answered
}
