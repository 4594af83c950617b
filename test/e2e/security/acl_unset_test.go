package security

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cmd/tarn/node"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// startWithoutAuthorizer starts a node that is down with its settings but for that key, and stops it.
func startWithoutAuthorizer(t *testing.T, c *tarntest.Cluster, id int) error {
	var sources settings.Sources
	for key, value := range c.Settings(id) {
		if key != "authorizer.class.name" {
			sources.Flags = append(sources.Flags, key+"="+value)
		}
	}
	values, _, err := settings.Load(sources)
	require.NoError(t, err)
	n, err := node.Start(rig.Patient(t), values, node.Options{})
	if err == nil {
		require.NoError(t, n.Close())
	}
	return err
}

func TestABrokerThatLeavesTheAuthorizerOutDoesNotStartAmongACLs(t *testing.T) {
	t.Parallel()
	for name, situation := range map[string]struct {
		format string
		hasACL bool
	}{
		"an ACL, at format 1": {format: "1", hasACL: true},
		"only super users":    {format: "2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := tarntest.Start(t, rig.ACLOptions(tarntest.Set("tarn.format.max", situation.format))...)
			if situation.hasACL {
				rig.Ask[*kmsg.CreateACLsResponse](t, rig.ACLConn(t, c, "root"), rig.ACLGrant("alice", acl.Topic("t"), acl.Read))
			}
			c.Stop(1)
			require.ErrorContains(t, startWithoutAuthorizer(t, c, 1), "authorizer.class.name="+settings.StandardAuthorizer)

			c.Set(1, "authorizer.class.name", "")
			c.Restart(1)
			created := rig.Ask[*kmsg.CreateTopicsResponse](t, rig.ACLConn(t, c, "bob"), rig.ACLCreateTopic(rig.Classic, "t"))
			rig.RequireCode(t, nil, created.Topics[0].ErrorCode, "an empty value turns ACLs off")
		})
	}
}

func TestARunningBrokerThatLeavesTheAuthorizerOutObeysNewACLs(t *testing.T) {
	t.Parallel()
	s := startSecured(t, "SASL_PLAINTEXT", "SASL_PLAINTEXT", tarntest.Brokers(2), tarntest.Controllers(1))
	s.Set(1, "authorizer.class.name", settings.StandardAuthorizer)
	s.Restart(1)
	s.create(rig.Diskless, "t")
	describeAt2 := func(t require.TestingT, user string) int16 {
		conn := rig.Dial(s.t, s.BrokerAddr(2))
		require.NoError(t, conn.LogIn(user, passwordOf(user)))
		return rig.DescribeTopic(t, conn, "t").ErrorCode
	}
	rig.Eventually(t, func(t *assert.CollectT) { rig.RequireCode(t, nil, describeAt2(t, "bob")) })

	grant := rig.ACLGrant("nobody", acl.Topic("t"), acl.Read)
	rig.RequireCode(t, nil, rig.Ask[*kmsg.CreateACLsResponse](t, s.as("admin"), grant).Results[0].ErrorCode)
	rig.Eventually(t, func(t *assert.CollectT) { rig.RequireCode(t, kerr.TopicAuthorizationFailed, describeAt2(t, "bob")) })
	rig.RequireCode(t, nil, describeAt2(t, "node"))
	require.Contains(t, s.Log(2), "authorizer.class.name")

	request, err := http.NewRequestWithContext(rig.Patient(t), http.MethodGet, s.URL(2)+"/api/v1/topics/t", nil)
	require.NoError(t, err)
	request.SetBasicAuth("bob", passwordOf("bob"))
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusForbidden, response.StatusCode)
}
