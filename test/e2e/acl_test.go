package e2e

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
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAUserTransactsAndConsumesWithinHerPrefixOnThreeBrokers(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, aclOptions(tarntest.Brokers(3), tarntest.Set("default.replication.factor", "3"))...)
	root := aclConn(t, c, "root")
	adminDo(t, root, aclGrant("alice", acl.Topic("alice-"), acl.Read, acl.Write))
	adminDo(t, root, aclGrant("alice", acl.Group("alice-"), acl.Read))
	adminDo(t, root, aclGrant("alice", acl.TransactionalID("alice-"), acl.Write))
	for _, m := range []mode{classic, diskless} {
		adminDo(t, root, aclCreateTopic(m, "alice-"+string(m)))
		adminDo(t, root, aclCreateTopic(m, "bob-"+string(m)))
	}
	for id := 2; id <= 3; id++ { // Describing ACLs brings a broker's copy up to date.
		conn := dial(t, c.BrokerAddr(id))
		require.NoError(t, conn.LogIn("root", "root"))
		require.Len(t, ask[*kmsg.DescribeACLsResponse](t, conn, aclListAll()).Resources, 3)
	}

	writer := aclClient(t, c, "alice", kgo.TransactionalID("alice-writer"))
	require.NoError(t, writer.BeginTransaction())
	produceValues(t, writer, "alice-classic", "classic")
	produceValues(t, writer, "alice-diskless", "diskless")
	require.NoError(t, writer.EndTransaction(patient(t), kgo.TryCommit))

	reader := aclClient(t, c, "alice", kgo.ConsumerGroup("alice-readers"), kgo.ConsumeRegex(), kgo.ConsumeTopics(".*"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	var values []string
	for ctx := patient(t); len(values) < 2; {
		fetches := reader.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		values = append(values, valuesOf(fetches.Records())...)
	}
	require.ElementsMatch(t, []string{"classic", "diskless"}, values)
	require.NoError(t, reader.CommitUncommittedOffsets(patient(t)))
}

func TestAFetchSessionIsItsOwnersAndFollowsTheACLs(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := tarntest.Start(t, aclOptions()...)
		root, alice, bob := aclConn(t, c, "root"), aclConn(t, c, "alice"), aclConn(t, c, "bob")
		adminDo(t, root, aclCreateTopic(m, "t"))
		adminDo(t, root, aclGrant("alice", acl.Topic("t"), acl.Read))
		eventually(t, func(t *assert.CollectT) {
			requireCode(t, nil, produceBatch(t, root, "t", batchOf(t, nil, "v")).ErrorCode)
		})
		opening := fetchRequest("t", 0)
		opening.SessionEpoch = 0
		opened := ask[*kmsg.FetchResponse](t, alice, opening)
		require.Equal(t, []string{"v"}, decodeValues(t, opened.Topics[0].Partitions[0].RecordBatches))

		next := fetchRequest("t")
		next.Topics, next.SessionID, next.SessionEpoch = nil, opened.SessionID, 1
		requireCode(t, kerr.FetchSessionIDNotFound, adminCode(t, bob, next))
		require.NotEmpty(t, ask[*kmsg.FetchResponse](t, alice, next).Topics[0].Partitions[0].RecordBatches)
		adminDo(t, root, aclRevokeAll())
		next.SessionEpoch++
		requireCode(t, kerr.TopicAuthorizationFailed, adminCode(t, alice, next))
		adminDo(t, root, aclGrant("alice", acl.Topic("t"), acl.Read))
		next.SessionEpoch++
		require.NotEmpty(t, ask[*kmsg.FetchResponse](t, alice, next).Topics[0].Partitions[0].RecordBatches)

		opening.ReplicaID = 2 // A follower would be spared the fetch quota.
		requireCode(t, kerr.TopicAuthorizationFailed, adminCode(t, alice, opening))
	})
}

func TestAnExpressionIsAssignedOnlyTopicsThatItsMemberMayDescribe(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, aclOptions(tarntest.Set("group.consumer.assignment.interval.ms", "0"))...)
	root, alice := aclConn(t, c, "root"), aclConn(t, c, "alice")
	own := ask[*kmsg.CreateTopicsResponse](t, root, aclCreateTopic(classic, "own")).Topics[0].TopicID
	adminDo(t, root, aclCreateTopic(classic, "other"))
	adminDo(t, root, aclGrant("alice", acl.Topic("own"), acl.Read))
	adminDo(t, root, aclGrant("alice", acl.Group("g"), acl.Read))
	join := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: "m", RebalanceTimeoutMillis: 60_000, SubscribedTopicRegex: new(".*"), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	eventually(t, func(t *assert.CollectT) {
		requireCode(t, nil, adminCode(t, alice, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"}))
		requireCode(t, nil, adminCode(t, alice, join))
	})
	assigned := ask[*kmsg.ConsumerGroupHeartbeatResponse](t, alice, join).Assignment.Topics
	require.Len(t, assigned, 1)
	require.Equal(t, own, assigned[0].TopicID)
	adminDo(t, root, aclGrant("alice", acl.Topic("other"), acl.Describe))
	require.Len(t, ask[*kmsg.ConsumerGroupHeartbeatResponse](t, alice, join).Assignment.Topics, 2)
}

func TestATopicCannotTakeOverATableThatHoldsAnothersRecords(t *testing.T) {
	c := withTables(t, aclOptions()...)
	root, alice, bob := aclConn(t, c, "root"), aclConn(t, c, "alice"), aclConn(t, c, "bob")
	adminDo(t, root, aclGrant("alice", acl.Topic("alice-"), kmsg.ACLOperationAll))
	adminDo(t, root, aclGrant("bob", acl.Topic("bob-"), kmsg.ACLOperationAll))
	adminDo(t, root, aclGrant("bob", acl.Topic("alice_pay"), kmsg.ACLOperationAll))
	adminDo(t, alice, aclCreateTopic(diskless, "alice-pay", tableOn, jsonValues))
	produceValues(t, aclClient(t, c, "alice"), "alice-pay", `{"n":1}`, "not JSON")
	eventually(t, func(t *assert.CollectT) {
		_, series := httpGet(t, strings.Replace(c.URL(1), "//", "//alice:alice@", 1)+"/metrics")
		require.Regexp(t, `\ntarn_table_dead_letters_total\{.*\} 1\n`, series)
	})
	adminDo(t, alice, adminDelete(topicNamed("alice-pay")))

	adminDo(t, bob, aclCreateTopic(diskless, "bob-plain"))
	edit := adminEdit(kmsg.ConfigResourceTypeTopic, "bob-plain", tableOn, "iceberg.table=default.alice_pay")
	for _, request := range []kmsg.Request{
		edit, aclCreateTopic(diskless, "bob-new", tableOn, "iceberg.table=alice_pay"), aclCreateTopic(diskless, "bob-new", tableOn, "iceberg.table=alice_pay_dlt"),
		aclCreateTopic(diskless, "alice_pay", tableOn), // Its default table has the same name.
	} {
		requireCode(t, kerr.TopicAuthorizationFailed, adminCode(t, bob, request))
	}
	again := aclCreateTopic(diskless, "alice-pay", tableOn)
	again.ValidateOnly = true
	adminDo(t, alice, again)
	adminDo(t, root, aclGrant("bob", acl.Topic("alice-pay"), acl.Read, acl.Write))
	adminDo(t, bob, edit)
}

func TestACLsOutliveARestartAndTheLossOfEveryDisk(t *testing.T) {
	c := briskly(t, aclOptions()...)
	root := aclConn(t, c, "root")
	adminDo(t, root, aclGrant("bob", acl.Topic("t"), acl.Read))
	adminDo(t, root, aclRevokeAll())
	adminDo(t, root, aclGrant("alice", acl.Topic("t"), acl.Read, acl.Write))
	adminDo(t, root, aclCreateTopic(diskless, "t"))
	produceValues(t, aclClient(t, c, "alice"), "t", "v")
	awaitCopy(t, c)
	check := func() {
		require.Equal(t, []string{"v"}, valuesOf(aclClient(t, c, "alice", kgo.ConsumeTopics("t")).PollFetches(patient(t)).Records()))
		requireCode(t, kerr.TopicAuthorizationFailed, fetchFrom(t, aclConn(t, c, "bob"), "t", 0).ErrorCode)
	}
	c.Restart(1)
	check()
	loseNodes(c, 1)
	mustRecover(t, c, 1)
	c.Restart(1)
	check()
}

func TestACLRequestsAreBoundedAndSoIsTheLogOfDenials(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, aclOptions()...)
	root, bob := aclConn(t, c, "root"), aclConn(t, c, "bob")
	requireCode(t, kerr.PolicyViolation, adminCode(t, root, aclGrant("bob", acl.Topic("t"), slices.Repeat([]acl.Operation{acl.Read}, acl.MaxChanged+1)...)))
	requireCode(t, kerr.InvalidRequest, adminCode(t, root, aclGrant("bob", acl.Topic(strings.Repeat("t", acl.MaxEntryBytes)), acl.Read)))
	require.Empty(t, ask[*kmsg.DescribeACLsResponse](t, root, aclListAll()).Resources)

	const denials = 1000
	groups := &kmsg.DescribeGroupsRequest{}
	for i := range denials {
		groups.Groups = append(groups.Groups, strconv.Itoa(i))
	}
	requireCode(t, kerr.GroupAuthorizationFailed, adminCode(t, bob, groups))
	require.EqualValues(t, denials, metric(t, c, 1, "tarn_authorization_denials_total"))
	require.Less(t, strings.Count(c.Log(1), "denied by the ACLs"), denials/10)
}
