//go:build differential

package differential

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func clusterScenario(s *session) {
	s.every("a client", &kmsg.ApiVersionsRequest{ClientSoftwareName: "differential", ClientSoftwareVersion: "1.0"})
	s.since(3, "a bad software name", &kmsg.ApiVersionsRequest{ClientSoftwareName: "a b", ClientSoftwareVersion: "1.0"})
	for _, endpoints := range []int8{0, 1, 2, 3} {
		s.every("the cluster", &kmsg.DescribeClusterRequest{EndpointType: endpoints, IncludeClusterAuthorizedOperations: s.IntN(2) == 0, IncludeFencedBrokers: s.IntN(2) == 0})
	}
	quorum := func(name string, partition int32) *kmsg.DescribeQuorumRequest {
		return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
			Topic: name, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: partition}},
		}}}
	}
	s.every("the quorum", quorum("__cluster_metadata", 0))
	s.every("an unknown partition", quorum("__cluster_metadata", 1))
	s.every("an unknown partition", quorum("other", 0))
	s.every("an unknown broker", &kmsg.UnregisterBrokerRequest{BrokerID: 9})

	// None of these can succeed, so no broker dials the listener.
	directory, listeners := [16]byte{1}, []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "127.0.0.1", Port: s.controllerPort()}}
	s.every("another cluster", &kmsg.AddRaftVoterRequest{ClusterID: new("other"), VoterID: 9, VoterDirectoryID: directory, Listeners: listeners, TimeoutMillis: timeoutMillis})
	s.every("no listener", &kmsg.AddRaftVoterRequest{VoterID: 9, VoterDirectoryID: directory, TimeoutMillis: timeoutMillis})
	s.every("another cluster", &kmsg.RemoveRaftVoterRequest{ClusterID: new("other"), VoterID: 9, VoterDirectoryID: directory})
	s.every("an unknown voter", &kmsg.RemoveRaftVoterRequest{VoterID: 9, VoterDirectoryID: directory})

	const upgrade, downgrade = 1, 2
	update := func(name string, level int16, kind int8) kmsg.UpdateFeaturesRequestFeatureUpdate {
		return kmsg.UpdateFeaturesRequestFeatureUpdate{Feature: name, MaxVersionLevel: level, UpgradeType: kind, AllowDowngrade: kind == downgrade}
	}
	features := func(updates ...kmsg.UpdateFeaturesRequestFeatureUpdate) *kmsg.UpdateFeaturesRequest {
		return &kmsg.UpdateFeaturesRequest{TimeoutMillis: timeoutMillis, FeatureUpdates: updates, ValidateOnly: true}
	}
	s.every("nothing", features())
	s.every("the present level", features(update("group.version", 1, upgrade), update("transaction.version", 2, upgrade)))
	s.every("the present metadata version", features(update("metadata.version", 30, upgrade)))
	s.every("too high a level", features(update("group.version", 9, upgrade)))
	s.every("a negative level", features(update("group.version", -1, downgrade)))
	s.every("a lower level as an upgrade", features(update("transaction.version", 1, upgrade)))
	s.every("an unknown feature", features(update("no.such.version", 1, upgrade)))
	s.every("an unknown feature off", features(update("no.such.version", 0, downgrade)))
	s.every("no name", features(update("", 1, upgrade)))
	s.every("one good and one bad", features(update("group.version", 1, upgrade), update("transaction.version", 9, upgrade)))
	s.since(1, "an unknown type", features(update("group.version", 1, 0)))
	s.since(1, "a downgrade", features(update("transaction.version", 1, downgrade))) // Version 0 cannot validate only.
}

// controllerPort returns the port of Kafka's controller.
func (s *session) controllerPort() (port uint16) {
	request := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}}
	awaitOn(s, s.sides[0], "the quorum", request, func(r *kmsg.DescribeQuorumResponse) bool {
		port = r.Nodes[0].Listeners[0].Port
		return true
	})
	return port
}

func replicasScenario(s *session) {
	t := s.newTopic(2)
	s.ask("records", produce(nil, t, 0, s.batch(3).bytes()))
	s.awaitOffloaded(s.sidesIn(tiered), t, 0, 3) // Or its size on disk would be a matter of timing.
	var dir string
	for _, c := range []struct {
		label, topic string
		partition    int32
	}{{"a partition", t.name, 0}, {"an unknown partition", t.name, 7}, {"an unknown topic", s.name(), 0}} {
		partitions := []int32{c.partition}
		dirs := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: c.topic, Partitions: partitions}}}
		s.every(c.label, dirs)
		if dir == "" {
			dir = s.newest(c.label, dirs).(*kmsg.DescribeLogDirsResponse).Dirs[0].Dir
		}
		move := func(to string) *kmsg.AlterReplicaLogDirsRequest {
			return &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
				Dir: to, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: c.topic, Partitions: partitions}},
			}}}
		}
		s.every(c.label, move(dir))
		s.every(c.label+" to an unknown directory", move("/no/such/directory"))
		for _, kind := range []int8{0, 1} {
			s.every(c.label, &kmsg.ElectLeadersRequest{
				ElectionType: kind, TimeoutMillis: timeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: c.topic, Partitions: partitions}},
			})
		}
		reassign := func(replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
			return &kmsg.AlterPartitionAssignmentsRequest{
				TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
					Topic: c.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: c.partition, Replicas: replicas}},
				}},
			}
		}
		s.every(c.label+" stays", reassign([]int32{1}))
		s.every(c.label+" is cancelled", reassign(nil))
		for _, replicas := range [][]int32{{}, {9}, {1, 1}, {-1}} {
			s.every(c.label+" gets bad replicas", reassign(replicas))
		}
		s.every(c.label, &kmsg.ListPartitionReassignmentsRequest{
			TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: c.topic, Partitions: partitions}},
		})
	}
	s.every("no partitions", &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}})
	s.every("all partitions", &kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis})
	s.every("all partitions", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis})
}

type (
	// entity has a name for each type, or nil for the type's default.
	entity      map[string]*string
	quotaFilter = kmsg.DescribeClientQuotasRequestComponent
)

func alterQuota(of entity, key string, value float64) *kmsg.AlterClientQuotasRequest {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value}}}
	for _, kind := range slices.Sorted(maps.Keys(of)) {
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: of[kind]})
	}
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
}

func describeQuotas(strict bool, filters ...quotaFilter) *kmsg.DescribeClientQuotasRequest {
	return &kmsg.DescribeClientQuotasRequest{Components: filters, Strict: strict}
}

// quotasScenario sets quotas only for names that no connection has.
func quotasScenario(s *session) {
	const exact, byDefault, anyName = 0, 1, 2
	user, client := new(s.name()), new(s.name())
	entities := []entity{{"user": user}, {"client-id": client}, {"user": user, "client-id": client}, {"user": user, "client-id": nil}, {"user": nil, "client-id": client}}
	for range 15 {
		request := alterQuota(pick(s, entities...), pick(s, "producer_byte_rate", "consumer_byte_rate", "request_percentage"), float64(1+s.IntN(1000)))
		request.Entries[0].Ops[0].Remove, request.ValidateOnly = s.IntN(4) == 0, s.IntN(6) == 0
		s.ask("a quota", request)
		for range 4 {
			users := pick(s, quotaFilter{EntityType: "user", Match: user}, quotaFilter{EntityType: "user", MatchType: byDefault}, quotaFilter{EntityType: "user", MatchType: anyName})
			clients := pick(s, quotaFilter{EntityType: "client-id", Match: client}, quotaFilter{EntityType: "client-id", MatchType: byDefault}, quotaFilter{EntityType: "client-id", MatchType: anyName})
			s.ask("a filter", describeQuotas(s.IntN(2) == 0, pick(s, []quotaFilter{users}, []quotaFilter{clients}, []quotaFilter{users, clients}, nil)...))
		}
	}
	try := func(label string, request *kmsg.AlterClientQuotasRequest) {
		request.ValidateOnly = true
		s.every(label, request)
	}
	try("zero", alterQuota(entities[0], "producer_byte_rate", 0))
	try("a negative rate", alterQuota(entities[0], "consumer_byte_rate", -1))
	try("a fraction of a byte", alterQuota(entities[0], "producer_byte_rate", 1.5))
	try("a huge rate", alterQuota(entities[0], "producer_byte_rate", 1e30))
	try("a fraction of a percent", alterQuota(entities[0], "request_percentage", 0.5))
	try("an unknown key", alterQuota(entities[0], "no_such_rate", 1))
	try("controller_mutation_rate", alterQuota(entities[0], "controller_mutation_rate", 1))
	try("a user's connection rate", alterQuota(entities[0], "connection_creation_rate", 1))
	try("an ip", alterQuota(entity{"ip": new("127.0.0.1")}, "connection_creation_rate", 1000))
	try("no entity", alterQuota(nil, "producer_byte_rate", 1))
	try("an empty name", alterQuota(entity{"user": new("")}, "producer_byte_rate", 1))
	try("an empty name", alterQuota(entity{"client-id": new("")}, "producer_byte_rate", 1))
	try("an unknown type", alterQuota(entity{"planet": user}, "producer_byte_rate", 1))
	twice := alterQuota(entities[0], "producer_byte_rate", 1)
	twice.Entries[0].Ops = append(twice.Entries[0].Ops, twice.Entries[0].Ops...)
	try("a key twice", twice)
	twice = alterQuota(entities[0], "producer_byte_rate", 1)
	twice.Entries = append(twice.Entries, twice.Entries...)
	try("an entity twice", twice)

	countedQuotas(s)

	named := quotaFilter{EntityType: "user", MatchType: exact, Match: user}
	s.every("an ip", describeQuotas(false, quotaFilter{EntityType: "ip", MatchType: anyName}))
	s.every("an ip and a user", describeQuotas(false, named, quotaFilter{EntityType: "ip", MatchType: anyName}))
	s.every("a type twice", describeQuotas(false, named, named))
	s.every("an unknown type", describeQuotas(false, quotaFilter{EntityType: "planet", MatchType: anyName}))
	s.every("an empty type", describeQuotas(false, quotaFilter{MatchType: anyName}))
	s.every("an exact match without a name", describeQuotas(false, quotaFilter{EntityType: "user"}))
	s.every("a default with a name", describeQuotas(false, quotaFilter{EntityType: "user", MatchType: byDefault, Match: user}))
	s.every("an unknown match", describeQuotas(false, quotaFilter{EntityType: "user", MatchType: 9}))
}
