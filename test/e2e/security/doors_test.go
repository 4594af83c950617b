package security

import (
	"context"
	"fmt"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/quorum/peer"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func withAndWithoutACLs(t *testing.T, test func(t *testing.T, acls ...tarntest.Option)) {
	t.Parallel()
	t.Run("without ACLs", func(t *testing.T) { t.Parallel(); test(t) })
	t.Run("with ACLs", func(t *testing.T) { t.Parallel(); test(t, standardAuthorizer) })
}

func TestAnOrdinaryClientCannotActAsABroker(t *testing.T) {
	withAndWithoutACLs(t, func(t *testing.T, acls ...tarntest.Option) {
		s := startSecured(t, auth.SASLPlaintext, auth.SASLPlaintext, acls...)
		s.create(rig.Classic, "t")
		alice, node := s.as("alice"), s.as("node")
		if len(acls) > 0 {
			rig.AdminDo(t, node, rig.ACLGrant("alice", acl.Topic("t"), kmsg.ACLOperationAll))
			rig.AdminDo(t, node, rig.ACLGrant("alice", acl.TransactionalID("tx"), kmsg.ACLOperationAll))
		}
		writer := s.client("alice", kgo.TransactionalID("tx"))
		require.NoError(t, writer.BeginTransaction())
		rig.ProduceValues(t, writer, "t", "open")
		id, epoch, err := writer.ProducerID(rig.Patient(t))
		require.NoError(t, err)
		require.Equal(t, []string{"open"}, rig.DecodeValues(t, rig.FetchFrom(t, alice, "t", 0).RecordBatches))

		for _, version := range []int16{12, 15} {
			fetch := rig.FetchRequest("t", 0)
			fetch.Version, fetch.ReplicaID, fetch.ReplicaState.ID, fetch.Topics[0].TopicID = version, 2, 2, rig.DescribeTopic(t, alice, "t").TopicID
			fetched := rig.Ask[*kmsg.FetchResponse](t, alice, fetch).Topics[0].Partitions[0]
			rig.RequireCode(t, kerr.TopicAuthorizationFailed, fetched.ErrorCode)
			require.Empty(t, fetched.RecordBatches)
		}
		epochs := &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: 2, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
		}}
		rig.RequireCode(t, kerr.TopicAuthorizationFailed, rig.Ask[*kmsg.OffsetForLeaderEpochResponse](t, alice, epochs).Topics[0].Partitions[0].ErrorCode)
		rig.RequireCode(t, nil, rig.Ask[*kmsg.OffsetForLeaderEpochResponse](t, node, epochs).Topics[0].Partitions[0].ErrorCode)

		verify := &kmsg.AddPartitionsToTxnRequest{Version: 4, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: "tx", ProducerID: id, ProducerEpoch: epoch, VerifyOnly: true,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: "t", Partitions: []int32{0}}},
		}}}
		rig.RequireCode(t, kerr.ClusterAuthorizationFailed, rig.Ask[*kmsg.AddPartitionsToTxnResponse](t, alice, verify).ErrorCode)
		rig.RequireCode(t, nil, rig.Ask[*kmsg.AddPartitionsToTxnResponse](t, node, verify).ErrorCode)

		markers := &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: id, ProducerEpoch: epoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "t", Partitions: []int32{0}}},
		}}}
		rig.RequireCode(t, kerr.ClusterAuthorizationFailed, rig.Ask[*kmsg.WriteTxnMarkersResponse](t, alice, markers).Markers[0].Topics[0].Partitions[0].ErrorCode)
		require.Zero(t, rig.FetchFrom(t, alice, "t", 0).LastStableOffset)
		rig.RequireCode(t, nil, rig.Ask[*kmsg.WriteTxnMarkersResponse](t, s.as("admin"), markers).Markers[0].Topics[0].Partitions[0].ErrorCode)
		require.EqualValues(t, 2, rig.FetchFrom(t, alice, "t", 0).LastStableOffset)

		for _, user := range []string{"node", "admin"} {
			require.ErrorIs(t, s.setPassword("alice", user, "hers"), kerr.ClusterAuthorizationFailed)
			require.ErrorIs(t, s.setPassword("alice", user, ""), kerr.ClusterAuthorizationFailed)
			s.as(user)
		}
		require.NoError(t, s.setPassword("admin", "node", passwordOf("node")))
	})
}

// linkAs dials the controller as a node does. All of raft, and every proposal, goes over such a link.
func (s *secured) linkAs(protocol auth.Protocol, login auth.Login, node peer.NodeID) *peer.Mesh {
	guard, err := auth.NewGuard(auth.Config{Listeners: map[string]auth.ListenerConfig{"C": {Protocol: protocol, Login: login, TLS: auth.TLSConfig{
		Keys: auth.Store{Text: string(s.authority.Issue(login.User).PEM())}, Trust: auth.Store{Location: s.trustFile},
	}}}}, zerolog.Nop())
	require.NoError(s.t, err)
	mesh := peer.New(peer.Config{
		Node: node, Dial: guard.Listener("C").DialLink, Changed: func() {}, Gone: func(peer.NodeID) {}, Log: zerolog.Nop(),
		Handle: func(context.Context, peer.NodeID, peer.Request) ([]byte, error) { return nil, kerr.UnsupportedVersion },
	})
	s.t.Cleanup(mesh.Close)
	mesh.Keep([]string{s.ControllerAddr(1)})
	return mesh
}

func TestOnlyANodeGetsALinkToTheQuorum(t *testing.T) {
	for _, protocol := range []auth.Protocol{auth.SASLSSL, auth.SSL} {
		t.Run(string(protocol), func(t *testing.T) {
			withAndWithoutACLs(t, func(t *testing.T, acls ...tarntest.Option) {
				s := startSecured(t, auth.SASLPlaintext, protocol, append(acls, tarntest.Set("allow.everyone.if.no.acl.found", "true"))...)
				refused := func(mesh *peer.Mesh, cause string) {
					t.Helper()
					rig.Eventually(t, func(t *assert.CollectT) { require.ErrorContains(t, mesh.Contact(s.ControllerAddr(1)).Err, cause) })
					_, err := mesh.Call(rig.Patient(t), 1, peer.Request{})
					require.ErrorIs(t, err, peer.ErrNoLink)
				}
				linked := func(mesh *peer.Mesh) {
					t.Helper()
					rig.Eventually(t, func(t *assert.CollectT) { require.True(t, mesh.Linked(1)) })
				}
				alice := s.linkAs(protocol, loginOf("alice"), 7)
				refused(alice, "User:alice is not a node of this cluster")
				refused(s.linkAs(auth.Plaintext, loginOf("node"), 8), "greeting the controller")
				if protocol.HasSASL() {
					refused(s.linkAs(protocol, auth.Login{Mechanism: auth.ScramSHA512, User: "node", Password: passwordOf("alice")}, 9), "password is wrong")
					refused(s.linkAs(auth.SSL, loginOf("node"), 10), "greeting the controller")
				}
				linked(s.linkAs(protocol, loginOf("node"), 11))

				if len(acls) > 0 {
					rig.AdminDo(t, s.as("admin"), rig.ACLGrant("alice", acl.Cluster(), acl.ClusterAction))
					linked(alice)
					rig.AdminDo(t, s.as("admin"), aclRevokeAll())
					refused(alice, "User:alice is not a node of this cluster")
				}
				requireNoSecret(t, "the log", s.Log(1))
			})
		})
	}
}

func TestNodesWithCertificatesOfTheirOwnJoinOnceTheyAreSuperUsers(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SSL, auth.SSL, tarntest.Set("super.users", "User:node;User:second"))
	second := s.AddBroker()
	own := func(name string) {
		s.Set(second, "ssl.keystore.location", saveTemporary(t, s.authority.Issue(name).PKCS12(planted)))
		s.Set(second, "ssl.keystore.password", planted)
	}
	own("unlisted")
	s.Launch(second)
	rig.Eventually(t, func(t *assert.CollectT) {
		for id := 1; id <= second; id++ {
			require.Contains(t, s.Log(id), "User:unlisted is not a node of this cluster", fmt.Sprint("node ", id))
		}
	})
	own("second")
	s.Restart(second)
	s.create(rig.Classic, "t")
	rig.ProduceValues(t, s.client("alice"), "t", "on both")
}
