package security

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAFullySecuredClusterReplicatesTransactsAndRestarts(t *testing.T) {
	t.Parallel()
	for _, protocol := range []auth.Protocol{auth.SASLSSL, auth.SSL} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			s := startSecured(t, protocol, protocol, tarntest.Brokers(3), standardAuthorizer)
			// The long value is one that plain text would send from its file.
			values, topics := []string{"short", strings.Repeat(rand.Text(), 10_000)}, []string{"classic", "diskless"}
			for _, topic := range topics {
				s.create(rig.Mode(topic), topic)
			}
			writer := s.client("admin", kgo.TransactionalID("tx"), kgo.ProducerBatchCompression(kgo.NoCompression()))
			require.NoError(t, writer.BeginTransaction())
			for _, topic := range topics {
				rig.ProduceValues(t, writer, topic, values...)
			}
			require.NoError(t, writer.EndTransaction(rig.Patient(t), kgo.TryCommit))

			_, err := s.admin().CreateACLs(rig.Patient(t), kadm.NewACLs().Allow("User:alice").AllowHosts().Topics(topics...).
				ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
			require.NoError(t, err)
			s.Restart(1, 2, 3)
			for _, topic := range topics {
				read := rig.ConsumeRecords(t, s.Cluster, topic, len(values), s.with(loginOf("alice"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
				require.Equal(t, values, rig.ValuesOf(read))
			}
			err = s.client("alice").ProduceSync(rig.Patient(t), &kgo.Record{Topic: "classic"}).FirstErr()
			require.ErrorIs(t, err, kerr.ClusterAuthorizationFailed, "she may write nowhere, so she gets no producer id")
			for id := 1; id <= 3; id++ {
				requireNoSecret(t, "the log", s.Log(id))
			}
		})
	}
}
