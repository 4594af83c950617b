package security

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAUserTransactsAndConsumesWithinHerPrefixOnThreeBrokers(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.ACLOptions(tarntest.Brokers(3), tarntest.Set("default.replication.factor", "3"))...)
	root := rig.ACLConn(t, c, "root")
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("alice-"), acl.Read, acl.Write))
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Group("alice-"), acl.Read))
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.TransactionalID("alice-"), acl.Write))
	for _, m := range []rig.Mode{rig.Classic, rig.Diskless} {
		rig.AdminDo(t, root, rig.ACLCreateTopic(m, "alice-"+string(m)))
		rig.AdminDo(t, root, rig.ACLCreateTopic(m, "bob-"+string(m)))
	}
	for id := 2; id <= 3; id++ { // Describing ACLs brings a broker's copy up to date.
		conn := rig.Dial(t, c.BrokerAddr(id))
		require.NoError(t, conn.LogIn("root", "root"))
		require.Len(t, rig.Ask[*kmsg.DescribeACLsResponse](t, conn, aclListAll()).Resources, 3)
	}

	writer := rig.ACLClient(t, c, "alice", kgo.TransactionalID("alice-writer"))
	require.NoError(t, writer.BeginTransaction())
	rig.ProduceValues(t, writer, "alice-classic", "classic")
	rig.ProduceValues(t, writer, "alice-diskless", "diskless")
	require.NoError(t, writer.EndTransaction(rig.Patient(t), kgo.TryCommit))

	reader := rig.ACLClient(t, c, "alice", kgo.ConsumerGroup("alice-readers"), kgo.ConsumeRegex(), kgo.ConsumeTopics(".*"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	var values []string
	for ctx := rig.Patient(t); len(values) < 2; {
		fetches := reader.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		values = append(values, rig.ValuesOf(fetches.Records())...)
	}
	require.ElementsMatch(t, []string{"classic", "diskless"}, values)
	require.NoError(t, reader.CommitUncommittedOffsets(rig.Patient(t)))
}

func TestAFetchSessionIsItsOwnersAndFollowsTheACLs(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, rig.ACLOptions()...)
		root, alice, bob := rig.ACLConn(t, c, "root"), rig.ACLConn(t, c, "alice"), rig.ACLConn(t, c, "bob")
		rig.AdminDo(t, root, rig.ACLCreateTopic(m, "t"))
		rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("t"), acl.Read))
		rig.Eventually(t, func(t *assert.CollectT) {
			rig.RequireCode(t, nil, rig.ProduceBatch(t, root, "t", rig.BatchOf(t, nil, "v")).ErrorCode)
		})
		opening := rig.FetchRequest("t", 0)
		opening.SessionEpoch = 0
		opened := rig.Ask[*kmsg.FetchResponse](t, alice, opening)
		require.Equal(t, []string{"v"}, rig.DecodeValues(t, opened.Topics[0].Partitions[0].RecordBatches))

		next := rig.FetchRequest("t")
		next.Topics, next.SessionID, next.SessionEpoch = nil, opened.SessionID, 1
		rig.RequireCode(t, kerr.FetchSessionIDNotFound, rig.AdminCode(t, bob, next))
		require.NotEmpty(t, rig.Ask[*kmsg.FetchResponse](t, alice, next).Topics[0].Partitions[0].RecordBatches)
		rig.AdminDo(t, root, aclRevokeAll())
		next.SessionEpoch++
		rig.RequireCode(t, kerr.TopicAuthorizationFailed, rig.AdminCode(t, alice, next))
		rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("t"), acl.Read))
		next.SessionEpoch++
		require.NotEmpty(t, rig.Ask[*kmsg.FetchResponse](t, alice, next).Topics[0].Partitions[0].RecordBatches)

		opening.ReplicaID = 2 // A follower would be spared the fetch quota.
		rig.RequireCode(t, kerr.TopicAuthorizationFailed, rig.AdminCode(t, alice, opening))
	})
}

func TestAnExpressionIsAssignedOnlyTopicsThatItsMemberMayDescribe(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.ACLOptions(tarntest.Set("group.consumer.assignment.interval.ms", "0"))...)
	root, alice := rig.ACLConn(t, c, "root"), rig.ACLConn(t, c, "alice")
	own := rig.Ask[*kmsg.CreateTopicsResponse](t, root, rig.ACLCreateTopic(rig.Classic, "own")).Topics[0].TopicID
	rig.AdminDo(t, root, rig.ACLCreateTopic(rig.Classic, "other"))
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("own"), acl.Read))
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Group("g"), acl.Read))
	join := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: "m", RebalanceTimeoutMillis: 60_000, SubscribedTopicRegex: new(".*"), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		rig.RequireCode(t, nil, rig.AdminCode(t, alice, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"}))
		rig.RequireCode(t, nil, rig.AdminCode(t, alice, join))
	})
	assigned := rig.Ask[*kmsg.ConsumerGroupHeartbeatResponse](t, alice, join).Assignment.Topics
	require.Len(t, assigned, 1)
	require.Equal(t, own, assigned[0].TopicID)
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("other"), acl.Describe))
	require.Len(t, rig.Ask[*kmsg.ConsumerGroupHeartbeatResponse](t, alice, join).Assignment.Topics, 2)
}

func TestATopicCannotTakeOverATableThatHoldsAnothersRecords(t *testing.T) {
	c := rig.WithTables(t, rig.ACLOptions()...)
	root, alice, bob := rig.ACLConn(t, c, "root"), rig.ACLConn(t, c, "alice"), rig.ACLConn(t, c, "bob")
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("alice-"), kmsg.ACLOperationAll))
	rig.AdminDo(t, root, rig.ACLGrant("bob", acl.Topic("bob-"), kmsg.ACLOperationAll))
	rig.AdminDo(t, root, rig.ACLGrant("bob", acl.Topic("alice_pay"), kmsg.ACLOperationAll))
	rig.AdminDo(t, alice, rig.ACLCreateTopic(rig.Diskless, "alice-pay", rig.TableOn, rig.JsonValues))
	rig.ProduceValues(t, rig.ACLClient(t, c, "alice"), "alice-pay", `{"n":1}`, "not JSON")
	rig.Eventually(t, func(t *assert.CollectT) {
		_, series := rig.HTTPGet(t, strings.Replace(c.URL(1), "//", "//alice:alice@", 1)+"/metrics")
		require.Regexp(t, `\ntarn_table_dead_letters_total\{.*\} 1\n`, series)
	})
	rig.AdminDo(t, alice, rig.AdminDelete(rig.TopicNamed("alice-pay")))

	rig.AdminDo(t, bob, rig.ACLCreateTopic(rig.Diskless, "bob-plain"))
	edit := rig.AdminEdit(kmsg.ConfigResourceTypeTopic, "bob-plain", rig.TableOn, "iceberg.table=default.alice_pay")
	for _, request := range []kmsg.Request{
		edit, rig.ACLCreateTopic(rig.Diskless, "bob-new", rig.TableOn, "iceberg.table=alice_pay"), rig.ACLCreateTopic(rig.Diskless, "bob-new", rig.TableOn, "iceberg.table=alice_pay_dlt"),
		rig.ACLCreateTopic(rig.Diskless, "alice_pay", rig.TableOn), // Its default table has the same name.
	} {
		rig.RequireCode(t, kerr.TopicAuthorizationFailed, rig.AdminCode(t, bob, request))
	}
	again := rig.ACLCreateTopic(rig.Diskless, "alice-pay", rig.TableOn)
	again.ValidateOnly = true
	rig.AdminDo(t, alice, again)
	rig.AdminDo(t, root, rig.ACLGrant("bob", acl.Topic("alice-pay"), acl.Read, acl.Write))
	rig.AdminDo(t, bob, edit)
}

func TestACLsOutliveARestartAndTheLossOfEveryDisk(t *testing.T) {
	c := rig.Briskly(t, rig.ACLOptions()...)
	root := rig.ACLConn(t, c, "root")
	rig.AdminDo(t, root, rig.ACLGrant("bob", acl.Topic("t"), acl.Read))
	rig.AdminDo(t, root, aclRevokeAll())
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("t"), acl.Read, acl.Write))
	rig.AdminDo(t, root, rig.ACLCreateTopic(rig.Diskless, "t"))
	rig.ProduceValues(t, rig.ACLClient(t, c, "alice"), "t", "v")
	rig.AwaitCopy(t, c)
	check := func() {
		require.Equal(t, []string{"v"}, rig.ValuesOf(rig.ACLClient(t, c, "alice", kgo.ConsumeTopics("t")).PollFetches(rig.Patient(t)).Records()))
		rig.RequireCode(t, kerr.TopicAuthorizationFailed, rig.FetchFrom(t, rig.ACLConn(t, c, "bob"), "t", 0).ErrorCode)
	}
	c.Restart(1)
	check()
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	check()
}

func TestACLRequestsAreBoundedAndSoIsTheLogOfDenials(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.ACLOptions()...)
	root, bob := rig.ACLConn(t, c, "root"), rig.ACLConn(t, c, "bob")
	rig.RequireCode(t, kerr.PolicyViolation, rig.AdminCode(t, root, rig.ACLGrant("bob", acl.Topic("t"), slices.Repeat([]acl.Operation{acl.Read}, acl.MaxChanged+1)...)))
	rig.RequireCode(t, kerr.InvalidRequest, rig.AdminCode(t, root, rig.ACLGrant("bob", acl.Topic(strings.Repeat("t", acl.MaxEntryBytes)), acl.Read)))
	require.Empty(t, rig.Ask[*kmsg.DescribeACLsResponse](t, root, aclListAll()).Resources)

	const denials = 1000
	groups := &kmsg.DescribeGroupsRequest{}
	for i := range denials {
		groups.Groups = append(groups.Groups, strconv.Itoa(i))
	}
	rig.RequireCode(t, kerr.GroupAuthorizationFailed, rig.AdminCode(t, bob, groups))
	require.EqualValues(t, denials, rig.Metric(t, c, 1, "tarn_authorization_denials_total"))
	require.Less(t, strings.Count(c.Log(1), "denied by the ACLs"), denials/10)
}
