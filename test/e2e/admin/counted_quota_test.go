package admin

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAClientOverItsMutationRateIsRefusedOrPaused(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	rig.RequireCode(t, nil, alterQuota(t, c, "controller_mutation_rate", 0.01, "client-id").ErrorCode)
	at := func(version int16, clientID string, request kmsg.Request) int16 {
		request.SetVersion(version)
		return rig.AdminCode(t, rig.DialAs(t, c.Addr(), clientID), request) // A new connection is not paused.
	}
	check := rig.AdminCreate("t", 50, 1)
	check.ValidateOnly = true
	rig.RequireCode(t, nil, at(7, "a", check))
	rig.RequireCode(t, nil, at(7, "a", rig.AdminCreate("t", 2, 1)))

	over := kerr.ThrottlingQuotaExceeded
	rig.RequireCode(t, over, at(6, "a", rig.AdminCreate("u", 1, 1)))
	rig.RequireCode(t, over, at(3, "a", rig.AdminGrow("t", 3)))
	rig.RequireCode(t, over, at(6, "a", rig.AdminDelete(rig.TopicNamed("t"))))
	rig.RequireCode(t, kerr.TopicAlreadyExists, at(7, "a", rig.AdminCreate("t", 1, 1)))
	rig.RequireCode(t, kerr.LeaderNotAvailable, at(12, "a", &kmsg.MetadataRequest{
		AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("u")}},
	}))
	old := rig.AdminCreate("u", 1, 1)
	old.Version = 5
	reply := rig.Ask[*kmsg.CreateTopicsResponse](t, rig.DialAs(t, c.Addr(), "a"), old)
	rig.RequireCode(t, nil, reply.Topics[0].ErrorCode)
	require.Positive(t, reply.ThrottleMillis)

	for client, request := range map[string]kmsg.Request{"b": rig.AdminGrow("t", 3), "c": rig.AdminDelete(rig.TopicNamed("u"))} {
		rig.RequireCode(t, nil, at(request.MaxVersion(), client, request))
		rig.RequireCode(t, over, at(7, client, rig.AdminCreate("v", 1, 1)))
	}
	rig.RequireCode(t, nil, alterQuota(t, c, "controller_mutation_rate", -1, "client-id").ErrorCode)
	rig.RequireCode(t, nil, at(7, "a", rig.AdminCreate("v", 1, 1)))
}

// served opens some connections, one after another, and counts those that get an answer.
func served(t *testing.T, address string, count int) (answered int) {
	for range count {
		conn, request := rig.Dial(t, address), &kmsg.ApiVersionsRequest{}
		if conn.Send(request) == nil {
			if _, err := conn.Receive(request); err == nil {
				answered++
			}
		}
		conn.Close()
	}
	return answered
}

func TestAnAddressThatConnectsTooOftenIsTurnedAway(t *testing.T) {
	t.Parallel()
	c, outside := tarntest.Start(t), tarntest.FreeAddr(t)
	c.Set(1, "listeners", c.Settings(1)["listeners"]+",OUTSIDE://"+outside)
	c.Set(1, "listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:PLAINTEXT")
	rig.RequireCode(t, nil, alterQuota(t, c, "connection_creation_rate", 1, "ip").ErrorCode)
	c.Restart(1)

	began := time.Now()
	answered := served(t, outside, 60)
	require.GreaterOrEqual(t, answered, 10)
	require.LessOrEqual(t, answered, 11+int(time.Since(began).Seconds()))
	require.EqualValues(t, 60-answered, rig.Metric(t, c, 1, `tarn_connections_shed_total{reason="connection_creation_rate"}`))
	require.Equal(t, 20, served(t, c.Addr(), 20), "the listener between brokers is spared")

	own, _, _ := net.SplitHostPort(rig.Dial(t, c.Addr()).LocalAddr().String())
	rig.RequireCode(t, nil, alterQuota(t, c, "connection_creation_rate", 1000, "ip="+own).ErrorCode)
	require.Equal(t, 20, served(t, outside, 20))

	rig.SetQuota(t, c, "max.connection.creation.rate", "4")
	began = time.Now()
	require.Equal(t, 43, served(t, outside, 43))
	require.GreaterOrEqual(t, time.Since(began), 700*time.Millisecond, "40 were saved up, and the others wait their turn")
}

func TestCountedQuotasWaitForTheClustersFormat(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set("tarn.format.max", "1"))
	rig.RequireCode(t, kerr.UnsupportedVersion, alterQuota(t, c, "connection_creation_rate", 1, "ip").ErrorCode)
	rig.RequireCode(t, kerr.UnsupportedVersion, alterQuota(t, c, "controller_mutation_rate", 1, "user").ErrorCode)
	rig.RequireCode(t, nil, alterQuota(t, c, "producer_byte_rate", 1, "user").ErrorCode)
}
