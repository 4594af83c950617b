package group_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

func TestAnOffsetIsNeitherAcknowledgedNorShownBeforeItIsDurable(t *testing.T) {
	r := newRig(t)
	r.holdWrites = true
	refused := r.commitFromOutside(r.at("orders", 1))
	r.finish(journal.NotStored)
	refused.fails(kerr.CoordinatorNotAvailable)
	r.expectNoGroup()

	commit := r.commitFromOutside(r.at("orders", 2))
	commit.waits()
	require.EqualValues(t, -1, r.committed("orders"))
	r.storeAll()
	require.Equal(t, []error{nil}, commit.ok())
	r.restart()
	require.Equal(t, []group.Offset{r.at("orders", 2)}, r.machine.Fetch(group.FetchRequest{Group: "g", All: true}))
}

func TestWritesTakeEffectInLogOrderWhateverOrderTheyAreReportedIn(t *testing.T) {
	r := newRig(t)
	r.holdWrites = true
	first, second := r.commitFromOutside(r.at("orders", 1)), r.commitFromOutside(r.at("orders", 2))
	r.held[0], r.held[1] = r.held[1], r.held[0]
	r.finish(journal.Stored)
	second.waits()
	r.finish(journal.Stored)
	first.ok()
	second.ok()
	require.EqualValues(t, 2, r.committed("orders"))
}

func TestAnUnknownOutcomeAsksForAReload(t *testing.T) {
	r := newRig(t)
	r.holdWrites = true
	r.commitFromOutside(r.at("orders", 1))
	require.Equal(t, journal.Effects{Reload: true}, r.machine.Written(r.now, r.held[0].ID, journal.Unknown))
}

func TestOnlyMembersCommitToAGroupThatHasAny(t *testing.T) {
	r := newRig(t)
	a := r.client("a")
	a.commit(r.at("orders", 1)).fails(kerr.GroupIDNotFound)
	r.form(a)
	r.commitFromOutside(r.at("orders", 1)).fails(kerr.UnknownMemberID)
	for range 3 { // Commits keep the session alive.
		r.advance(session - time.Second)
		a.commit(r.at("orders", 2)).ok()
	}
	a.leave().ok()
	a.commit(r.at("orders", 3)).fails(kerr.UnknownMemberID)
	r.commitFromOutside(r.at("orders", 4)).ok()
}

func TestOversizedMetadataFailsOnlyItsOwnPartition(t *testing.T) {
	r := newRig(t)
	fits, tooLong := r.at("orders", 1), r.at("refunds", 1)
	fits.Metadata, tooLong.Metadata = strings.Repeat("x", 4096), strings.Repeat("x", 4097)
	require.Equal(t, []error{nil, kerr.OffsetMetadataTooLarge}, r.commitFromOutside(fits, tooLong).ok())
	require.Equal(t, []group.Offset{fits}, r.machine.Fetch(group.FetchRequest{Group: "g", All: true}))
}

func TestALargeCommitIsSplitAndAHugeOneRefused(t *testing.T) {
	r := newRig(t)
	offsets := make([]group.Offset, 10_000)
	for i := range offsets {
		offsets[i] = r.at("orders", 1)
		offsets[i].Partition, offsets[i].Metadata = int32(i), strings.Repeat("x", 4000)
	}
	r.holdWrites = true
	r.commitFromOutside(offsets...).fails(kerr.InvalidCommitOffsetSize)
	commit := r.commitFromOutside(offsets[:600]...)
	require.Len(t, r.held, 3)
	for len(r.held) > 0 {
		commit.waits()
		size := 0
		for _, record := range r.held[0].Records {
			size += len(record.Key) + len(record.Value)
		}
		require.Less(t, size, 1<<20)
		r.finish(journal.Stored)
	}
	commit.ok()
	require.Equal(t, offsets[:600], r.machine.Fetch(group.FetchRequest{Group: "g", All: true}))
}

func TestRetentionRunsFromWhenTheGroupEmptiedAndLeavesNothingBehind(t *testing.T) {
	r := newRig(t)
	a := r.client("a")
	a.request.SessionTimeout = 3 * retention
	r.form(a)
	a.commit(r.at("orders", 1), r.at("refunds", 1)).ok()

	r.advance(retention - checkInterval)
	require.EqualValues(t, 1, r.committed("refunds"))
	r.advance(2 * checkInterval)
	require.EqualValues(t, -1, r.committed("refunds"), "nobody subscribes to it")

	a.leave().ok()
	r.advance(retention / 2)
	r.restart()
	r.advance(retention/2 - checkInterval)
	require.EqualValues(t, 1, r.committed("orders"))
	r.advance(2 * checkInterval)
	r.expectNoGroup()
	require.Zero(t, r.liveKeys())
	require.Zero(t, r.deadline, "a machine without groups needs no timer")
}

func TestOffsetsCommittedFromOutsideExpireOneByOne(t *testing.T) {
	r := newRig(t)
	r.commitFromOutside(r.at("orders", 1)).ok()
	r.advance(retention / 2)
	r.commitFromOutside(r.at("refunds", 2)).ok()
	r.advance(retention / 2)
	require.Equal(t, []group.Offset{r.at("refunds", 2)}, r.machine.Fetch(group.FetchRequest{Group: "g", All: true}))
}

func TestAClientsOwnRetentionSurvivesARestart(t *testing.T) {
	r := newRig(t)
	for topic, ms := range map[string]int64{"orders": time.Hour.Milliseconds(), "refunds": 1<<63 - 1} {
		ask[[]error](r, r.machine.Commit, group.CommitRequest{
			Group: "g", Generation: -1, RetentionMs: &ms, Offsets: []group.Offset{r.at(topic, 1)},
		}).ok()
	}
	r.restart()
	r.advance(time.Hour - time.Second)
	require.EqualValues(t, 1, r.committed("orders"))
	r.advance(time.Second)
	require.EqualValues(t, -1, r.committed("orders"))
	r.advance(2 * retention)
	require.EqualValues(t, 1, r.committed("refunds"))
}

func TestMembersWithOpaqueMetadataKeepAllTheirOffsets(t *testing.T) {
	for protocolType, want := range map[string]error{"connect": kerr.NonEmptyGroup, "consumer": nil} {
		r := newRig(t)
		a := r.client("a")
		a.request.ProtocolType, a.request.SessionTimeout = protocolType, 3*retention
		a.request.Protocols[0].Metadata = []byte{0, 0, 0x7f, 0xff, 0xff, 0xff}
		r.form(a)
		a.commit(r.at("refunds", 1)).ok()
		r.deleteOffsets("refunds").fails(want)
		r.advance(2 * retention)
		require.EqualValues(t, 1, r.committed("refunds"))
	}
}

func TestExpiryNeverErasesACommitThatIsInFlight(t *testing.T) {
	r := newRig(t)
	r.commitFromOutside(r.at("orders", 1)).ok()
	r.advance(retention - time.Second)
	r.holdWrites = true
	commit := r.commitFromOutside(r.at("orders", 2))
	r.advance(time.Second)
	r.storeAll()
	commit.ok()
	r.restart()
	require.EqualValues(t, 2, r.committed("orders"))
}

func TestOffsetDeleteSparesSubscribedTopics(t *testing.T) {
	r := newRig(t)
	r.deleteOffsets("orders").fails(kerr.GroupIDNotFound)
	a := r.client("a")
	r.form(a)
	a.commit(r.at("orders", 1), r.at("refunds", 1)).ok()
	require.Equal(t, []error{kerr.GroupSubscribedToTopic, nil}, r.deleteOffsets("orders", "refunds").ok())
	r.restart()
	require.EqualValues(t, 1, r.committed("orders"))
	require.EqualValues(t, -1, r.committed("refunds"))
}

func TestADeletedGroupStaysGoneWithTheCommitsThatWereInFlight(t *testing.T) {
	r := newRig(t)
	r.deleteGroup().fails(kerr.GroupIDNotFound)
	a := r.client("a")
	r.form(a)
	a.commit(r.at("orders", 1)).ok()
	r.deleteGroup().fails(kerr.NonEmptyGroup)
	a.leave().ok()

	r.holdWrites = true
	r.commitFromOutside(r.at("refunds", 1))
	deletion := r.deleteGroup()
	deletion.waits()
	r.client("b").join().fails(kerr.CoordinatorNotAvailable)
	r.commitFromOutside(r.at("orders", 2)).fails(kerr.CoordinatorNotAvailable)
	r.storeAll()
	deletion.ok()
	r.expectNoGroup()
	r.restart()
	r.expectNoGroup()
	require.Zero(t, r.liveKeys())
}

func TestARefusedDeletionLeavesTheGroupAsItWas(t *testing.T) {
	r := newRig(t)
	r.commitFromOutside(r.at("orders", 1)).ok()
	r.holdWrites = true
	deletion := r.deleteGroup()
	r.finish(journal.NotStored)
	deletion.fails(kerr.CoordinatorNotAvailable)
	r.expect(group.Empty, 0)
	require.EqualValues(t, 1, r.committed("orders"))
}

func TestTheOffsetsOfADeletedTopicAreRemoved(t *testing.T) {
	r := newRig(t)
	r.commitFromOutside(r.at("orders", 1), r.at("refunds", 1)).ok()
	delete(r.topics, "orders")
	r.perform(r.machine.TopicsDeleted(r.now))
	require.Equal(t, 1, r.liveKeys())
	require.EqualValues(t, 1, r.committed("refunds"))
}

func TestATopicRecreatedWhileTheCoordinatorWasDownInheritsNoOffsets(t *testing.T) {
	r := newRig(t)
	r.commitFromOutside(r.at("orders", 1), r.at("refunds", 1)).ok()
	r.topics["orders"] = [16]byte{9}
	r.restart()
	require.EqualValues(t, -1, r.committed("orders"))
	require.Equal(t, []group.Offset{r.at("refunds", 1)}, r.machine.Fetch(group.FetchRequest{Group: "g", All: true}))
	r.advance(checkInterval)
	require.Equal(t, 1, r.liveKeys())
}

func TestOffsetsAreWrittenInTheVersionThatLagMonitorsDecode(t *testing.T) {
	r := newRig(t)
	offset := r.at("orders", 42)
	offset.Metadata = "note"
	r.commitFromOutside(offset).ok()
	var value kmsg.OffsetCommitValue
	require.NoError(t, value.ReadFrom(r.log[len(r.log)-1].Value))
	require.EqualValues(t, 3, value.Version)
	require.EqualValues(t, 42, value.Offset)

	r.topics["orders"] = [16]byte{9}
	r.restart()
	require.EqualValues(t, -1, r.committed("orders"), "the topic's id is stored too")
}

func TestEveryVersionOfKafkasRecordsIsReadAndOtherKindsAreSkipped(t *testing.T) {
	for version := range int16(5) {
		r := newRig(t)
		offsetKey := kmsg.OffsetCommitKey{Version: min(version, 1), Group: "g", Topic: "orders"}
		offset := kmsg.OffsetCommitValue{Version: version, Offset: 42, LeaderEpoch: 7, Metadata: "m", ExpireTimestamp: -1}
		groupKey := kmsg.GroupMetadataKey{Version: 2, Group: "g"}
		settled := kmsg.GroupMetadataValue{
			Version: version, ProtocolType: "consumer", Generation: 5, Protocol: new("range"), Leader: new("a"),
			Members: []kmsg.GroupMetadataValueMember{{MemberID: "a", SessionTimeoutMillis: 9000, Assignment: []byte("all")}},
		}
		r.log = []journal.Record{
			{Key: offsetKey.AppendTo(nil), Value: offset.AppendTo(nil)},
			{Key: []byte{0, 11, 0, 1, 'g'}, Value: []byte("a newer protocol's record")},
			{Key: groupKey.AppendTo(nil), Value: settled.AppendTo(nil)},
		}
		r.restart()
		clear(r.log[2].Value) // The machine must not depend on the log's buffers.

		want := group.Position{Offset: 42, LeaderEpoch: 7, Metadata: "m"}
		if version < 3 {
			want.LeaderEpoch = -1
		}
		require.Equal(t, want, r.machine.Fetch(group.FetchRequest{Group: "g", All: true})[0].Position)
		a := r.client("a")
		a.request.MemberID, a.generation = "a", 5
		require.Equal(t, []byte("all"), a.sync().ok().Assignment)

		require.ErrorContains(t, r.machine.Apply(journal.Record{Key: r.log[0].Key, Value: []byte{0, 5}}), "version 5")
		require.ErrorContains(t, r.machine.Apply(journal.Record{Key: r.log[2].Key, Value: []byte{0, 3, 1}}), `group "g"`)
	}
}
