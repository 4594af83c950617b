package group_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

const simPause = simSession / 8

// simReader is a consumer of either protocol. It reads its partitions until it gives them up, or until
// a session has passed since it sent the last request that confirmed them.
type simReader struct {
	*fleet
	who         group.Identity
	epoch       int32
	regex       string
	assignor    *string
	cooperative bool
	mustRejoin  bool

	owned    map[assignor.Partition]bool
	leaseEnd time.Time

	sent, served int // The number of its last request, and of the latest to reach the coordinator.
}

func (r *simReader) reads(p assignor.Partition) bool { return r.owned[p] && r.now.Before(r.leaseEnd) }

// call sends a request, and passes on an answer or a timeout. Copies may arrive at any time, but for
// a request that says what the member owns or that it has gone. The coordinator has to believe such a
// statement, so the protocols rely on a connection's order: none arrives after a later request, nor
// after its sender has acted on an answer to it.
func (r *simReader) call(statement bool, timeout time.Duration, serve func(journal.Ticket) journal.Effects, then func(any, error)) {
	r.sent++
	number, answered, copies := r.sent, false, 0
	finish := func(result any, err error) {
		if !answered && slices.Contains(r.readers, r) {
			if answered = true; !r.now.Before(r.leaseEnd) {
				clear(r.owned)
			}
			then(result, err)
		}
	}
	r.transmit(func() {
		if statement && (number < r.served || answered && copies > 0) {
			return
		}
		copies++
		nth := copies
		r.served = max(r.served, number)
		r.perform(serve(r.ticket(func(result any, err error) {
			r.transmit(func() {
				if !statement || nth == copies {
					finish(result, err)
				}
			})
		})))
	})
	if r.stormy || timeout > simRebalance {
		r.after(timeout, func() { finish(nil, kerr.RequestTimedOut) })
	}
}

// start begins an incarnation, perhaps with another protocol.
func (r *simReader) start() {
	clear(r.owned)
	r.epoch, r.regex, r.cooperative = 0, "", r.random.IntN(2) == 0
	if r.mixed && r.random.IntN(5) < 3 {
		r.who.MemberID = ""
		r.join()
		return
	}
	r.who.MemberID, r.assignor = fmt.Sprint("member", r.unique()), []*string{nil, new("range")}[r.random.IntN(2)]
	r.heartbeat(true)
}

// stopsNow now and then crashes the member, or has it leave, and starts it again later.
func (r *simReader) stopsNow(leave func(journal.Ticket) journal.Effects) bool {
	if !r.mishap(4) {
		return false
	}
	clear(r.owned)
	restart := func(any, error) { r.after(r.upTo(simSession), r.start) }
	if r.random.IntN(3) == 0 {
		restart(nil, nil)
	} else {
		r.call(true, time.Second, leave, restart)
	}
	return true
}

// adopt takes up an assignment that a request sent at a moment has brought, and then gives up the
// rest, which takes a while.
func (r *simReader) adopt(sentAt time.Time, assigned []assignor.Partition, then func()) {
	if r.leaseEnd = sentAt.Add(simSession); r.now.Before(r.leaseEnd) {
		for _, p := range assigned {
			r.give(r, p)
		}
	}
	r.after(r.upTo(simPause), func() {
		maps.DeleteFunc(r.owned, func(p assignor.Partition, _ bool) bool { return !slices.Contains(assigned, p) })
		then()
	})
}

func (r *simReader) heartbeat(complete bool) {
	request := consumer.HeartbeatRequest{Group: "g", Identity: r.who, Epoch: r.epoch}
	if r.stopsNow(func(ticket journal.Ticket) journal.Effects {
		request.Epoch = consumer.LeaveEpoch
		if request.InstanceID != nil {
			request.Epoch = consumer.StaticLeaveEpoch
		}
		return consumer.Heartbeat(r.machine, r.now, ticket, request)
	}) {
		return
	}
	if complete {
		if r.mishap(15) {
			r.regex = []string{"", "ref.*", ".*s"}[r.random.IntN(3)]
		}
		request.Topics, request.Regex, request.Assignor, request.RebalanceTimeout = []string{"orders"}, new(r.regex), r.assignor, new(simRebalance)
		request.Owned = []group.TopicPartitions{}
		for p := range r.owned {
			request.Owned = append(request.Owned, group.TopicPartitions{ID: p.Topic, Partitions: []int32{p.Index}})
		}
	}
	sentAt := r.now
	r.call(complete, time.Second, func(ticket journal.Ticket) journal.Effects {
		return consumer.Heartbeat(r.machine, r.now, ticket, request)
	}, func(answer any, err error) {
		result, _ := answer.(consumer.HeartbeatResult)
		next := func(complete bool) func() { return func() { r.heartbeat(complete) } }
		switch {
		case errors.Is(err, kerr.FencedMemberEpoch), errors.Is(err, kerr.UnknownMemberID),
			errors.Is(err, kerr.FencedInstanceID), errors.Is(err, kerr.GroupIDNotFound):
			clear(r.owned)
			r.epoch = consumer.JoinEpoch
			fallthrough
		case err != nil:
			r.after(simPause, next(true))
		case result.Assignment == nil:
			r.epoch = result.Epoch
			r.after(simPause, next(true))
		default:
			r.epoch = result.Epoch
			r.adopt(sentAt, flatten(*result.Assignment), func() { r.after(simPause, next(!complete)) })
		}
	})
}

func flatten(topics []group.TopicPartitions) (partitions []assignor.Partition) {
	for _, topic := range topics {
		for _, index := range topic.Partitions {
			partitions = append(partitions, assignor.Partition{Topic: topic.ID, Index: index})
		}
	}
	return partitions
}

func (r *simReader) join() {
	if r.mustRejoin = false; !r.cooperative {
		clear(r.owned)
	}
	var claimed []int32
	for p := range r.owned {
		claimed = append(claimed, p.Index)
	}
	slices.Sort(claimed)
	request := group.JoinRequest{
		Group: "g", Identity: r.who, SessionTimeout: simSession, RebalanceTimeout: simRebalance, ProtocolType: "consumer",
		Protocols: []group.Protocol{{Name: "sticky", Metadata: owning(claimed...)}}, RequireMemberID: true, CanSkipAssignment: true,
	}
	r.call(true, simRebalance+time.Second, func(ticket journal.Ticket) journal.Effects {
		return r.machine.Join(r.now, ticket, request)
	}, func(answer any, err error) {
		joined, _ := answer.(group.JoinResult)
		switch {
		case err == nil:
			r.who.MemberID, r.epoch = joined.MemberID, joined.Generation
			r.sync(joined, claimed)
		case errors.Is(err, kerr.MemberIDRequired):
			r.who.MemberID = joined.MemberID
			r.join()
		default:
			r.rejoin(err)
		}
	})
}

// lead deals the partitions out in turn, but holds back those that another member has yet to give up.
func (r *simReader) lead(members []group.JoinedMember) map[string][]byte {
	claims, shares, assignments := map[int32]int{}, make([][]int32, len(members)), map[string][]byte{}
	for i, member := range members {
		var subscription kmsg.ConsumerMemberMetadata
		r.check(subscription.ReadFrom(member.Metadata) == nil, "a subscription is damaged")
		for _, index := range subscription.OwnedPartitions[0].Partitions {
			claims[index] |= 1 << i
		}
	}
	for index := range r.topics["orders"].Partitions {
		if i := int(index) % max(len(members), 1); len(members) > 0 && claims[index]&^(1<<i) == 0 {
			shares[i] = append(shares[i], index)
		}
	}
	for i, member := range members {
		assignments[member.MemberID] = assigning(shares[i]...)
	}
	return assignments
}

func (r *simReader) sync(joined group.JoinResult, claimed []int32) {
	request, sentAt := group.SyncRequest{Group: "g", Identity: r.who, Generation: r.epoch, Assignments: r.lead(joined.Members)}, r.now
	r.call(true, simRebalance+time.Second, func(ticket journal.Ticket) journal.Effects {
		return r.machine.Sync(r.now, ticket, request)
	}, func(answer any, err error) {
		if err != nil {
			r.rejoin(err)
			return
		}
		indexes := assigned(answer.(group.SyncResult))
		r.mustRejoin = r.mustRejoin || slices.ContainsFunc(claimed, func(index int32) bool { return !slices.Contains(indexes, index) })
		r.adopt(sentAt, flatten([]group.TopicPartitions{{ID: r.topics["orders"].ID, Partitions: indexes}}), r.work)
	})
}

func (r *simReader) work() {
	who, generation, sentAt := r.who, r.epoch, r.now
	switch {
	case r.stopsNow(func(ticket journal.Ticket) journal.Effects {
		return r.machine.Leave(r.now, ticket, group.LeaveRequest{Group: "g", Members: []group.Identity{who}})
	}):
	case r.mustRejoin:
		r.join()
	default:
		r.call(false, time.Second, func(ticket journal.Ticket) journal.Effects {
			err := r.machine.Heartbeat(r.now, group.HeartbeatRequest{Group: "g", Identity: who, Generation: generation})
			return journal.Effects{Replies: []journal.Reply{{Ticket: ticket, Err: err}}, Deadline: r.deadline}
		}, func(_ any, err error) {
			if err != nil || !r.now.Before(r.leaseEnd) {
				r.rejoin(err)
				return
			}
			r.leaseEnd = sentAt.Add(simSession)
			r.after(2*simPause, r.work)
		})
	}
}

func (r *simReader) rejoin(err error) {
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.FencedInstanceID) {
		clear(r.owned)
		r.who.MemberID = ""
	}
	r.after(simPause, r.join)
}
