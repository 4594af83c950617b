package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// A lack of descriptors takes the path that a full disk takes, and needs no root.
func TestAReplicaThatCannotBeCreatedYetServesOnceItCan(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Binary(rig.TarnBinary(t)))
	conn := rig.Dial(t, c.BrokerAddr(1))
	rig.DescribeTopic(t, conn, "other")                             // The broker has accepted the connection.
	require.Zero(t, rig.Metric(t, c, 1, "tarn_suspended_replicas")) // This connection stays open too.
	var usual unix.Rlimit
	require.NoError(t, unix.Prlimit(c.PID(1), unix.RLIMIT_NOFILE, nil, &usual))
	require.NoError(t, unix.Prlimit(c.PID(1), unix.RLIMIT_NOFILE, &unix.Rlimit{Max: usual.Max}, nil))

	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 1, ReplicationFactor: 1}}}
	rig.RequireCode(t, nil, rig.Ask[*kmsg.CreateTopicsResponse](t, conn, request).Topics[0].ErrorCode)
	rig.Eventually(t, func(t *assert.CollectT) { require.True(t, strings.Contains(c.Log(1), "too many open files")) })
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_suspended_replicas")) })

	require.NoError(t, unix.Prlimit(c.PID(1), unix.RLIMIT_NOFILE, &usual, nil))
	rig.Eventually(t, func(collect *assert.CollectT) { require.Zero(collect, rig.WriteAt(t, c, 1, "t", -1, "v")) })
	rig.AwaitValues(t, c, 1, "t", "v")
	require.Zero(t, rig.Metric(t, c, 1, "tarn_suspended_replicas"))
}
