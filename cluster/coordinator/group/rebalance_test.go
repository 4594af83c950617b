package group_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

func TestOnlyTheLeaderSeesTheMembersAndNobodyIsAssignedBeforeItIsDurable(t *testing.T) {
	r := newRig(t)
	a, b := r.client("a"), r.client("b")
	joinA, joinB := a.join(), b.join()
	r.advance(2 * initialDelay)
	leader, follower := a.joined(joinA), b.joined(joinB)
	require.Equal(t, a.request.MemberID, follower.LeaderID)
	require.EqualValues(t, 1, follower.Generation)
	require.Empty(t, follower.Members)
	require.Equal(t, []group.JoinedMember{
		{Identity: a.request.Identity, Metadata: subscription("orders")},
		{Identity: b.request.Identity, Metadata: subscription("orders")},
	}, leader.Members)

	r.holdWrites = true
	syncB, syncA := b.sync(), a.sync(a, b)
	syncA.waits()
	syncB.waits()
	require.Empty(t, r.describe().Members[0].Assignment)
	r.storeAll()
	require.Equal(t, group.SyncResult{ProtocolType: "consumer", Protocol: "range", Assignment: b.share()}, syncB.ok())
	require.Equal(t, a.share(), syncA.ok().Assignment)
	r.expect(group.Stable, 2)
}

func TestTheInitialDelayGrowsWithEachArrivalUpToTheRebalanceTimeout(t *testing.T) {
	r := newRig(t)
	first := r.client("first").join()
	for range rebalanceTimeout/time.Second - 1 {
		r.advance(time.Second)
		r.client("next").join()
		first.waits()
	}
	r.advance(time.Second)
	require.Len(t, first.ok().Members, 30)
}

func TestWithoutAnInitialDelayTheFirstMemberJoinsAtOnce(t *testing.T) {
	r := newRig(t, func(c *group.Config) { c.InitialRebalanceDelay = 0 })
	require.EqualValues(t, 1, r.client("a").join().ok().Generation)
}

func TestANewMemberRebalancesAStableGroup(t *testing.T) {
	r := newRig(t)
	a, b := r.client("a"), r.client("b")
	r.form(a)
	joinB := b.join()
	require.ErrorIs(t, a.heartbeat(), kerr.RebalanceInProgress)
	a.sync().fails(kerr.RebalanceInProgress)
	a.commit(r.at("orders", 5)).ok() // What it has read, before it gives its partitions up.

	stale := *a
	a.joined(a.join())
	require.EqualValues(t, 2, b.joined(joinB).Generation)
	require.NoError(t, b.heartbeat())
	a.commit(r.at("orders", 6)).fails(kerr.RebalanceInProgress)
	require.ErrorIs(t, stale.heartbeat(), kerr.IllegalGeneration)
	stale.sync().fails(kerr.IllegalGeneration)
	stale.commit(r.at("orders", 6)).fails(kerr.IllegalGeneration)
}

func TestRejoiningRebalancesOnlyForTheLeaderOrNewMetadata(t *testing.T) {
	for name, rejoin := range map[string]func(leader, follower *client){
		"leader": func(leader, _ *client) { leader.join().waits() },
		"cooperative follower": func(_, follower *client) {
			follower.request.Protocols = []group.Protocol{{Name: "range", Metadata: []byte("owns less")}}
			follower.join().waits()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			a, b := r.client("a"), r.client("b")
			r.form(a, b)
			require.EqualValues(t, 1, b.join().ok().Generation)
			r.expect(group.Stable, 2)
			rejoin(a, b)
			r.expect(group.PreparingRebalance, 2)
		})
	}
}

func TestARepeatedRequestSendsTheFirstAwayAndCannotChangeTheAssignment(t *testing.T) {
	r := newRig(t)
	a := r.client("a")
	a.takeID()
	first, second := a.join(), a.join()
	first.fails(kerr.RebalanceInProgress)
	r.advance(initialDelay)
	require.Equal(t, a.joined(second), a.join().ok())

	r.holdWrites = true
	firstSync, secondSync := a.sync(a), a.sync()
	firstSync.fails(kerr.RebalanceInProgress)
	require.Len(t, r.held, 1)
	r.storeAll()
	require.Equal(t, a.share(), secondSync.ok().Assignment)
}

func TestAPendingIDHoldsARebalanceUntilItExpires(t *testing.T) {
	r := newRig(t)
	a, ghost := r.client("a"), r.client("ghost")
	r.form(a)
	ghost.takeID()
	require.True(t, strings.HasPrefix(ghost.request.MemberID, "ghost-"))
	r.expect(group.Stable, 1)

	join := a.join()
	r.advance(session - time.Millisecond)
	join.waits()
	r.advance(time.Millisecond)
	require.Len(t, join.ok().Members, 1)
	ghost.join().fails(kerr.UnknownMemberID)
}

func TestARebalanceFinishesAtOnceWhenTheLastMemberItWaitsForLeaves(t *testing.T) {
	r := newRig(t)
	a, b, pending := r.client("a"), r.client("b"), r.client("pending")
	r.form(a, b)
	pending.takeID()
	join := a.join()
	require.Equal(t, []error{nil}, b.leave().ok())
	join.waits()
	require.Equal(t, []error{nil}, pending.leave().ok())
	require.Len(t, join.ok().Members, 1)
}

func TestASilentMemberIsEvictedAndAWaitingOneIsNot(t *testing.T) {
	r := newRig(t)
	a, b := r.client("a"), r.client("b")
	b.request.SessionTimeout = 2 * session
	r.form(a, b)
	r.pass(5*session, a, b)
	r.expect(group.Stable, 2)

	join := a.join()
	r.advance(2*session - time.Millisecond)
	r.expect(group.PreparingRebalance, 2)
	r.advance(time.Millisecond)
	require.Len(t, join.ok().Members, 1)
	require.ErrorIs(t, b.heartbeat(), kerr.UnknownMemberID)
}

func TestAMemberThatHeartbeatsButDoesNotRejoinIsDroppedAtTheRebalanceTimeout(t *testing.T) {
	r := newRig(t)
	a, b := r.client("a"), r.client("b")
	r.form(a)
	join := b.join()
	r.pass(rebalanceTimeout-time.Second, a)
	join.waits()
	r.pass(time.Second, a)
	result := join.ok()
	require.Equal(t, result.MemberID, result.LeaderID)
	require.ErrorIs(t, a.heartbeat(), kerr.UnknownMemberID)
}

func TestALeaderThatNeverAssignsIsDroppedAtTheRebalanceTimeout(t *testing.T) {
	r := newRig(t)
	a, b := r.client("a"), r.client("b")
	r.gather(a, b)
	sync := b.sync()
	r.pass(rebalanceTimeout, a)
	sync.fails(kerr.RebalanceInProgress)
	r.expect(group.PreparingRebalance, 1)
}

func TestARefusedAssignmentIsNotHandedOut(t *testing.T) {
	r := newRig(t)
	a, b := r.client("a"), r.client("b")
	r.gather(a, b)
	r.holdWrites = true
	syncB, syncA := b.sync(), a.sync(a, b)
	r.finish(journal.NotStored)
	syncA.fails(kerr.CoordinatorNotAvailable)
	syncB.fails(kerr.CoordinatorNotAvailable)
	r.expect(group.PreparingRebalance, 2)
}

func TestTheProtocolIsElectedAmongThoseThatAllSupport(t *testing.T) {
	r := newRig(t)
	r.form(
		r.client("a").supporting("own", "range", "sticky"),
		r.client("b").supporting("sticky", "sticky", "range"),
		r.client("c").supporting("other", "sticky", "range"),
	)
	require.Equal(t, "sticky", r.describe().Protocol)
	r.client("d").supporting("own", "other").join().fails(kerr.InconsistentGroupProtocol)
	worker := r.client("worker")
	worker.request.ProtocolType = "connect"
	worker.join().fails(kerr.InconsistentGroupProtocol)
	r.expect(group.Stable, 3)
}

func TestBadJoinsAreRefused(t *testing.T) {
	long := strings.Repeat("x", 1<<15)
	for name, test := range map[string]struct {
		spoil func(*group.JoinRequest)
		want  error
	}{
		"no group":          {func(r *group.JoinRequest) { r.Group = "" }, kerr.InvalidGroupID},
		"unstorable group":  {func(r *group.JoinRequest) { r.Group = long }, kerr.InvalidGroupID},
		"unstorable static": {func(r *group.JoinRequest) { r.InstanceID = &long }, kerr.InvalidRequest},
		"short session":     {func(r *group.JoinRequest) { r.SessionTimeout = time.Millisecond }, kerr.InvalidSessionTimeout},
		"long session":      {func(r *group.JoinRequest) { r.SessionTimeout = 101 * time.Hour }, kerr.InvalidSessionTimeout},
		"no protocols":      {func(r *group.JoinRequest) { r.Protocols = nil }, kerr.InconsistentGroupProtocol},
		"no protocol type":  {func(r *group.JoinRequest) { r.ProtocolType = "" }, kerr.InconsistentGroupProtocol},
		"invented id":       {func(r *group.JoinRequest) { r.MemberID = "me" }, kerr.UnknownMemberID},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRig(t).client("a")
			test.spoil(&c.request)
			c.join().fails(test.want)
			require.Empty(t, c.machine.List(group.Filter{}))
		})
	}
}

func TestTheLongestClientIDStillGivesAStorableMemberID(t *testing.T) {
	r := newRig(t)
	a := r.client(strings.Repeat("x", 1<<15-1))
	r.form(a)
	r.restart()
	require.NoError(t, a.heartbeat())
}

func TestAGroupIsHeldToItsMaximumSizeAlsoWhenTheLimitIsLowered(t *testing.T) {
	r := newRig(t, func(c *group.Config) { c.MaxGroupSize = 2 })
	a, b := r.client("a"), r.client("b")
	r.form(a, b)
	r.client("c").join().fails(kerr.GroupMaxSizeReached)
	r.expect(group.Stable, 2)

	r.config.MaxGroupSize = 1
	r.restart()
	require.ErrorIs(t, b.heartbeat(), kerr.RebalanceInProgress)
	join := b.join()
	a.join().fails(kerr.GroupMaxSizeReached)
	require.Len(t, join.ok().Members, 1)
}

func TestAStableGroupSurvivesARestartWithoutARebalance(t *testing.T) {
	r := newRig(t)
	a, b := r.client("a"), r.static("b")
	r.form(a, b)
	before := r.describe()
	r.now = r.now.Add(time.Hour)
	r.restart()
	r.pass(3*session, a, b)
	require.Equal(t, before, r.describe())
	require.Equal(t, b.share(), b.sync().ok().Assignment)

	r.restart()
	r.advance(session)
	r.expect(group.Empty, 0)
}

func TestTheLastLeaveIsAnsweredOnceDurableAndARefusedOneIsWrittenLater(t *testing.T) {
	r := newRig(t)
	a := r.client("a")
	r.form(a)
	a.commit(r.at("orders", 1)).ok()
	r.holdWrites = true
	leave := a.leave()
	leave.waits()
	r.finish(journal.NotStored)
	leave.fails(kerr.CoordinatorNotAvailable)

	r.holdWrites = false
	r.advance(checkInterval)
	r.restart()
	r.expect(group.Empty, 0)
}

func TestAStaticMemberRestartsWithoutARebalanceAndFencesItsPredecessor(t *testing.T) {
	r := newRig(t)
	a, old := r.client("a"), r.static("s")
	r.form(a, old)

	successor := r.static("s")
	successor.request.RequireMemberID = true
	successor.request.SessionTimeout = 3 * session
	r.holdWrites = true
	join := successor.join()
	join.waits()
	r.storeAll()
	require.EqualValues(t, 1, successor.joined(join).Generation)
	require.Equal(t, old.share(), successor.sync().ok().Assignment)

	for range 2 {
		require.ErrorIs(t, old.heartbeat(), kerr.FencedInstanceID)
		old.join().fails(kerr.FencedInstanceID)
		old.sync().fails(kerr.FencedInstanceID)
		old.commit(r.at("orders", 1)).fails(kerr.FencedInstanceID)
		require.Equal(t, []error{kerr.FencedInstanceID}, old.leave().ok())
		r.pass(2*session, a) // Longer than the predecessor's session.
		r.expect(group.Stable, 2)
		r.restart()
	}
}

func TestARestartedStaticLeaderIsKeptFromAssigningAgain(t *testing.T) {
	r := newRig(t)
	r.form(r.static("s"), r.client("b"))

	current := r.static("s").join().ok()
	require.True(t, current.SkipAssignment)
	require.Equal(t, current.MemberID, current.LeaderID)
	require.Len(t, current.Members, 2)

	older := r.static("s")
	older.request.CanSkipAssignment = false
	result := older.join().ok()
	require.Equal(t, current.MemberID, result.LeaderID)
	require.False(t, result.SkipAssignment)
	require.Empty(t, result.Members)
}

func TestAStaticRestartRebalancesIfTheProtocolChangesOrTheAssignmentIsPending(t *testing.T) {
	r := newRig(t)
	a := r.static("a").supporting("range", "sticky")
	r.form(a)
	require.EqualValues(t, 2, r.static("a").supporting("sticky", "range").join().ok().Generation)
	require.EqualValues(t, 3, r.static("a").supporting("sticky", "range").join().ok().Generation)
}

func TestAnAbsentStaticMemberKeepsItsPlaceUntilItsSessionEndsOrItIsRemoved(t *testing.T) {
	r := newRig(t)
	absent, b := r.static("s"), r.client("b")
	absent.request.SessionTimeout = time.Hour
	r.form(absent)
	join := b.join()
	r.advance(rebalanceTimeout)
	result := b.joined(join)
	require.Equal(t, result.MemberID, result.LeaderID)
	require.Len(t, result.Members, 2)

	require.Equal(t, []error{nil, kerr.UnknownMemberID},
		r.remove(group.Identity{InstanceID: new("s")}, group.Identity{InstanceID: new("nobody")}).ok())
	r.expect(group.PreparingRebalance, 1)
}

func TestAGroupOfAbsentStaticMembersWaitsForOneOfThem(t *testing.T) {
	r := newRig(t)
	absent, b := r.static("s"), r.client("b")
	absent.request.SessionTimeout = time.Hour
	r.form(absent, b)
	b.leave().ok()
	r.advance(10 * rebalanceTimeout)
	r.expect(group.PreparingRebalance, 1)
	require.EqualValues(t, 2, r.static("s").join().ok().Generation)
}

func TestListFiltersByStateAndType(t *testing.T) {
	r := newRig(t)
	r.form(r.client("a"))
	ask[[]error](r, r.machine.Commit, group.CommitRequest{Group: "plain", Generation: -1, Offsets: []group.Offset{r.at("orders", 1)}}).ok()
	stable := group.Listing{Group: "g", State: group.Stable, Type: "classic", ProtocolType: "consumer"}
	empty := group.Listing{Group: "plain", State: group.Empty, Type: "classic"}

	require.Equal(t, []group.Listing{stable, empty}, r.machine.List(group.Filter{}))
	require.Equal(t, []group.Listing{stable}, r.machine.List(group.Filter{States: []string{"sTABLE", "bogus"}}))
	require.Equal(t, []group.Listing{empty}, r.machine.List(group.Filter{States: []string{"Empty"}, Types: []string{"Classic"}}))
	require.Empty(t, r.machine.List(group.Filter{Types: []string{"consumer"}}))
}
