//go:build apps

package apps

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarnlog/tarn/cluster/auth/certstest"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

const secureKafkaProperties = `
process.roles=broker,controller
node.id=%d
listeners=PLAINTEXT://%s,SASL_SSL://%s,CONTROLLER://%s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
controller.quorum.voters=%s
log.dirs=%s
ssl.keystore.type=PEM
ssl.keystore.location=%s
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="secret";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
default.replication.factor=3
min.insync.replicas=2
broker.session.timeout.ms=6000
log.cleaner.dedupe.buffer.size=4194304
log.cleaner.backoff.ms=1000
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
`

// secureKafka is three nodes of Apache Kafka. The test's own clients use a plain listener. The other takes SASL_SSL,
// and its one user may only read and describe.
type secureKafka struct {
	endpoint
	secure, clientFile string
	files              []string
	nodes              []*program
}

func startSecureKafka(t *testing.T) *secureKafka {
	authority := certstest.NewAuthority()
	keys := writeFile(t, "kafka.pem", string(authority.Issue("kafka").PEM()))
	var plain, secure, controllers, voters []string
	for i := range 3 {
		plain, secure = append(plain, tarntest.FreeAddr(t)), append(secure, tarntest.FreeAddr(t))
		controllers = append(controllers, tarntest.FreeAddr(t))
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, controllers[i]))
	}
	k := &secureKafka{endpoint: endpoint(strings.Join(plain, ",")), secure: strings.Join(secure, ","), nodes: make([]*program, 3)}
	for i := range 3 {
		properties := fmt.Sprintf(secureKafkaProperties, i+1, plain[i], secure[i], controllers[i], strings.Join(voters, ","), t.TempDir(), keys)
		k.files = append(k.files, writeFile(t, "server.properties", properties))
		require.NoError(t, peers.FormatKafka(patient(t), k.files[i]))
	}
	k.revive(t, 1, 2, 3)

	k.clientFile = writeFile(t, "source.properties", fmt.Sprintf(`security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="reader" password="secret";
ssl.truststore.location=%s
ssl.truststore.password=changeit
`, writeFile(t, "trust.jks", string(authority.JKS("changeit")))))
	for _, grant := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics("*").Operations(kadm.OpRead, kadm.OpDescribeConfigs), kadm.NewACLs().Groups("*").Operations(kadm.OpDescribe),
	} {
		created, err := k.admin(t).CreateACLs(patient(t), grant.Allow("User:reader").ResourcePatternType(kadm.ACLPatternLiteral))
		require.NoError(t, err)
		require.NoError(t, created[0].Err)
	}
	return k
}

func (k *secureKafka) kill(id int) { k.nodes[id-1].kill() }

// revive starts nodes, and waits until all three are in sync.
func (k *secureKafka) revive(t *testing.T, ids ...int) {
	for _, id := range ids {
		k.nodes[id-1] = start(t, fmt.Sprint("kafka", id), java(t, "kafka.Kafka", k.files[id-1]))
	}
	k.awaitInSync(t, fmt.Sprint("Kafka's brokers ", ids))
}
