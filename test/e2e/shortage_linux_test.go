package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/tarnlog/tarn/test/tarntest"
)

// A lack of descriptors takes the path that a full disk takes, and needs no root.
func TestAReplicaThatCannotBeCreatedYetServesOnceItCan(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Binary(tarnBinary(t)))
	conn := dial(t, c.BrokerAddr(1))
	describeTopic(t, conn, "other")                             // The broker has accepted the connection.
	require.Zero(t, metric(t, c, 1, "tarn_suspended_replicas")) // This connection stays open too.
	var usual unix.Rlimit
	require.NoError(t, unix.Prlimit(c.PID(1), unix.RLIMIT_NOFILE, nil, &usual))
	require.NoError(t, unix.Prlimit(c.PID(1), unix.RLIMIT_NOFILE, &unix.Rlimit{Max: usual.Max}, nil))

	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 1, ReplicationFactor: 1}}}
	requireCode(t, nil, ask[*kmsg.CreateTopicsResponse](t, conn, request).Topics[0].ErrorCode)
	eventually(t, func(t *assert.CollectT) { require.True(t, strings.Contains(c.Log(1), "too many open files")) })
	eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 1, metric(t, c, 1, "tarn_suspended_replicas")) })

	require.NoError(t, unix.Prlimit(c.PID(1), unix.RLIMIT_NOFILE, &usual, nil))
	eventually(t, func(collect *assert.CollectT) { require.Zero(collect, writeAt(t, c, 1, "t", -1, "v")) })
	awaitValues(t, c, 1, "t", "v")
	require.Zero(t, metric(t, c, 1, "tarn_suspended_replicas"))
}
