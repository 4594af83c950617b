package rig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// ACLOptions turns ACLs on, for the users root, alice and bob, whose passwords are their names. The
// controllers' listener is anonymous.
func ACLOptions(more ...tarntest.Option) []tarntest.Option {
	return append([]tarntest.Option{
		FewOffsetPartitions, tarntest.Set("transaction.state.log.num.partitions", "2"), tarntest.Set("group.initial.rebalance.delay.ms", "0"),
		tarntest.Set("authorizer.class.name", settings.StandardAuthorizer), tarntest.Set("super.users", "User:root;User:ANONYMOUS"),
		tarntest.Set("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"),
		tarntest.Set("inter.broker.listener.name", "PLAINTEXT"),
		tarntest.Set("sasl.enabled.mechanisms", "PLAIN"), tarntest.Set("sasl.mechanism.inter.broker.protocol", "PLAIN"),
		tarntest.Set("listener.name.plaintext.plain.sasl.jaas.config", `org.apache.kafka.common.security.plain.PlainLoginModule required `+
			`username="root" password="root" user_root="root" user_alice="alice" user_bob="bob";`),
	}, more...)
}

func ACLConn(t *testing.T, c *tarntest.Cluster, user string) *wire.Conn {
	conn := Dial(t, c.BrokerAddr(1))
	require.NoError(t, conn.LogIn(user, user))
	return conn
}

func ACLClient(t *testing.T, c *tarntest.Cluster, user string, options ...kgo.Opt) *kgo.Client {
	return Client(t, c, append(options, kgo.SASL(plain.Auth{User: user, Pass: user}.AsMechanism()))...)
}

// ACLGrant allows a user some operations. A name that ends in a dash is a prefix.
func ACLGrant(user string, resource acl.Resource, operations ...acl.Operation) *kmsg.CreateACLsRequest {
	request, pattern := &kmsg.CreateACLsRequest{Version: 3}, kmsg.ACLResourcePatternTypeLiteral
	if strings.HasSuffix(resource.Name, "-") {
		pattern = kmsg.ACLResourcePatternTypePrefixed
	}
	for _, operation := range operations {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: resource.Type, ResourceName: resource.Name, ResourcePatternType: pattern,
			Principal: "User:" + user, Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
		})
	}
	return request
}

func ACLCreateTopic(m Mode, name string, configs ...string) *kmsg.CreateTopicsRequest {
	return AdminCreate(name, 1, -1, append(configs, fmt.Sprint("ursa.storage.enable=", m == Diskless))...)
}
