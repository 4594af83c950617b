//go:build differential

package differential

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The users of the deployment with ACLs. The ordinary scenarios run as allowedUser.
const superUser, allowedUser, deniedUser, partialUser = "admin", "allowed", "denied", "partial"

const (
	onTopic, onGroup   = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup
	onCluster, onTxnID = kmsg.ACLResourceTypeCluster, kmsg.ACLResourceTypeTransactionalId
	literal, prefixed  = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	allow, deny        = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny
	all, clusterName   = kmsg.ACLOperationAll, "kafka-cluster"
)

type grant = kmsg.CreateACLsRequestCreation

func allowing(user string, operation kmsg.ACLOperation, of kmsg.ACLResourceType, pattern kmsg.ACLResourcePatternType, name string) grant {
	if of == onCluster {
		pattern, name = literal, clusterName
	}
	return grant{ResourceType: of, ResourceName: name, ResourcePatternType: pattern, Principal: "User:" + user, Host: "*", Operation: operation, PermissionType: allow}
}

func createACLs(grants ...grant) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Creations: grants}
}

// aclsOf is the filter for all of a user's ACLs.
func aclsOf(user string) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Principal: new("User:" + user),
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func deleteACLs(filters ...kmsg.DeleteACLsRequestFilter) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Filters: filters}
}

func describeACLs(f kmsg.DeleteACLsRequestFilter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

// allowEverything gives allowedUser, by ACLs, what a super user has.
func (s *session) allowEverything() {
	var grants []grant
	for _, of := range []kmsg.ACLResourceType{onTopic, onGroup, onCluster, onTxnID} {
		grants = append(grants, allowing(allowedUser, all, of, literal, "*"))
	}
	s.as(s.t, superUser).newest("an ACL", createACLs(grants...))
}

func noAuthorizerScenario(s *session) {
	s.every("no authorizer", createACLs(allowing(deniedUser, all, onTopic, literal, s.name())))
	s.every("no authorizer", describeACLs(aclsOf(deniedUser)))
	s.every("no authorizer", deleteACLs(aclsOf(deniedUser)))
}

// aclsScenario stores, finds and deletes the ACLs of a user who never connects.
func aclsScenario(s *session) {
	user, names := s.name(), []string{s.prefix, s.prefix + "a", s.prefix + "ab", "*"}
	hosts, operations := []string{"*", "192.0.2.1"}, []kmsg.ACLOperation{all, kmsg.ACLOperationRead, kmsg.ACLOperationDescribe}
	someGrant := func() grant {
		g := allowing(user, pick(s, operations...), pick(s, onTopic, onTopic, onGroup, onTxnID, onCluster), pick(s, literal, prefixed), pick(s, names...))
		g.Host, g.PermissionType = pick(s, hosts...), pick(s, allow, deny)
		return g
	}
	someFilter := func() kmsg.DeleteACLsRequestFilter {
		f := aclsOf(user)
		f.ResourceType, f.ResourceName = pick(s, f.ResourceType, onTopic, onGroup), pick(s, nil, &names[s.IntN(len(names))], new(s.prefix+"abc"))
		f.ResourcePatternType = pick(s, f.ResourcePatternType, kmsg.ACLResourcePatternTypeMatch, literal, prefixed)
		f.Host, f.Operation = pick(s, nil, nil, &hosts[s.IntN(2)]), pick(s, f.Operation, f.Operation, pick(s, operations...))
		f.PermissionType = pick(s, f.PermissionType, f.PermissionType, allow, deny)
		return f
	}
	for range 15 {
		twice := someGrant()
		s.ask("an ACL", createACLs(someGrant(), twice, someGrant(), twice))
		for range 6 {
			s.ask("a filter", describeACLs(someFilter()))
		}
		s.ask("a filter", deleteACLs(someFilter(), someFilter()))
	}
	s.ask("a filter twice", deleteACLs(aclsOf(user), aclsOf(user)))
	s.every("nothing", createACLs())
	s.every("nothing", deleteACLs())

	good := allowing(user, all, onTopic, literal, s.prefix)
	try := func(label string, change func(*grant)) {
		bad := good
		change(&bad)
		s.ask(label, createACLs(bad, good))
		s.ask("after "+label, deleteACLs(aclsOf(user)))
	}
	try("no name", func(g *grant) { g.ResourceName = "" })
	try("another cluster", func(g *grant) { g.ResourceType = onCluster })
	try("a bare principal", func(g *grant) { g.Principal = user })
	try("no host", func(g *grant) { g.Host = "" })
	try("a host name", func(g *grant) { g.Host = "example.invalid" })
	try("a range of hosts", func(g *grant) { g.Host = "192.0.2.0/24" })
	try("an idle operation", func(g *grant) { g.Operation = 15 })
	try("an idle type", func(g *grant) { g.ResourceType = kmsg.ACLResourceTypeDelegationToken })
	try("a filter's type", func(g *grant) { g.ResourceType = kmsg.ACLResourceTypeAny })
	try("a filter's pattern", func(g *grant) { g.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch })
	try("a filter's operation", func(g *grant) { g.Operation = kmsg.ACLOperationAny })
	try("a filter's permission", func(g *grant) { g.PermissionType = kmsg.ACLPermissionTypeAny })
	try("an unknown operation", func(g *grant) { g.Operation = kmsg.ACLOperationUnknown })
	unknown := aclsOf(user)
	unknown.Operation = kmsg.ACLOperationUnknown
	s.ask("an unknown operation", describeACLs(unknown))
	s.ask("an unknown operation", deleteACLs(unknown))
}

func deniedScenario(s *session) {
	client := s.as(s.t, deniedUser)
	s.newTargets().probe(s, client.since)
}

// partialScenario grants each operation in turn, and then mixtures with denials, hosts and patterns.
func partialScenario(s *session) {
	operations := []kmsg.ACLOperation{3, 4, 5, 6, 7, 8, 9, 10, 11, 12, all}
	round := func(name string, targets *targets, grants []grant) {
		hidden := allowing(partialUser, all, onTopic, literal, targets.hidden.name)
		hidden.PermissionType = deny
		s.ask("an ACL", createACLs(append(grants, hidden)...))
		s.t.Run(name, func(t *testing.T) {
			client := s.as(t, partialUser)
			targets.probe(s, func(first int16, label string, request kmsg.Request) {
				versions := slices.DeleteFunc(slices.Clone(s.served[request.Key()]), func(v int16) bool { return v < first })
				client.at(pick(s, versions...), label, request)
			})
		})
		s.ask("a filter", deleteACLs(aclsOf(partialUser)))
	}
	for _, operation := range operations {
		var grants []grant
		for _, of := range []kmsg.ACLResourceType{onTopic, onGroup, onTxnID} {
			grants = append(grants, allowing(partialUser, operation, of, prefixed, s.prefix))
		}
		round(operation.String(), s.newTargets(), grants)
		round("cluster-"+operation.String(), s.newTargets(), []grant{allowing(partialUser, operation, onCluster, literal, "")})
	}
	for i := range 8 {
		targets := s.newTargets()
		var grants []grant
		for range 14 {
			g := allowing(partialUser, pick(s, all, 3, 4, pick(s, operations...)), pick(s, onTopic, onTopic, onGroup, onTxnID), prefixed, s.prefix)
			if s.IntN(3) == 0 {
				g.ResourcePatternType = literal
				g.ResourceName = pick(s, "*", map[kmsg.ACLResourceType]string{onTopic: targets.topic.name, onGroup: targets.group, onTxnID: targets.open.name}[g.ResourceType])
			}
			g.Host, g.PermissionType = pick(s, "*", "*", "127.0.0.1", "192.0.2.1"), pick(s, allow, allow, allow, allow, deny)
			grants = append(grants, g)
		}
		round(fmt.Sprint("mixture-", i), targets, grants)
	}
}

// targets is one of each thing that a client can ask about.
type targets struct {
	topic, hidden, absent topic // Nobody who is tested may do anything to the hidden one.
	group                 string
	reader, hiddenReader  *consumer
	open                  transactor
}

func (s *session) newTargets() *targets {
	x := &targets{topic: s.newTopic(1), hidden: s.newTopic(1), absent: s.absentTopic(), group: s.name(), open: s.newTransactor()}
	for _, t := range []topic{x.topic, x.hidden} {
		s.newest("records", produce(nil, t, 0, s.batch(2).bytes()))
		s.newest("an offset", outsider(x.group).commit(t, 0, 1, nil))
		s.at(3, "a partition", x.open.add(t, 0))
	}
	x.reader, x.hiddenReader = s.newConsumer(s.name(), x.topic), s.newConsumer(s.name(), x.hidden)
	s.newest("a new member", x.reader.join())
	s.newest("a new member", x.hiddenReader.join())
	return x
}

// probe sends every kind of request, from some version on. Where a request is allowed, it has the
// label under which another scenario sends it.
func (x *targets) probe(s *session, since func(first int16, label string, request kmsg.Request)) {
	send := func(label string, request kmsg.Request) { since(0, label, request) }
	x.probeTopics(s, send, since)
	x.probeGroups(s, send, since)
	x.probeStreams(s, send)
	x.probeTransactions(s, send)
	x.probeCluster(s, send, since)
	send("a group", deleteGroups(x.group, s.name()))
	send("a topic", deleteTopics(x.hidden.name, x.absent.name))
	since(6, "an id", &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: x.hidden.id}, {TopicID: x.absent.id}}})
	if s.IntN(2) == 0 {
		send("a topic", deleteTopics(x.topic.name))
	} else {
		since(6, "an id", &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: x.topic.id}}})
	}
}

func (x *targets) probeTopics(s *session, send func(string, kmsg.Request), since func(int16, string, kmsg.Request)) {
	send("a new producer", initProducer(nil, noProducer))
	for _, t := range []topic{x.topic, x.hidden, x.absent} {
		label := map[bool]string{true: "an unknown topic", false: "a topic"}[t == x.absent]
		send(label, produce(nil, t, 0, s.batch(1).bytes()))
		send(label, fetch(t, 0, 0))
		send(label, listOffset(t, 0, latest))
		send(label, endOfEpoch(t, 0, -1, 0))
		send("an unknown partition", describeProducers(t, 7))
		send(label, deleteRecords(t, 0, 0))
		send(label, describeConfigs(topicResource, t.name, "retention.ms"))
		send(label, editConfigs(topicResource, t.name, kmsg.IncrementalAlterConfigOpSet, "retention.ms=99999999"))
		replace, grow := replaceConfigs(topicResource, t.name, "retention.ms=88888888"), growTopic(t.name, 2)
		replace.ValidateOnly, grow.ValidateOnly = true, true
		send(label, replace)
		send(label, grow)
	}
	follower, laterFollower, replica := fetch(x.absent, 0, 0), fetch(x.absent, 0, 0), endOfEpoch(x.topic, 0, -1, 0)
	follower.ReplicaID, laterFollower.ReplicaState.ID, replica.ReplicaID = 2, 2, 2
	send("a follower", follower)
	since(15, "a follower", laterFollower) // The id has moved to a tag, which Kafka refuses in older versions.
	since(3, "a replica", replica)

	described := metadataOf(x.topic.name, x.hidden.name, x.absent.name, "a bad name")
	described.IncludeClusterAuthorizedOperations, described.IncludeTopicAuthorizedOperations = true, true
	since(4, "some topics", described)
	since(12, "some ids", &kmsg.MetadataRequest{IncludeTopicAuthorizedOperations: true, Topics: []kmsg.MetadataRequestTopic{{TopicID: x.topic.id}, {TopicID: x.hidden.id}, {TopicID: x.absent.id}}})
	send("all topics", &kmsg.MetadataRequest{IncludeTopicAuthorizedOperations: true})
	send("some topics", &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 100, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: x.topic.name}, {Topic: x.hidden.name}, {Topic: x.absent.name}}})
	send("a new topic", createTopics(newTopicSpec(s.name(), 1, 1), newTopicSpec(x.hidden.name, 1, 1)))
	created := metadataOf(s.name())
	created.AllowAutoTopicCreation, created.IncludeTopicAuthorizedOperations = true, true
	send("a topic to create", created)
	s.barrier()
}

func (x *targets) probeGroups(s *session, send func(string, kmsg.Request), since func(int16, string, kmsg.Request)) {
	send("a coordinator", findCoordinator(0, x.group))
	stranger := member{group: x.group, id: "stranger", generation: 3}
	for _, request := range []kmsg.Request{stranger.join(), stranger.sync(), stranger.heartbeat(), stranger.leave(), describeGroup(x.group), &kmsg.ListGroupsRequest{}} {
		send("a group", request)
	}
	send("some offsets", fetchOffsets(x.group, x.topic, x.hidden, x.absent))
	since(2, "all offsets", fetchOffsets(x.group))
	for _, t := range []topic{x.topic, x.hidden, x.absent} {
		send("an offset", outsider(x.group).commit(t, 0, 2, nil))
		send("an offset", deleteOffset(x.group, t, 0))
		send("a new member", s.newConsumer(s.name(), t).join())
	}
	send("a group", describeConsumers(x.reader.group))
	send("a group", describeConsumers(x.hiddenReader.group))
	send("a group", describeConfigs(groupResource, x.group, "consumer.session.timeout.ms"))
	edit := editConfigs(groupResource, x.group, kmsg.IncrementalAlterConfigOpSet, "consumer.session.timeout.ms=50000")
	edit.ValidateOnly = true
	send("a group", edit)
}

func (x *targets) probeTransactions(s *session, send func(string, kmsg.Request)) {
	send("a coordinator", findCoordinator(1, x.open.name))
	send("a transaction", x.open.describe())
	send("a transaction", &kmsg.ListTransactionsRequest{DurationFilterMillis: -1})
	send("a new producer", initProducer(new(s.name()), noProducer))
	send("a group", x.open.addGroup(x.group))
	for _, t := range []topic{x.topic, x.hidden} {
		send("a transaction", x.open.write(t, 0, 0, s.batch(1)))
		send("an offset", x.open.commit(outsider(x.group), t, 0, 3))
	}
	both := x.open.add(x.topic, 0)
	both.Topics = append(both.Topics, x.open.add(x.hidden, 0).Topics...)
	send("a partition", both)
	send("an unknown producer", transactor{s.name(), x.open.producer}.end(true))
	send("an unknown topic", &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: x.open.id, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: x.absent.name, Partitions: []int32{0}}},
	}}})
}

func (x *targets) probeCluster(s *session, send func(string, kmsg.Request), since func(int16, string, kmsg.Request)) {
	name, partitions, directory := x.absent.name, []int32{0}, [16]byte{1}
	send("the cluster", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true})
	send("an unknown partition", &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: "other", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}})
	send("an unknown broker", &kmsg.UnregisterBrokerRequest{BrokerID: 9})
	send("no listener", &kmsg.AddRaftVoterRequest{VoterID: 9, VoterDirectoryID: directory, TimeoutMillis: timeoutMillis})
	send("an unknown voter", &kmsg.RemoveRaftVoterRequest{VoterID: 9, VoterDirectoryID: directory})
	send("the present level", &kmsg.UpdateFeaturesRequest{TimeoutMillis: timeoutMillis, ValidateOnly: true,
		FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "group.version", MaxVersionLevel: 1, UpgradeType: 1}}})
	send("an unknown topic", &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: name, Partitions: partitions}}})
	send("an unknown topic to an unknown directory", &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
		Dir: "/no/such/directory", Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: name, Partitions: partitions}},
	}}})
	send("an unknown topic", &kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: name, Partitions: partitions}}})
	send("an unknown topic stays", &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{1}}},
	}}})
	send("an unknown topic", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: name, Partitions: partitions}}})

	quota, edit := alterQuota(entity{"user": &name}, "producer_byte_rate", 1), editConfigs(brokerResource, "1", kmsg.IncrementalAlterConfigOpSet, "log.retention.ms=99999999")
	quota.ValidateOnly, edit.ValidateOnly = true, true
	send("a quota", quota)
	send("a filter", describeQuotas(true, quotaFilter{EntityType: "user", Match: &name}))
	send("a broker", edit)
	send("a broker", describeConfigs(brokerResource, "1", "num.partitions"))
	since(1, "brokers", &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(brokerResource)}})

	level := editConfigs(kmsg.ConfigResourceTypeBrokerLogger, "1", kmsg.IncrementalAlterConfigOpSet, "root=INFO")
	level.ValidateOnly = true
	send("a logger", level)
	probeDelegation(since)
	send("some users", describeUsers(name))
	send("a credential to delete", deleteUser(name, sha256Mechanism))
	send("an ACL", createACLs(allowing(name, all, onTopic, literal, name)))
	send("a filter", describeACLs(aclsOf(name)))
	send("a filter", deleteACLs(aclsOf(name)))
}
