package failures

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAShareGroupThatWasResetAndNeverReadSkipsNoNewRecordEither(t *testing.T) {
	c := rig.Briskly(t, rig.Sharing()...)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	rig.CreateTopic(t, c, rig.Diskless, "so-that-there-is-a-copy", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "lost", "lost")
	require.NoError(t, rig.AlterShareStart(t, c, 2))
	rig.AwaitUploads(t, c, 1)
	rig.ProduceValues(t, rig.Client(t, c), "so-that-there-is-a-copy", "v")
	rig.AwaitCopy(t, c)

	recoverAlone(t, c)
	rig.ProduceValues(t, rig.Client(t, c), "t", "a", "b", "c")
	rig.AwaitShareStart(t, c, 0, 3) // Its lag, and so a retention hold, does not wait for a member to fetch.
	require.Equal(t, "a", string(rig.AcceptRecords(t, rig.Sharer(t, c), 1)[0].Value))
}

func TestAShareGroupSkipsNoNewRecordAfterEveryDiskIsLost(t *testing.T) {
	t.Parallel()
	for _, m := range []rig.Mode{rig.Classic, rig.Diskless} {
		t.Run(string(m), func(t *testing.T) {
			c := rig.Briskly(t, rig.Sharing()...)
			rig.CreateTopic(t, c, m, "t", 1)
			rig.FromEarliest(t, c)
			rig.ProduceValues(t, rig.Client(t, c), "t", "a", "b", "c")
			member := rig.Sharer(t, c)
			rig.AcceptRecords(t, member, 3)
			member.Close()
			rig.AwaitShareStart(t, c, 3, 0)
			rig.AwaitUploads(t, c, 1)
			rig.AwaitCopy(t, c)

			recoverAlone(t, c) // A classic partition is lost, and gives its offsets out again.
			rig.ProduceValues(t, rig.Client(t, c), "t", "d", "e", "f", "g")
			require.Equal(t, []string{"d", "e", "f", "g"}, rig.ValuesOf(rig.AcceptRecords(t, rig.Sharer(t, c), 4)))
		})
	}
}

func TestAShareGroupWhoseStartWasNotUploadedSkipsNothingOfItsBacklog(t *testing.T) {
	t.Parallel()
	for name, joinedEarly := range map[string]bool{"the bucket lacks its start": true, "the bucket lacks the group": false} {
		t.Run(name, func(t *testing.T) {
			c := rig.Briskly(t, rig.Sharing()...)
			rig.CreateTopic(t, c, rig.Diskless, "t", 1)
			if joinedEarly {
				joinAndLeave(t, c)
				rig.AwaitUploads(t, c, 1)
			}
			rig.ProduceValues(t, rig.Client(t, c), "t", "older than the group")
			rig.AwaitCopy(t, c)
			c.Stop(1)
			c.Set(1, rig.CompactionInterval, "3600000")
			c.Restart(1)
			requireSharerBeginsAt(t, c, 1)
			rig.ProduceValues(t, rig.Client(t, c), "t", "a", "b")

			recoverAlone(t, c)
			member := rig.Sharer(t, c)
			require.Equal(t, []string{"older than the group", "a", "b"}, rig.ValuesOf(rig.AcceptRecords(t, member, 3)))
			member.Close()

			// No group can have lost its place in a topic that is newer than the recovery.
			_, err := rig.Admin(t, c).DeleteTopic(rig.Patient(t), "t")
			require.NoError(t, err)
			rig.CreateTopic(t, c, rig.Diskless, "t", 1)
			rig.ProduceValues(t, rig.Client(t, c), "t", "c", "d")
			requireSharerBeginsAt(t, c, 2)
		})
	}
}

// joinAndLeave has the share group g assigned the topic t, from which it does not fetch.
func joinAndLeave(t *testing.T, c *tarntest.Cluster) {
	client := rig.Client(t, c)
	rig.Eventually(t, func(collect *assert.CollectT) {
		for _, epoch := range []int32{0, -1} {
			request := &kmsg.ShareGroupHeartbeatRequest{GroupID: "g", MemberID: "m", MemberEpoch: epoch, SubscribedTopicNames: []string{"t"}}
			response, err := request.RequestWith(rig.Patient(t), client)
			require.NoError(collect, err)
			require.Zero(collect, response.ErrorCode)
		}
	})
}

func requireSharerBeginsAt(t *testing.T, c *tarntest.Cluster, end int64) {
	member := rig.Sharer(t, c)
	rig.AwaitShareStart(t, c, end, 0)
	member.Close()
}
