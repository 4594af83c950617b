package group_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/consumer"
)

// consumerRig is a rig whose topics have partitions: four in "orders" and two in "refunds".
type consumerRig struct {
	*rig
	sizes    map[string]int32
	catalog  *group.Catalog
	settings group.ConsumerSettings
	policy   *acl.Policy
	acls     acl.Set
}

func newConsumerRig(t *testing.T) *consumerRig {
	r := &consumerRig{
		sizes: map[string]int32{"orders": 4, "refunds": 2},
		settings: group.ConsumerSettings{
			SessionTimeout: session, HeartbeatInterval: time.Second, MaxSize: 100, Assignors: []string{"uniform", "range"}, Upgrade: true, Downgrade: true,
		},
	}
	cataloged := map[string]assignor.Topic{}
	r.rig = newRig(t, func(c *group.Config) {
		c.Consumers = func(string) group.ConsumerSettings { return r.settings }
		c.Catalog = func() *group.Catalog {
			topics := map[string]assignor.Topic{}
			for name, id := range r.topics {
				topics[name] = assignor.Topic{ID: id, Partitions: r.sizes[name]}
			}
			r.catalog = withOnly(r.catalog, cataloged, topics).Under(r.policy, r.acls)
			return r.catalog
		}
	})
	return r
}

// modern is a member of the consumer protocol, which says everything in each heartbeat.
type modern struct {
	*consumerRig
	request consumer.HeartbeatRequest
}

func (r *consumerRig) modern(id string) *modern {
	return &modern{r, consumer.HeartbeatRequest{
		Group: "g", Identity: group.Identity{MemberID: id}, Topics: []string{"orders"}, RebalanceTimeout: new(rebalanceTimeout),
		Owned: []group.TopicPartitions{},
	}}
}

func (m *modern) send(changes ...func(*consumer.HeartbeatRequest)) answer[consumer.HeartbeatResult] {
	request := m.request
	for _, change := range changes {
		change(&request)
	}
	return ask[consumer.HeartbeatResult](m.rig, on(m.machine, consumer.Heartbeat), request)
}

func atEpoch(epoch int32) func(*consumer.HeartbeatRequest) {
	return func(r *consumer.HeartbeatRequest) { r.Epoch = epoch }
}

// beat sends a heartbeat, adopts what the reply says, and returns the member's partitions by topic.
func (m *modern) beat() map[string][]int32 {
	m.Helper()
	result, shares := m.send().ok(), map[string][]int32{}
	m.request.Epoch, m.request.Owned = result.Epoch, append([]group.TopicPartitions{}, *result.Assignment...)
	for _, topic := range m.request.Owned {
		name := "gone"
		for known, id := range m.topics {
			if id == topic.ID {
				name = known
			}
		}
		shares[name] = topic.Partitions
	}
	return shares
}

func (m *modern) gets(partitions ...int32) {
	m.Helper()
	require.Equal(m, partitions, m.beat()["orders"])
}

func (m *modern) commit(epoch, partition int32) answer[[]error] {
	offset := m.at("orders", 5)
	offset.Partition = partition
	return ask[[]error](m.rig, m.machine.Commit, group.CommitRequest{Group: "g", Identity: m.request.Identity, Generation: epoch, Offsets: []group.Offset{offset}})
}

// pair makes a stable group in which a has partitions 0 and 1, and b has 2 and 3.
func (r *consumerRig) pair(a, b *modern) {
	r.Helper()
	a.gets(0, 1, 2, 3)
	b.gets()
	a.gets(0, 1)
	a.gets(0, 1)
	b.gets(2, 3)
}

func (r *consumerRig) consumers() consumer.Description {
	r.Helper()
	return ask[consumer.Description](r.rig, on(r.machine, consumer.Describe), "g").ok()
}

func (r *consumerRig) listed(kind string, state group.State) {
	r.Helper()
	require.Equal(r, []group.Listing{{Group: "g", State: state, Type: kind, ProtocolType: "consumer"}},
		r.machine.List(group.Filter{Types: []string{kind}, States: []string{string(state)}}))
}

// owning is the metadata of a classic member that has these partitions of "orders".
func owning(partitions ...int32) []byte {
	return (&kmsg.ConsumerMemberMetadata{
		Version: 1, Topics: []string{"orders"}, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "orders", Partitions: partitions}},
	}).AppendTo(nil)
}

func assigning(partitions ...int32) []byte {
	return (&kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "orders", Partitions: partitions}}}).AppendTo(nil)
}

func assigned(result group.SyncResult) (partitions []int32) {
	var assignment kmsg.ConsumerMemberAssignment
	if assignment.ReadFrom(result.Assignment) == nil && len(assignment.Topics) > 0 {
		partitions = assignment.Topics[0].Partitions
	}
	return partitions
}

// classicOwner makes a classic group whose one member has the given assignment.
func (r *consumerRig) classicOwner(assignment []byte) *client {
	c := r.client("old")
	r.gather(c)
	ask[group.SyncResult](r.rig, r.machine.Sync, group.SyncRequest{
		Group: "g", Identity: c.request.Identity, Generation: c.generation, Assignments: map[string][]byte{c.request.MemberID: assignment},
	}).ok()
	return c
}

// rejoinOwning takes a classic member of a consumer group through a rebalance, and returns its share.
func (c *client) rejoinOwning(partitions ...int32) []int32 {
	c.Helper()
	c.request.Protocols = []group.Protocol{{Name: "range", Metadata: owning(partitions...)}}
	c.joined(c.join())
	return assigned(c.sync().ok())
}

// withOnly brings a catalog, which may be nil, in line with the topics. Those that have gone were among known.
func withOnly(catalog *group.Catalog, known, topics map[string]assignor.Topic) *group.Catalog {
	if catalog == nil {
		catalog = new(group.Catalog)
	}
	for name, topic := range known {
		if topics[name].ID != topic.ID {
			catalog = catalog.Without(topic.ID)
			delete(known, name)
		}
	}
	for name, topic := range topics {
		catalog, known[name] = catalog.With(name, topic), topic
	}
	return catalog
}
