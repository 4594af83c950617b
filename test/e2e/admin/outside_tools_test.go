package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// Tools such as Redpanda Console choose their features by this guess, which needs every request of a release.
func TestFranzGoTakesTarnForKafka43(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	versions := kversion.FromApiVersionsResponse(rig.Ask[*kmsg.ApiVersionsResponse](t, rig.Dial(t, c.Addr()), &kmsg.ApiVersionsRequest{}))
	require.Equal(t, "v4.3", versions.VersionGuess())
}

func TestABrokersLogLevelChangesUntilItRestarts(t *testing.T) {
	t.Parallel()
	const logger = kmsg.ConfigResourceTypeBrokerLogger
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.SetFor(2, "tarn.logger.level", "WARN"))
	conn := rig.Dial(t, c.BrokerAddr(1))
	level := func(id int, name string) string {
		return rig.AdminConfig(t, rig.Dial(t, c.BrokerAddr(id)), logger, name, "root")
	}
	complaints := func() int {
		bad := rig.Dial(t, c.BrokerAddr(1))
		require.NoError(t, bad.Send(&kmsg.MetadataRequest{Version: 99}))
		_, err := bad.Receive(&kmsg.MetadataRequest{})
		require.Error(t, err)
		return strings.Count(c.Log(1), "closing a connection")
	}
	require.Equal(t, 1, complaints())
	rig.AdminDo(t, conn, rig.AdminEdit(logger, "1", "root=ERROR"))
	require.Equal(t, 1, complaints())
	require.Equal(t, []string{"ERROR", "WARN"}, []string{level(1, "1"), level(2, "2")})
	require.NotContains(t, c.Log(2), "serving")

	check := rig.AdminEdit(logger, "1", "root=TRACE")
	check.ValidateOnly = true
	rig.AdminDo(t, conn, check)
	rig.RequireCode(t, kerr.InvalidConfig, rig.AdminCode(t, conn, rig.AdminEdit(logger, "1", "root=TRACE", "kafka.log=INFO")))
	rig.RequireCode(t, kerr.InvalidRequest, rig.AdminCode(t, conn, rig.AdminEdit(logger, "2", "root=TRACE")))
	require.Equal(t, "ERROR", level(1, "1"))

	c.Stop(2) // With it goes the quorum.
	rig.AdminDo(t, conn, rig.AdminEdit(logger, "1", "root=DEBUG"))
	require.Equal(t, 2, complaints())
	c.Restart(1, 2)
	require.Equal(t, "INFO", level(1, "1"))
}

func TestADisklessTopicGrowsByTheAssignmentThatCreatedIt(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Set("ursa.storage.topic.default.enable", "true"))
	conn, create := rig.Dial(t, c.BrokerAddr(1)), rig.AdminCreate("t", -1, -1)
	create.Topics[0].ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1, 2}}}
	rig.AdminDo(t, conn, create)
	rig.RequireCode(t, kerr.InvalidReplicaAssignment, rig.AdminCode(t, conn, rig.AdminGrow("t", 2, []int32{1, 9})))
	rig.AdminDo(t, conn, rig.AdminGrow("t", 3, []int32{2, 1}, []int32{1, 2}))
	described := rig.Ask[*kmsg.MetadataResponse](t, conn, &kmsg.MetadataRequest{Version: 12})
	require.Len(t, described.Topics[0].Partitions, 3)
}
