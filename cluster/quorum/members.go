package quorum

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

type newVoter struct {
	ID      NodeID
	Address string
}

// AddVoter makes a voter of a controller that has caught up as an observer and answers at address.
func (q *Quorum) AddVoter(ctx context.Context, id NodeID, address string) error {
	return q.callLeader(ctx, callAddVoter, newVoter{id, address}, new(nothing))
}

// RemoveVoter makes an observer of a voter. If that is the leader, it hands over first.
func (q *Quorum) RemoveVoter(ctx context.Context, id NodeID) error {
	return q.callLeader(ctx, callRemoveVoter, id, new(nothing))
}

// Forget drops an observer, if there is one with that id. One that is still running joins again.
func (q *Quorum) Forget(ctx context.Context, id NodeID) error {
	return q.callLeader(ctx, callForget, id, new(nothing))
}

func (q *Quorum) addObserver(ctx context.Context, id NodeID) error {
	return q.changeMembers(ctx, func() error {
		if _, member := q.member(id); member {
			return nil
		}
		return q.raft.AddNonvoter(serverID(id), serverAddress(id, ""), 0, maxAnswerTime).Error()
	})
}

func (q *Quorum) addVoter(ctx context.Context, v newVoter) error {
	return q.changeMembers(ctx, func() error {
		if err := q.checkNewVoter(ctx, v); err != nil {
			return err
		}
		// Raft has a data race when a member's address changes, so the observer leaves first. Should
		// the second step fail, it joins again by itself.
		if err := q.raft.RemoveServer(serverID(v.ID), 0, maxAnswerTime).Error(); err != nil {
			return err
		}
		return q.raft.AddVoter(serverID(v.ID), serverAddress(v.ID, v.Address), 0, maxAnswerTime).Error()
	})
}

// checkNewVoter refuses a voter that could not vote, because it would count against every majority.
func (q *Quorum) checkNewVoter(ctx context.Context, v newVoter) error {
	if _, votes := q.voters()[v.ID]; votes {
		return refusal.New(kerr.DuplicateVoter, "node %d is already a voter", v.ID)
	}
	if _, _, err := net.SplitHostPort(v.Address); err != nil {
		return refusal.New(kerr.InvalidRequest, "the address %q of node %d is not host:port", v.Address, v.ID)
	}
	var candidate standing
	if _, member := q.member(v.ID); !member || q.call(ctx, v.ID, callStanding, nothing{}, &candidate) != nil {
		return refusal.New(kerr.RequestTimedOut, "node %d is not in touch with the quorum: start it first", v.ID)
	}
	if !candidate.Controller {
		return refusal.New(kerr.InvalidRequest, "node %d cannot vote: its process.roles does not include controller", v.ID)
	}
	if !candidate.Complete {
		return refusal.New(kerr.RequestTimedOut, "node %d has not caught up with the metadata log yet", v.ID)
	}
	found, err := q.mesh.Identify(ctx, q.config.dialAddress(v.ID, v.Address))
	if err != nil {
		return refusal.New(kerr.RequestTimedOut, "node %d cannot be reached at %s: %v", v.ID, v.Address, err)
	}
	if found != v.ID {
		return refusal.New(kerr.InvalidRequest, "the controller at %s is node %d, not node %d", v.Address, found, v.ID)
	}
	return nil
}

func (q *Quorum) removeVoter(ctx context.Context, id NodeID) error {
	return q.changeMembers(ctx, func() error {
		voters := q.voters()
		if _, votes := voters[id]; !votes {
			return refusal.New(kerr.VoterNotFound, "node %d is not a voter", id)
		}
		if len(voters) == 1 {
			return refusal.New(kerr.InvalidRequest, "node %d is the only voter", id)
		}
		if id == q.config.Node {
			if err := q.handOver(); err != nil {
				return err
			}
			return raft.ErrNotLeader // The caller asks the new leader.
		}
		if !q.awaitMajorityWithout(id) {
			return refusal.New(kerr.InvalidRequest, "without node %d, too few voters are in touch to make a majority", id)
		}
		if !q.canElectWithout(ctx, id) {
			return refusal.New(kerr.RequestTimedOut,
				"without node %d, too few voters have caught up with the metadata log to elect a leader", id)
		}
		return q.raft.DemoteVoter(serverID(id), 0, maxAnswerTime).Error()
	})
}

// awaitMajorityWithout reports whether the voters in touch would be a majority if one other than
// this leader left. It waits a little, because a new leader has not heard from them all yet.
func (q *Quorum) awaitMajorityWithout(leaving NodeID) bool {
	for began := time.Now(); ; {
		staying := slices.DeleteFunc(q.successors(), func(id NodeID) bool { return id == leaving })
		if 1+len(staying) >= majority(len(q.voters())-1) {
			return true
		}
		if time.Since(began) > q.config.ElectionTimeout || !q.pause(nil, retryDelay) {
			return false
		}
	}
}

// canElectWithout reports whether a majority could vote if one other than this leader left. A voter that
// is catching up on an empty disk is in touch, but cannot. If the rest needed it, this leader would be the last.
func (q *Quorum) canElectWithout(ctx context.Context, leaving NodeID) bool {
	able := 1
	for _, id := range q.successors() {
		if id != leaving && q.answersAbleToVote(ctx, id) {
			able++
		}
	}
	return able >= majority(len(q.voters())-1)
}

func (q *Quorum) answersAbleToVote(ctx context.Context, id NodeID) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*q.config.ElectionTimeout)
	defer cancel()
	var voter standing
	err := q.call(ctx, id, callStanding, nothing{}, &voter)
	return err == nil && voter.Controller && voter.Complete
}

func (q *Quorum) forget(ctx context.Context, id NodeID) error {
	return q.changeMembers(ctx, func() error {
		switch server, member := q.member(id); {
		case !member:
			return nil
		case server.Suffrage == raft.Voter:
			return refusal.New(kerr.InvalidRequest, "node %d is a voter: remove it from the voters first", id)
		}
		return q.raft.RemoveServer(serverID(id), 0, maxAnswerTime).Error()
	})
}

// changeMembers runs one check-and-change at a time. The change goes on if ctx ends.
func (q *Quorum) changeMembers(ctx context.Context, change func() error) error {
	select {
	case q.reconfigure <- struct{}{}:
	case <-ctx.Done():
		return timedOut("another change to the quorum is still under way", ctx.Err())
	}
	outcome := make(chan error, 1)
	go func() {
		defer func() { <-q.reconfigure }()
		outcome <- change()
	}()
	select {
	case <-ctx.Done():
		return timedOut("the change to the quorum has not been committed yet", ctx.Err())
	case err := <-outcome:
		if _, refused := errors.AsType[*refusal.Error](err); refused || err == nil {
			return err
		}
		if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipTransferInProgress) {
			return q.notLeader()
		}
		return refusal.New(kerr.RequestTimedOut, "the change to the quorum may not have been made: %v", err)
	}
}

// servers returns the latest configuration in this node's log. The caller must not change it.
func (q *Quorum) servers() []raft.Server { return q.raft.GetConfiguration().Configuration().Servers }

func (q *Quorum) member(id NodeID) (raft.Server, bool) {
	for _, server := range q.servers() {
		if nodeID(server.ID) == id {
			return server, true
		}
	}
	return raft.Server{}, false
}

// voters returns each voter's recorded address.
func (q *Quorum) voters() map[NodeID]string {
	voters := map[NodeID]string{}
	for _, server := range q.servers() {
		if server.Suffrage == raft.Voter {
			voters[nodeID(server.ID)] = hostPort(server.Address)
		}
	}
	return voters
}

func serverID(id NodeID) raft.ServerID { return raft.ServerID(strconv.Itoa(int(id))) }

func nodeID(id raft.ServerID) NodeID {
	number, _ := strconv.ParseInt(string(id), 10, 32) // Only serverID makes them.
	return NodeID(number)
}

// serverAddress is "id@host:port". Raft wants a unique address for every member, and observers have
// no host:port.
func serverAddress(id NodeID, hostPort string) raft.ServerAddress {
	return raft.ServerAddress(string(serverID(id)) + "@" + hostPort)
}

func hostPort(address raft.ServerAddress) string {
	_, after, _ := strings.Cut(string(address), "@")
	return after
}
