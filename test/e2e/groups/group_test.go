package groups

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// awaitEvenShares waits until the members have shared four partitions out equally.
func awaitEvenShares(t *testing.T, members ...*rig.GroupMember) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) {
		var all []int32
		for _, m := range members {
			held, _ := m.Partitions()
			require.Len(t, held, 4/len(members))
			all = append(all, held...)
		}
		require.ElementsMatch(t, []int32{0, 1, 2, 3}, all)
	})
}

func TestAGroupSharesPartitionsAsMembersComeAndGo(t *testing.T) {
	for name, test := range map[string]struct {
		balancer kgo.GroupBalancer
		givesUp  int
	}{
		"eager":       {kgo.RangeBalancer(), 4},
		"cooperative": {kgo.CooperativeStickyBalancer(), 2},
	} {
		t.Run(name, func(t *testing.T) {
			rig.BothModes(t, func(t *testing.T, m rig.Mode) {
				c := tarntest.Start(t)
				rig.CreateTopic(t, c, m, "orders", 4)
				first := rig.NewGroupMember(t, c, kgo.Balancers(test.balancer))
				awaitEvenShares(t, first)

				second := rig.NewGroupMember(t, c, kgo.Balancers(test.balancer))
				awaitEvenShares(t, first, second)
				_, givenUp := first.Partitions()
				require.Equal(t, test.givesUp, givenUp)

				first.Close()
				awaitEvenShares(t, second)
				rig.ProduceValues(t, rig.Client(t, c), "orders", "a")
				require.Equal(t, []string{"a"}, second.Read(t, 1))
			})
		})
	}
}

func TestAStaticMemberComesBackToItsPartitionsWithoutARebalance(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	rig.CreateTopic(t, c, rig.Classic, "orders", 4)
	static := func(id string) *rig.GroupMember {
		return rig.NewGroupMember(t, c, kgo.InstanceID(id), kgo.Balancers(kgo.RangeBalancer()))
	}
	leader := static("leader")
	awaitEvenShares(t, leader)
	follower := static("follower")
	awaitEvenShares(t, leader, follower)
	formerID, generation := follower.GroupMetadata()

	follower.Close() // A static member does not leave.
	follower = static("follower")
	awaitEvenShares(t, leader, follower)
	id, after := follower.GroupMetadata()
	require.NotEqual(t, formerID, id)
	require.Equal(t, generation, after)

	follower.Close()
	left, err := rig.Admin(t, c).LeaveGroup(rig.Patient(t), kadm.LeaveGroup("g").InstanceIDs("follower"))
	require.NoError(t, err)
	require.NoError(t, left.Error())
	awaitEvenShares(t, leader)
}

func TestAGroupResumesFromItsCommitAfterARestart(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "orders", 1)
		rig.ProduceValues(t, rig.Client(t, c), "orders", "a", "b", "c", "d")
		first := rig.NewGroupMember(t, c)
		require.Equal(t, []string{"a", "b"}, first.Read(t, 2))
		require.NoError(t, first.CommitUncommittedOffsets(rig.Patient(t)))
		first.Close()

		c.Restart(1)
		require.Equal(t, []string{"c", "d"}, rig.NewGroupMember(t, c).Read(t, 2))
	})
}

func TestADeletedGroupStaysGoneAfterARestart(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	rig.CreateTopic(t, c, rig.Classic, "orders", 4)
	member, adm := rig.NewGroupMember(t, c), rig.Admin(t, c)
	awaitEvenShares(t, member)
	_, err := adm.DeleteGroup(rig.Patient(t), "g")
	require.ErrorIs(t, err, kerr.NonEmptyGroup)
	member.Close()
	rig.CommitAsAdmin(t, adm, "g", "orders", 7)
	rig.CommitAsAdmin(t, adm, "kept", "orders", 8)
	_, err = adm.DeleteGroup(rig.Patient(t), "g")
	require.NoError(t, err)

	c.Restart(1)
	adm = rig.Admin(t, c)
	require.Empty(t, rig.GroupOffsets(t, adm, "g"))
	require.Equal(t, map[string]int64{"orders": 8}, rig.GroupOffsets(t, adm, "kept"))
	listed, err := adm.ListGroups(rig.Patient(t))
	require.NoError(t, err)
	require.Equal(t, []string{"kept"}, listed.Groups())
}

func TestARecreatedTopicInheritsNoOffsets(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		adm := rig.Admin(t, c)
		for _, topic := range []string{"orders", "refunds"} {
			rig.CreateTopic(t, c, m, topic, 1)
			rig.CommitAsAdmin(t, adm, "g", topic, 7)
		}
		_, err := adm.DeleteTopic(rig.Patient(t), "orders")
		require.NoError(t, err)
		rig.CreateTopic(t, c, m, "orders", 1)
		require.Equal(t, map[string]int64{"refunds": 7}, rig.GroupOffsets(t, adm, "g"))
		c.Restart(1)
		require.Equal(t, map[string]int64{"refunds": 7}, rig.GroupOffsets(t, rig.Admin(t, c), "g"))
	})
}
