package group_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/classic"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

const (
	session          = 10 * time.Second
	rebalanceTimeout = 30 * time.Second
	initialDelay     = 3 * time.Second
	retention        = 24 * time.Hour
	checkInterval    = 10 * time.Minute
)

var allKinds = []group.Kind{consumer.Kind, streams.Kind, classic.Kind}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// rig runs a machine with a clock and a log of its own. Its helpers address the group "g".
type rig struct {
	*testing.T
	config  group.Config
	kinds   []group.Kind
	machine *group.Machine
	topics  map[string][16]byte
	log     []journal.Record

	now, deadline time.Time
	lastTicket    journal.Ticket
	replies       map[journal.Ticket]journal.Reply

	holdWrites bool // Writes wait in held instead of being stored at once.
	held       []journal.Write
}

func newRig(t *testing.T, options ...func(*group.Config)) *rig {
	r := &rig{
		T: t, kinds: allKinds, now: epoch, replies: map[journal.Ticket]journal.Reply{},
		topics: map[string][16]byte{"orders": {1}, "refunds": {2}},
	}
	ids := 0
	r.config = group.Config{
		Holds:             func(string, string) bool { return false },
		MinSessionTimeout: time.Second, MaxSessionTimeout: 100 * time.Hour, InitialRebalanceDelay: initialDelay,
		MaxGroupSize: 100, MaxMetadataBytes: 4096,
		OffsetRetention: func() time.Duration { return retention }, RetentionCheckInterval: checkInterval,
		TopicID:  func(name string) ([16]byte, bool) { id, exists := r.topics[name]; return id, exists },
		UniqueID: func() string { ids++; return fmt.Sprint(ids) },
	}
	for _, option := range options {
		option(&r.config)
	}
	r.restart()
	return r
}

func (r *rig) restart() {
	r.machine, r.held = group.New(r.config, r.kinds), nil
	for _, record := range r.log {
		require.NoError(r, r.machine.Apply(record))
	}
	r.perform(r.machine.Start(r.now))
}

func (r *rig) perform(effects journal.Effects) {
	require.False(r, effects.Reload)
	r.deadline = effects.Deadline
	for _, reply := range effects.Replies {
		require.NotContains(r, r.replies, reply.Ticket, "answered twice")
		r.replies[reply.Ticket] = reply
	}
	r.held = append(r.held, effects.Writes...)
	if !r.holdWrites {
		r.storeAll()
	}
}

// finish ends the oldest write that is held.
func (r *rig) finish(outcome journal.Outcome) {
	write := r.held[0]
	r.held = r.held[1:]
	if outcome == journal.Stored {
		r.log = append(r.log, write.Records...)
	}
	r.perform(r.machine.Written(r.now, write.ID, outcome))
}

func (r *rig) storeAll() {
	for len(r.held) > 0 {
		r.finish(journal.Stored)
	}
}

// advance moves the clock, ticking only when the machine has asked to be.
func (r *rig) advance(d time.Duration) {
	end := r.now.Add(d)
	for !r.deadline.IsZero() && !r.deadline.After(end) {
		r.now = r.deadline
		r.perform(r.machine.Tick(r.now))
	}
	r.now = end
}

// answer is a reply that may not have come yet.
type answer[T any] struct {
	rig    *rig
	ticket journal.Ticket
}

func ask[T, R any](r *rig, method func(time.Time, journal.Ticket, R) journal.Effects, request R) answer[T] {
	r.lastTicket++
	r.perform(method(r.now, r.lastTicket, request))
	return answer[T]{r, r.lastTicket}
}

// on binds one of a kind's requests to a machine, for ask.
func on[R any](
	m *group.Machine, serve func(*group.Machine, time.Time, journal.Ticket, R) journal.Effects,
) func(time.Time, journal.Ticket, R) journal.Effects {
	return func(now time.Time, ticket journal.Ticket, request R) journal.Effects {
		return serve(m, now, ticket, request)
	}
}

func (a answer[T]) waits() {
	a.rig.Helper()
	require.NotContains(a.rig, a.rig.replies, a.ticket)
}

func (a answer[T]) fails(want error) T {
	a.rig.Helper()
	require.Contains(a.rig, a.rig.replies, a.ticket, "not answered")
	reply := a.rig.replies[a.ticket]
	require.ErrorIs(a.rig, reply.Err, want)
	result, _ := reply.Result.(T)
	return result
}

func (a answer[T]) ok() T {
	a.rig.Helper()
	return a.fails(nil)
}

func subscription(topics ...string) []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)
}

// client is one consumer of "orders".
type client struct {
	*rig
	request    group.JoinRequest
	generation int32
}

func (r *rig) client(name string) *client {
	return &client{rig: r, request: group.JoinRequest{
		Group: "g", ClientID: name, ClientHost: "/127.0.0.1", SessionTimeout: session, RebalanceTimeout: rebalanceTimeout,
		ProtocolType: "consumer", Protocols: []group.Protocol{{Name: "range", Metadata: subscription("orders")}},
		CanSkipAssignment: true,
	}}
}

func (r *rig) static(instance string) *client {
	c := r.client("static")
	c.request.InstanceID = &instance
	return c
}

func (c *client) supporting(names ...string) *client {
	c.request.Protocols = nil
	for _, name := range names {
		c.request.Protocols = append(c.request.Protocols, group.Protocol{Name: name, Metadata: subscription("orders")})
	}
	return c
}

func (c *client) join() answer[group.JoinResult] {
	return ask[group.JoinResult](c.rig, c.machine.Join, c.request)
}

// joined takes in the reply to a join, which must have succeeded.
func (c *client) joined(a answer[group.JoinResult]) group.JoinResult {
	c.Helper()
	result := a.ok()
	c.request.MemberID, c.generation = result.MemberID, result.Generation
	return result
}

func (c *client) takeID() {
	c.request.RequireMemberID = true
	c.request.MemberID = c.join().fails(kerr.MemberIDRequired).MemberID
}

// share is the assignment that sync gives a member.
func (c *client) share() []byte { return fmt.Appendf(nil, "%s@%d", c.request.MemberID, c.generation) }

func (c *client) sync(assignees ...*client) answer[group.SyncResult] {
	request := group.SyncRequest{Group: "g", Identity: c.request.Identity, Generation: c.generation, Assignments: map[string][]byte{}}
	for _, assignee := range assignees {
		request.Assignments[assignee.request.MemberID] = assignee.share()
	}
	return ask[group.SyncResult](c.rig, c.machine.Sync, request)
}

func (c *client) heartbeat() error {
	return c.machine.Heartbeat(c.now, group.HeartbeatRequest{Group: "g", Identity: c.request.Identity, Generation: c.generation})
}

func (c *client) leave() answer[[]error] { return c.remove(c.request.Identity) }

func (r *rig) remove(who ...group.Identity) answer[[]error] {
	return ask[[]error](r, r.machine.Leave, group.LeaveRequest{Group: "g", Members: who})
}

// gather takes clients through the join phase of an empty group. The first leads.
func (r *rig) gather(clients ...*client) {
	r.Helper()
	var joins []answer[group.JoinResult]
	for _, c := range clients {
		joins = append(joins, c.join())
	}
	r.advance(initialDelay * time.Duration(min(len(clients), 2)))
	for i, c := range clients {
		c.joined(joins[i])
	}
}

// form makes a stable group of the clients.
func (r *rig) form(clients ...*client) {
	r.Helper()
	r.gather(clients...)
	for _, c := range clients {
		require.Equal(r, c.share(), c.sync(clients...).ok().Assignment)
	}
}

// pass moves the clock while the clients send heartbeats.
func (r *rig) pass(d time.Duration, clients ...*client) {
	for ; d > 0; d -= time.Second {
		r.advance(time.Second)
		for _, c := range clients {
			_ = c.heartbeat()
		}
	}
}

func (r *rig) describe() group.Description {
	r.Helper()
	description, err := r.machine.Describe("g")
	require.NoError(r, err)
	return description
}

func (r *rig) expect(state group.State, members int) {
	r.Helper()
	description := r.describe()
	require.Equal(r, state, description.State)
	require.Len(r, description.Members, members)
}

func (r *rig) expectNoGroup() {
	r.Helper()
	_, err := r.machine.Describe("g")
	require.ErrorIs(r, err, kerr.GroupIDNotFound)
}

func (r *rig) at(topic string, offset int64) group.Offset {
	return group.Offset{
		TopicPartition: group.TopicPartition{Topic: topic}, TopicID: r.topics[topic],
		Position: group.Position{Offset: offset, LeaderEpoch: 7},
	}
}

func (c *client) commit(offsets ...group.Offset) answer[[]error] {
	return ask[[]error](c.rig, c.machine.Commit,
		group.CommitRequest{Group: "g", Identity: c.request.Identity, Generation: c.generation, Offsets: offsets})
}

func (r *rig) commitFromOutside(offsets ...group.Offset) answer[[]error] {
	return ask[[]error](r, r.machine.Commit, group.CommitRequest{Group: "g", Generation: -1, Offsets: offsets})
}

func (r *rig) committed(topic string) int64 {
	return r.machine.Fetch(group.FetchRequest{Group: "g", Partitions: []group.TopicPartition{{Topic: topic}}})[0].Offset
}

func (r *rig) deleteGroup() answer[any] { return ask[any](r, r.machine.DeleteGroup, "g") }

func (r *rig) deleteOffsets(topics ...string) answer[[]error] {
	request := group.DeleteOffsetsRequest{Group: "g"}
	for _, topic := range topics {
		request.Partitions = append(request.Partitions, group.TopicPartition{Topic: topic})
	}
	return ask[[]error](r, r.machine.DeleteOffsets, request)
}

// liveKeys counts what a cleaner would leave of the log.
func (r *rig) liveKeys() int {
	live := map[string]bool{}
	for _, record := range r.log {
		if live[string(record.Key)] = true; record.Value == nil {
			delete(live, string(record.Key))
		}
	}
	return len(live)
}
