package group_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

func TestAnExpressionMatchesOnlyWhatAllItsSubscribersMayDescribe(t *testing.T) {
	r := newConsumerRig(t)
	r.policy = new(acl.Policy)
	reading := func(user, topic string) []acl.Entry {
		return []acl.Entry{{
			Type: kmsg.ACLResourceTypeTopic, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: topic,
			Principal: user, Host: "*", Operation: acl.Read, Permission: kmsg.ACLPermissionTypeAllow,
		}}
	}
	allow := func(user, topic string) {
		var err error
		r.acls, err = r.acls.With(reading(user, topic))
		require.NoError(t, err)
	}
	subscriber := func(user string) *modern {
		m := r.modern(user)
		m.request.Topics, m.request.Regex, m.request.Client.Principal = nil, new(".*"), user
		return m
	}
	refunds, both := map[string][]int32{"refunds": {0, 1}}, map[string][]int32{"refunds": {0, 1}, "orders": {0, 1, 2, 3}}

	a := subscriber("User:a")
	require.Empty(t, a.beat())
	allow("User:a", "refunds")
	require.Equal(t, refunds, a.beat())
	r.restart()
	before := a.request.Epoch
	require.Equal(t, refunds, a.beat())
	require.Equal(t, before, a.request.Epoch, "a new coordinator does not disturb the group")
	allow("User:a", "orders")
	require.Equal(t, both, a.beat())

	b := subscriber("User:b")
	require.Empty(t, b.beat())
	require.Empty(t, a.beat())
	require.Empty(t, a.beat())
	require.Empty(t, b.beat())
	b.send(atEpoch(-1)).ok()
	require.Equal(t, both, a.beat())

	r.acls = r.acls.Without(reading("User:a", "orders"))
	require.Equal(t, refunds, a.beat())
}
