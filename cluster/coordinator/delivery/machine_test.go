package delivery_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	. "github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

func TestAMemberGetsWholeBatchesUnlessItIsStrict(t *testing.T) {
	r, offer := newRig(t), batchesAt(15, 0, 10, 20, 30, 40)
	require.Equal(t, []Span{locked(0, 20, 1)}, r.acquire("a", offer))
	offer.Strict = true
	require.Equal(t, []Span{locked(20, 35, 1)}, r.acquire("b", offer))
}

func TestNothingNewIsHandedOutFarPastTheOldestUnfinishedRecord(t *testing.T) {
	r, offer := newRig(t), batchesAt(500, 0, 60, 120, 180)
	require.Equal(t, []Span{locked(0, 120, 1)}, r.acquire("a", offer))
	require.NoError(t, r.judge("a", 1, 120, Accept))
	require.Empty(t, r.acquire("b", offer))
	require.NoError(t, r.judge("a", 0, 1, Reject))
	require.Equal(t, []Span{locked(120, 180, 1)}, r.acquire("b", offer))
}

func TestOffsetsWithNothingToDeliverAreFinishedUnseen(t *testing.T) {
	r := newRig(t)
	sparse := Offer{Range: between(0, 1_000_010), Batches: []Range{between(1_000_000, 1_000_005)}, MaxRecords: 10}
	require.Equal(t, []Span{locked(1_000_000, 1_000_005, 1)}, r.acquire("a", sparse))
	require.NoError(t, r.judge("a", 1_000_000, 1_000_005, Release))
	sparse.Batches = nil // Compaction has taken the released records.
	require.Empty(t, r.acquire("a", sparse))
	require.EqualValues(t, 1_000_010, r.must(Request{}).Start)
}

func TestALockOutlivesItsCoordinatorUntilItRunsOut(t *testing.T) {
	r, offer := newRig(t), batchesAt(10, 0, 2)
	r.acquire("a", offer)
	r.now = r.now.Add(20 * time.Second)
	require.NoError(t, r.judge("a", 1, 2, Renew))
	r.load()
	require.Empty(t, r.acquire("b", offer))
	r.now = r.now.Add(10 * time.Second)
	require.Equal(t, []Span{locked(0, 1, 2)}, r.acquire("b", offer))
	require.ErrorIs(t, r.judge("a", 0, 2, Accept), kerr.InvalidRecordState)
	require.NoError(t, r.judge("a", 1, 2, Release), "the refused request has changed nothing")
}

func TestARecordThatKeepsFailingIsGivenUpAlone(t *testing.T) {
	r, offer := newRig(t), batchesAt(100, 0, 8)
	for _, want := range []Span{locked(0, 8, 1), locked(0, 8, 2), locked(0, 8, 3), locked(0, 4, 4), locked(0, 1, 5)} {
		require.Equal(t, []Span{want}, r.acquire("a", offer))
		r.must(Request{Action: Abandon, Holder: Holder{Member: "a"}})
	}
	require.Equal(t, []Span{locked(1, 2, 5)}, r.acquire("a", offer))
}

func TestAMemberThatComesThroughAnotherBrokerLosesItsLocks(t *testing.T) {
	r := newRig(t)
	r.acquire("a", batchesAt(10, 0, 5))
	require.EqualValues(t, 5, r.must(Request{Action: Arrive, Holder: Holder{Member: "a"}}).Next)
	require.EqualValues(t, 0, r.must(Request{Action: Arrive, Holder: Holder{Member: "a", Via: 2}}).Next)
}

func TestTheEndOfASessionReleasesNothingThatALaterOneHasTakenOrRenewed(t *testing.T) {
	r, offer := newRig(t), batchesAt(2, 0, 2, 4, 6)
	first, second := Holder{Member: "a", Via: 7, Session: 1}, Holder{Member: "a", Via: 7, Session: 2}
	r.must(Request{Action: Acquire, Holder: first, Offer: &offer})
	r.must(Request{Action: Arrive, Holder: second})
	require.Equal(t, []Span{locked(2, 4, 1)}, r.must(Request{Action: Acquire, Holder: second, Offer: &offer}).Spans)
	r.must(Request{Action: Acknowledge, Holder: second, Acks: []Ack{{Range: between(1, 2), Verdict: Renew}}})
	r.must(Request{Action: Acknowledge, Holder: first, Acks: []Ack{{Range: between(1, 4), Verdict: Renew}}})
	r.load()

	r.must(Request{Action: Arrive, Holder: first})
	r.must(Request{Action: Abandon, Holder: first})
	require.Equal(t, []Span{locked(0, 1, 2), locked(4, 6, 1)}, r.acquire("b", batchesAt(10, 0, 2, 4, 6)))

	third := Holder{Member: "a", Via: 7, Session: 3}
	r.must(Request{Action: Abandon, Holder: third})
	require.Equal(t, []Span{locked(1, 4, 2)}, r.acquire("b", batchesAt(10, 0, 2, 4, 6)), "a session inherits the locks of those that it replaced")
}

func TestAGroupThatComesSoonAfterALossMayHaveBegunBefore(t *testing.T) {
	r := newRig(t)
	afresh := func() Result {
		r.must(Request{Action: Delete})
		return r.must(Request{Action: Initialize})
	}
	require.False(t, afresh().Forgotten)

	r.forgottenUntil = r.now.Add(time.Hour)
	require.True(t, afresh().Forgotten)
	r.now = r.now.Add(2 * time.Hour)
	r.load()
	require.True(t, r.must(Request{}).Forgotten, "however late its first fetch is")
	require.False(t, r.must(Request{Action: Acquire, Offer: &Offer{Begin: true}}).Forgotten)
	require.False(t, afresh().Forgotten)
}

func TestAGroupWhoseIDCouldNotBeReadBackIsNotStored(t *testing.T) {
	r := newRig(t)
	long := Key{Group: strings.Repeat("g", math.MaxInt16+1), Topic: key.Topic}
	effects := r.machine.Do(r.now, 1, Request{Key: long, Action: Initialize})
	require.Empty(t, effects.Writes)
	require.ErrorIs(t, effects.Replies[0].Err, kerr.InvalidGroupID)
}

func TestOffsetsThatALogHasLostAreDeliveredAgainAsNewRecords(t *testing.T) {
	r, offer := newRig(t), batchesAt(100, 0, 10)
	r.acquire("a", offer)
	require.NoError(t, r.judge("a", 0, 10, Accept))
	later := batchesAt(100, 4, 12)
	later.LeaderEpoch, later.Checked, later.CheckedEnd = 1, 0, 4
	require.Equal(t, []Span{locked(4, 12, 1)}, r.acquire("a", later))
	_, err := r.do(Request{Action: Acquire, Offer: &offer})
	require.ErrorIs(t, err, kerr.FencedLeaderEpoch)
}

func TestAWriteThatIsRefusedIsUndone(t *testing.T) {
	r, offer := newRig(t), batchesAt(5, 0, 5, 10)
	var failures []error
	for range 2 {
		r.send(Request{Action: Acquire, Offer: &offer}, func(_ Result, err error) { failures = append(failures, err) })
	}
	r.settle(journal.NotStored, false)
	require.Len(t, failures, 2)
	require.ErrorIs(t, failures[1], kerr.CoordinatorNotAvailable)
	require.Equal(t, []Span{locked(0, 5, 1)}, r.acquire("a", offer))
}

func TestTheStateOfADeletedTopicGoes(t *testing.T) {
	r := newRig(t)
	r.exists = false
	r.load()
	_, err := r.do(Request{})
	require.ErrorIs(t, err, ErrUninitialized)
	require.Nil(t, r.log[0].Value)
}

func TestADamagedRecordIsRefused(t *testing.T) {
	r := newRig(t)
	r.acquire("a", batchesAt(5, 0, 5))
	whole := r.log[0]
	for length := range len(whole.Value) {
		require.Error(t, r.machine.Apply(journal.Record{Key: whole.Key, Value: whole.Value[:length]}), "%d bytes", length)
	}
}
