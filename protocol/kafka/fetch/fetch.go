// Package fetch answers Fetch requests: their sessions, the wait for records, and the reply.
package fetch

import (
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/quota"
	"github.com/tarnlog/tarn/storage/refusal"
)

// quorumPatience is how long a fetch waits to learn whether an offset is out of range.
const quorumPatience = 2 * time.Second

// ReadCommitted is the isolation level that hides open and aborted transactions.
const ReadCommitted = 1

// Service is what the fetches of one broker share.
type Service struct {
	server    *conn.Server
	sessions  *sessions
	overtaken zerolog.Logger // Sampled apart from the server's complaints, so that neither drowns the other.
}

// NewService returns a service that has no session yet.
func NewService(server *conn.Server) *Service {
	overtaken := server.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second})
	return &Service{server: server, sessions: newSessions(server.System.View().Settings), overtaken: overtaken}
}

// Close ends every session.
func (s *Service) Close() { s.sessions.close() }

// Caller says what the client of a fetch may do, and where it can reach a partition that has moved.
type Caller interface {
	Authorize(acl.Operation, acl.Resource) error
	May(acl.Operation, acl.Resource) bool
	NewLeader(metadata.PartitionID, error) (leader kmsg.FetchResponseBroker, epoch int32, known bool)
}

// fetching is one Fetch request at work on its session.
type fetching struct {
	*Service
	*conn.Call
	Caller
	progress *Progress
	request  *kmsg.FetchRequest
	session  *session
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

// Answer reads what a request asks for, and waits for more if it allows.
func (s *Service) Answer(c *conn.Call, caller Caller, progress *Progress, request *kmsg.FetchRequest) *Reply {
	reply := &Reply{FetchResponse: kmsg.NewPtrFetchResponse()}
	reply.Version = request.Version
	values := s.server.System.View().Settings
	f := &fetching{
		Service: s, Call: c, Caller: caller, progress: progress, request: request, reader: ReaderOf(request),
		maxBytes: int(min(request.MaxBytes, settings.FetchMaxBytes.Of(values))), answered: make(chan struct{}, 1),
	}
	if f.isBroker() && f.Authorize(acl.ClusterAction, acl.Cluster()) != nil {
		f.impostor, f.reader.Replica, f.reader.Salvages = true, metadata.NoNode, false
	}
	var err error
	f.session, err = s.sessions.open(request, sessionOwner{c.Client, f.isFollower(), f.impostor})
	if err != nil {
		reply.ErrorCode = refusal.Code(err)
		return reply
	}
	defer s.sessions.finish(f.session)
	f.tellWatermarks = f.isFollower() && f.session.id != 0 &&
		settings.ReplicaSelectorClass.Of(values) == settings.RackAwareReplicaSelector

	answered := false
	defer func() {
		if !answered {
			f.abandon(reply)
		}
	}()
	f.limitToPortion()
	f.poll()
	f.settleOpening()
	paid := f.payForRecords()
	f.load(reply)
	f.describe(reply)
	if f.isFollower() {
		s.server.Stats.Replicated.Add(float64(reply.RecordBytes))
	} else {
		s.server.Stats.Fetched.Add(float64(reply.RecordBytes))
		c.Meter.Correct(quota.Fetch, int64(reply.RecordBytes-paid))
	}
	answered = true
	return reply
}

// abandon gives back, after a panic, the records that were borrowed from the cache.
func (f *fetching) abandon(reply *Reply) {
	for _, e := range f.session.entries {
		e.forget()
	}
	reply.Release()
}

// ReaderOf returns who a request says that it reads for, and how.
func ReaderOf(request *kmsg.FetchRequest) msg.Reader {
	id := request.ReplicaID
	if request.Version >= 15 {
		id = request.ReplicaState.ID
	}
	return msg.Reader{
		Replica: metadata.NodeID(max(id, -1)), ReplicaEpoch: metadata.NodeEpoch(request.ReplicaState.Epoch),
		FollowerWillDo: request.Version >= 11 || id == -2, Rack: request.Rack, // -2 is a debugging tool.
		Committed: id < 0 && request.IsolationLevel == ReadCommitted, SkipsOpening: true,
		Salvages: id == msg.SalvagerID,
	}
}

func (f *fetching) isFollower() bool { return f.reader.Replica != metadata.NoNode }

func (f *fetching) isBroker() bool { return f.isFollower() || f.reader.Salvages }

// poll reads until there is enough to answer with, or the request's time is up.
func (f *fetching) poll() {
	var timeout <-chan time.Time
	hurried := f.Hurried() // Others may come to need what the request holds.
	if f.isFollower() {    // A follower sends another request when it has more partitions to add.
		hurried = f.Conn.Waiting()
	}
	for {
		f.readLit()
		if f.urgent || f.bytes >= int(f.request.MinBytes) || f.request.MaxWaitMillis <= 0 || len(f.session.entries) == 0 {
			return
		}
		if timeout == nil {
			timer := time.NewTimer(time.Duration(f.request.MaxWaitMillis)*time.Millisecond - time.Since(f.Received))
			defer timer.Stop()
			timeout = timer.C
		}
		select {
		case <-f.session.wake:
		case <-timeout:
			return
		case <-hurried:
			return
		case <-f.Conn.Reading.Done():
			return
		}
	}
}

// readLit reads the partitions that have signalled since they were last read, in the session's order.
func (f *fetching) readLit() {
	defer f.EndWork(f.BeginWork(), conn.MaxOwnWork)
	select {
	case <-f.session.wake:
	default:
	}
	view := f.server.System.View()
	f.reader.Deadline = time.Now().Add(quorumPatience)
	for _, e := range f.session.entries {
		if e.view != view {
			f.resolve(view, e)
		}
		if e.watch != nil && !e.watch.Take() {
			continue
		}
		f.bytes -= e.forget()
		e.read, e.err = true, e.unresolved
		if e.err == nil {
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
func (f *fetching) resolve(view *supervisor.View, e *entry) {
	topic := view.TopicByName(e.key.topic)
	if f.session.byID {
		topic = view.TopicByID(e.key.id)
	}
	actor, err := topic.Partition(e.key.partition)
	switch {
	case topic != nil:
		e.topicName, e.topicID = topic.Name, topic.ID
	case !f.session.byID:
	case view.Topic(e.topicName) != nil && (f.isFollower() || f.May(acl.Describe, acl.Topic(e.topicName))):
		err = refusal.New(kerr.InconsistentTopicID, "topic %q was deleted and created again", e.topicName)
	default:
		err = kerr.UnknownTopicID
	}
	if denied := f.authorizeEntry(topic, e); denied != nil {
		actor, err = nil, denied
	}
	e.view, e.unresolved = view, err
	if actor != e.actor {
		e.watch.Close()
		e.actor, e.watch = actor, nil
		if actor != nil {
			e.watch = actor.Watch(f.isFollower(), f.session.wake)
		}
	}
}

// authorizeEntry holds until the next view, as ACLs change only with the metadata.
func (f *fetching) authorizeEntry(topic *supervisor.Topic, e *entry) error {
	switch {
	case f.impostor:
		return kerr.TopicAuthorizationFailed
	case f.isBroker():
		return nil
	case topic != nil:
		return f.Authorize(acl.Read, acl.Topic(topic.Name))
	case !f.session.byID:
		return f.Authorize(acl.Read, acl.Topic(e.key.topic))
	}
	return nil
}

func (f *fetching) read(e *entry) {
	m := &msg.Read{
		Offset: e.offset, MaxBytes: max(min(e.maxBytes, f.maxBytes-f.bytes), 0), AtLeastOne: f.bytes == 0,
		LeaderEpoch: e.leaderEpoch, LastEpoch: e.lastEpoch, Start: e.followerStart, Reader: &f.reader,
		Verify: !f.progress.movedOn(e.partitionID(), e.offset),
	}
	m.To = func(answer msg.Batches, err error) {
		e.answer, e.err = answer, err
		f.answered <- struct{}{}
	}
	e.actor.Read(m)
	<-f.answered
}

// limitToPortion keeps a reply small enough that the pause after it is short.
func (f *fetching) limitToPortion() {
	if f.Meter.Limits(quota.Fetch) {
		f.maxBytes = int(min(int64(f.maxBytes), max(f.Meter.Portion(quota.Fetch), int64(f.request.MinBytes))))
	}
}

// payForRecords holds what has been read until the client may have it, or else drops it. It returns
// the bytes paid for.
func (f *fetching) payForRecords() int {
	if f.bytes == 0 || f.Take(quota.Fetch, int64(f.bytes)) {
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
