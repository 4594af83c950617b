package group_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

type heartbeat = consumer.HeartbeatRequest

func TestAPartitionMovesOnlyOnceItsOwnerHasGivenItUp(t *testing.T) {
	r := newConsumerRig(t)
	a, b := r.modern("a"), r.modern("b")
	a.gets(0, 1, 2, 3)
	b.gets()
	a.gets(0, 1)
	require.Nil(t, a.send(func(h *heartbeat) { h.Owned = nil }).ok().Assignment)
	r.restart()
	b.gets()
	r.listed(consumer.Type, group.Reconciling)
	a.gets(0, 1)
	b.gets(2, 3)
	r.listed(consumer.Type, group.Stable)
	_, err := r.machine.Describe("g")
	require.ErrorIs(t, err, kerr.GroupIDNotFound)

	written := len(r.log)
	a.gets(0, 1)
	require.Len(t, r.log, written, "a heartbeat that changes nothing writes nothing")
	b.send(atEpoch(consumer.LeaveEpoch)).ok()
	r.listed(consumer.Type, group.Assigning)
	a.gets(0, 1, 2, 3)
}

func TestBadHeartbeatsAreRefusedAndCreateNothing(t *testing.T) {
	r := newConsumerRig(t)
	for name, test := range map[string]struct {
		change func(*heartbeat)
		want   error
	}{
		"no member id":      {func(h *heartbeat) { h.MemberID = "" }, kerr.InvalidRequest},
		"a huge member id":  {func(h *heartbeat) { h.MemberID = strings.Repeat("m", 1<<15) }, kerr.InvalidRequest},
		"no group":          {func(h *heartbeat) { h.Group = " " }, kerr.InvalidRequest},
		"an empty instance": {func(h *heartbeat) { h.InstanceID = new("") }, kerr.InvalidRequest},
		"no timeout":        {func(h *heartbeat) { h.RebalanceTimeout = nil }, kerr.InvalidRequest},
		"no partitions":     {func(h *heartbeat) { h.Owned = nil }, kerr.InvalidRequest},
		"no subscription":   {func(h *heartbeat) { h.Topics = nil }, kerr.InvalidRequest},
		"a static leave":    {atEpoch(-2), kerr.InvalidRequest},
		"epoch -3":          {atEpoch(-3), kerr.InvalidRequest},
		"no such group":     {atEpoch(3), kerr.GroupIDNotFound},
		"an odd assignor":   {func(h *heartbeat) { h.Assignor = new("sticky") }, kerr.UnsupportedAssignor},
		"a look-ahead":      {func(h *heartbeat) { h.Regex = new("(?=a)") }, kerr.InvalidRegularExpression},
	} {
		r.modern("a").send(test.change).fails(test.want)
		require.Empty(t, r.machine.List(group.Filter{}), name)
	}
	r.settings.MaxSize = 1
	require.NotEmpty(t, r.modern("").send(func(h *heartbeat) { h.MayLackMemberID = true }).ok().MemberID)
	r.modern("b").send().fails(kerr.GroupMaxSizeReached)
	r.modern("b").send(atEpoch(2)).fails(kerr.UnknownMemberID)
}

func TestEpochsFenceHeartbeatsCommitsAndFetches(t *testing.T) {
	r := newConsumerRig(t)
	a, b := r.modern("a"), r.modern("b")
	r.pair(a, b)
	r.restart()
	now := a.request.Epoch
	require.Equal(t, now, a.send(atEpoch(now-1)).ok().Epoch, "it has only missed a reply")
	a.send(atEpoch(now-1), func(h *heartbeat) { h.Owned = b.request.Owned }).fails(kerr.FencedMemberEpoch)
	a.send(atEpoch(now + 1)).fails(kerr.FencedMemberEpoch)

	a.commit(now, 0).ok()
	a.commit(now-1, 0).ok()
	a.commit(now-1, 2).fails(kerr.StaleMemberEpoch)
	b.commit(now-1, 2).fails(kerr.StaleMemberEpoch)
	a.commit(now+1, 0).fails(kerr.StaleMemberEpoch)
	r.modern("c").commit(now, 0).fails(kerr.UnknownMemberID)
	r.commitFromOutside(r.at("orders", 1)).fails(kerr.UnknownMemberID)
	ask[[]error](r.rig, r.machine.Commit, group.CommitRequest{Group: "g", Identity: a.request.Identity, Generation: now, PredatesEpochs: true}).
		fails(kerr.UnsupportedVersion)

	inTransaction := group.CommitRequest{
		Group: "g", Identity: b.request.Identity, Generation: now - 1, Offsets: []group.Offset{r.at("orders", 9)}, Transaction: &group.Transaction{ProducerID: 1},
	}
	ask[[]error](r.rig, r.machine.Commit, inTransaction).fails(kerr.IllegalGeneration)
	inTransaction.Generation = now
	ask[[]error](r.rig, r.machine.Commit, inTransaction).ok()

	for reader, want := range map[*group.Reader]error{
		nil: nil, {MemberID: "a", Epoch: now}: nil, {MemberID: "a", Epoch: now - 1}: kerr.StaleMemberEpoch, {MemberID: "c"}: kerr.UnknownMemberID,
	} {
		require.ErrorIs(t, r.machine.AdmitFetch(group.FetchRequest{Group: "g", Reader: reader}), want)
	}
}

func TestAMemberThatIsSilentOrClingsToPartitionsIsRemoved(t *testing.T) {
	r := newConsumerRig(t)
	a, b := r.modern("a"), r.modern("b")
	a.gets(0, 1, 2, 3)
	for range rebalanceTimeout / time.Second {
		b.gets()
		a.send().ok()
		r.advance(time.Second)
	}
	a.send().fails(kerr.UnknownMemberID)
	b.gets(0, 1, 2, 3)
	r.advance(session - time.Millisecond)
	r.listed(consumer.Type, group.Stable)
	r.advance(time.Millisecond)
	r.listed(consumer.Type, group.Empty)
}

func TestAStaticMemberKeepsItsPartitionsWhileItRestarts(t *testing.T) {
	r := newConsumerRig(t)
	a, b, next := r.modern("a"), r.modern("b"), r.modern("next")
	a.request.InstanceID, next.request.InstanceID = new("a"), new("a")
	r.pair(a, b)
	next.send().fails(kerr.UnreleasedInstanceID)
	a.send(atEpoch(consumer.StaticLeaveEpoch)).ok()
	r.restart()
	b.gets(2, 3)
	next.gets(0, 1)
	require.Equal(t, a.request.Epoch, next.request.Epoch, "the group did not rebalance")
	a.send().fails(kerr.FencedInstanceID)

	require.Equal(t, []error{nil}, r.remove(group.Identity{InstanceID: new("a")}).ok())
	b.gets(0, 1, 2, 3)
}

func TestSubscriptionsFollowTopicsAsTheyComeGrowAndGo(t *testing.T) {
	r := newConsumerRig(t)
	a := r.modern("a")
	a.request.Topics, a.request.Regex = nil, new("re|re.*s|order")
	require.Equal(t, map[string][]int32{"refunds": {0, 1}}, a.beat())
	r.topics["returns"], r.sizes["returns"], r.sizes["refunds"] = [16]byte{3}, 1, 3
	require.Equal(t, map[string][]int32{"refunds": {0, 1, 2}, "returns": {0}}, a.beat())

	delete(r.topics, "refunds")
	r.topics["returns"] = [16]byte{4}
	r.restart()
	require.Empty(t, a.beat())
	require.Equal(t, map[string][]int32{"returns": {0}}, a.beat())

	before := a.request.Epoch
	r.sizes["orders"]++
	a.beat()
	require.Equal(t, before, a.request.Epoch, "other topics do not disturb the group")
}

func TestAssignmentsKeepTheirDistanceAndFollowTheMembersChoice(t *testing.T) {
	r := newConsumerRig(t)
	r.settings.AssignmentInterval = time.Second
	a, b := r.modern("a"), r.modern("b")
	b.gets(0, 1, 2, 3)
	a.request.Assignor = new("range")
	a.gets()
	b.gets(0, 1, 2, 3)
	r.advance(time.Second)
	b.gets(2, 3)
	require.Equal(t, "range", r.consumers().Assignor)
}

func TestNothingIsPromisedBeforeItIsStored(t *testing.T) {
	r := newConsumerRig(t)
	a, b := r.modern("a"), r.modern("b")
	r.pair(a, b)
	r.holdWrites = true
	left, gained := b.send(atEpoch(consumer.LeaveEpoch)), a.send()
	gained.waits()
	require.Len(t, r.held, 1)
	r.finish(journal.NotStored)
	left.fails(kerr.CoordinatorNotAvailable)
	gained.fails(kerr.CoordinatorNotAvailable)
	a.gets(0, 1)
	b.gets(2, 3)
}

func TestAChangeThatSpansBatchesMayBeCutAnywhere(t *testing.T) {
	for stored := range 3 {
		r := newConsumerRig(t)
		old := r.classicOwner(assigning(0, 1, 2, 3))
		a := r.modern("a")
		for i := range 40_000 {
			a.request.Topics = append(a.request.Topics, fmt.Sprintf("%030d", i))
		}
		r.holdWrites = true
		joined := a.send()
		for range stored {
			r.finish(journal.Stored)
		}
		if len(r.held) > 0 {
			r.finish(journal.NotStored)
			joined.fails(kerr.CoordinatorNotAvailable)
			require.NoError(t, old.heartbeat())
		}
		r.holdWrites = false
		r.modern("b").gets()
		r.restart()
		require.Equal(t, []int32{0, 1, 2, 3}, r.consumers().Members[len(r.consumers().Members)-1].Assignment[0].Partitions)
	}
}

func TestAConsumerGroupsOffsetsAreKeptWhileItReadsThem(t *testing.T) {
	r := newConsumerRig(t)
	r.settings.SessionTimeout = 10 * retention
	r.commitFromOutside(r.at("orders", 1), r.at("refunds", 2)).ok()
	a := r.modern("a")
	a.request.Topics, a.request.Regex = nil, new("ord.*")
	a.gets(0, 1, 2, 3)
	r.restart()
	r.deleteGroup().fails(kerr.NonEmptyGroup)
	require.Equal(t, []error{kerr.GroupSubscribedToTopic}, r.deleteOffsets("orders").ok())
	r.advance(retention + checkInterval)
	require.Equal(t, []int64{1, -1}, []int64{r.committed("orders"), r.committed("refunds")})

	a.send(atEpoch(consumer.LeaveEpoch)).ok()
	r.advance(retention - checkInterval)
	r.restart()
	r.advance(checkInterval / 2)
	require.EqualValues(t, 1, r.committed("orders"))
	r.advance(2 * checkInterval)
	require.Empty(t, r.machine.List(group.Filter{}))
	require.Zero(t, r.liveKeys())
}

func TestALiveGroupMovesToTheConsumerProtocolAndBack(t *testing.T) {
	r := newConsumerRig(t)
	old, a := r.classicOwner(assigning(0, 1, 2, 3)), r.modern("a")
	a.gets()
	old.commit(r.at("orders", 1)).ok()
	require.ErrorIs(t, old.heartbeat(), kerr.RebalanceInProgress)
	require.Equal(t, []int32{0, 1}, old.rejoinOwning(0, 1, 2, 3))
	r.restart()
	a.gets()
	require.Equal(t, []int32{0, 1}, old.rejoinOwning(0, 1))
	a.gets(2, 3)
	require.NoError(t, old.heartbeat())
	r.listed(consumer.Type, group.Stable)
	r.client("odd").supporting("roundrobin").join().fails(kerr.InconsistentGroupProtocol)

	a.send(atEpoch(consumer.LeaveEpoch)).ok()
	r.restart()
	r.listed(group.ClassicType, group.PreparingRebalance)
	require.ErrorIs(t, old.heartbeat(), kerr.RebalanceInProgress)
	require.Len(t, old.joined(old.join()).Members, 1)
	require.Equal(t, 2, r.liveKeys(), "the classic group and its offset")
}

func TestAGroupThatCannotMoveIsLeftAlone(t *testing.T) {
	for name, arrange := range map[string]func(*consumerRig) []byte{
		"policy":    func(r *consumerRig) []byte { r.settings.Upgrade = false; return assigning(0) },
		"garbage":   func(*consumerRig) []byte { return []byte("x") },
		"user data": func(*consumerRig) []byte { return (&kmsg.ConsumerMemberAssignment{UserData: []byte{1}}).AppendTo(nil) },
	} {
		r := newConsumerRig(t)
		old := r.classicOwner(arrange(r))
		r.modern("a").send().fails(kerr.GroupIDNotFound)
		require.NoError(t, old.heartbeat(), name)
	}
}

func TestAnEmptyGroupChangesTypeWhateverThePolicy(t *testing.T) {
	r := newConsumerRig(t)
	r.settings.Upgrade, r.settings.Downgrade = false, false
	r.classicOwner(assigning(0)).leave().ok()
	a := r.modern("a")
	a.gets(0, 1, 2, 3)
	r.client("old").join().fails(kerr.InconsistentGroupProtocol)
	a.send(atEpoch(consumer.LeaveEpoch)).ok()
	r.form(r.client("old"))
	r.listed(group.ClassicType, group.Stable)
}

func TestADamagedOrNewerConsumerRecordStopsTheLoad(t *testing.T) {
	r := newConsumerRig(t)
	r.classicOwner(assigning(0, 1))
	from, a := len(r.log), r.modern("a")
	a.request.Regex = new("ref.*")
	a.beat()
	for _, record := range r.log[from : len(r.log)-1] {
		for length := range len(record.Value) {
			require.Error(t, group.New(r.config, allKinds).Apply(journal.Record{Key: record.Key, Value: record.Value[:length]}))
		}
		require.ErrorContains(t, group.New(r.config, allKinds).Apply(journal.Record{Key: record.Key, Value: []byte{0, 1}}), "version 1")
	}
}
