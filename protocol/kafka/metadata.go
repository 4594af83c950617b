package kafka

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(describeMetadata, versions{0, 13}, perResource) }

// autoCreateTimeout bounds the wait for topics that a request causes to be created.
const autoCreateTimeout = 3 * time.Second

func describeMetadata(c *call, request *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	uncreated := createMissing(c, request)
	view, response := c.system.View(), kmsg.NewPtrMetadataResponse()
	response.ClusterID, response.ControllerID = new(c.system.ClusterID()), adminBroker(c, view)
	for _, node := range visibleBrokers(c, view) {
		at, _ := c.endpoint(node)
		response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(node.ID), Host: at.Host, Port: at.Port, Rack: rackOf(node)})
	}
	if request.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = operationsOn(c, acl.Cluster())
	}

	wanted := request.Topics
	if wanted == nil || (request.Version == 0 && len(wanted) == 0) {
		for _, topic := range view.SortedTopics() {
			if c.May(acl.Describe, acl.Topic(topic.Name)) {
				wanted = append(wanted, kmsg.MetadataRequestTopic{Topic: &topic.Name})
			}
		}
	}
	owners, seen := ownersFor(c, view), mentions[partitionKey]{}
	for _, asked := range wanted {
		described := kmsg.NewMetadataResponseTopic()
		described.Topic, described.TopicID = asked.Topic, asked.TopicID
		key, topic, err := partitionKey{id: asked.TopicID}, view.TopicByID(asked.TopicID), errUnknownTopicID
		if byName(asked) {
			key, topic = partitionKey{topic: *asked.Topic}, view.TopicByName(*asked.Topic)
			err = cmp.Or[error](metadata.CheckTopicName(*asked.Topic), uncreated[*asked.Topic], kerr.UnknownTopicOrPartition)
		} else if request.Version < 12 { // Lookup by id came later than its field, and the name cannot be null yet.
			topic, err, described.Topic = nil, kerr.InvalidRequest, new("")
		}
		if seen.again(key) {
			continue
		}
		resource, named := acl.Topic(key.topic), topic != nil || byName(asked)
		if topic != nil {
			resource.Name = topic.Name
		}
		if named && c.Authorize(acl.Describe, resource) != nil {
			topic, err = nil, resource.Denial()
		}
		if topic == nil {
			described.ErrorCode = refusal.Code(err)
		} else {
			describeTopic(c, &described, view, topic, owners)
		}
		if request.IncludeTopicAuthorizedOperations && named && described.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			described.AuthorizedOperations = operationsOn(c, resource)
		}
		response.Topics = append(response.Topics, described)
	}
	return response
}

func byName(asked kmsg.MetadataRequestTopic) bool {
	return asked.Topic != nil && asked.TopicID == [16]byte{}
}

// createMissing creates the topics that the request may cause to be, and says why any was not.
func createMissing(c *call, request *kmsg.MetadataRequest) (uncreated map[string]error) {
	view := c.system.View()
	missing := func(asked kmsg.MetadataRequestTopic) bool {
		return byName(asked) && view.Topic(*asked.Topic) == nil && metadata.CheckTopicName(*asked.Topic) == nil &&
			c.May(acl.Describe, acl.Topic(*asked.Topic))
	}
	if !slices.ContainsFunc(request.Topics, missing) {
		return nil
	}
	if (request.Version >= 4 && !request.AllowAutoTopicCreation) || !settings.AutoCreateTopicsEnable.Of(view.Settings) {
		c.system.Refresh(c.ctx) // Another broker may have created it a moment ago.
		return nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, autoCreateTimeout)
	defer cancel()
	uncreated = map[string]error{}
	if !c.May(acl.Create, acl.Cluster()) {
		view = c.system.Refresh(ctx) // A denial is fatal to clients, and the topic may be only news here.
	}
	for _, asked := range request.Topics {
		if !missing(asked) {
			continue
		}
		err := c.authorizeUnless(acl.Create, acl.Create, acl.Topic(*asked.Topic))
		if err != nil {
			uncreated[*asked.Topic] = err
			continue
		}
		if err = ctx.Err(); err == nil {
			err = createWithinQuota(ctx, c, *asked.Topic)
		}
		if err != nil && (ctx.Err() != nil || errors.Is(err, kerr.RequestTimedOut)) {
			err = kerr.LeaderNotAvailable
		}
		uncreated[*asked.Topic] = err
	}
	spreadChangesSince(c, view)
	return uncreated
}

// createWithinQuota creates a topic with the defaults. A client that is over its quota is told what makes it ask again.
func createWithinQuota(ctx context.Context, c *call, name string) error {
	limit := mutations{call: c, refusable: true, free: metadata.IsInternal(name)}
	if limit.admit() != nil {
		return kerr.LeaderNotAvailable
	}
	err := c.system.AutoCreateTopic(ctx, name)
	if created := c.system.View().Topic(name); err == nil && created != nil {
		limit.charge(len(created.Partitions))
	}
	return err
}

func describeTopic(c *call, described *kmsg.MetadataResponseTopic, view *supervisor.View, topic *supervisor.Topic, owners metadata.Owners) {
	described.Topic, described.TopicID, described.IsInternal = &topic.Name, topic.ID, metadata.IsInternal(topic.Name)
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i := range described.Partitions {
		p := topic.Leadership(int32(i), owners)
		leader, err := reachableLeader(c, view, p)
		described.Partitions[i] = kmsg.MetadataResponseTopicPartition{
			ErrorCode: refusal.Code(err), Partition: int32(i), Leader: leader, LeaderEpoch: int32(p.LeaderEpoch),
			Replicas: p.Replicas.Int32s(), ISR: p.ISR.Int32s(), OfflineReplicas: offlineReplicas(view, p),
		}
	}
}

// reachableLeader returns a partition's leader, or -1 and the reason why this client has none.
func reachableLeader(c *call, view *supervisor.View, p *metadata.Partition) (int32, error) {
	if p.Leader == metadata.NoNode {
		return -1, kerr.LeaderNotAvailable
	}
	if _, reachable := c.endpoint(view.Nodes[p.Leader]); reachable {
		return int32(p.Leader), nil
	}
	if asked, ok := c.wire.Request.(*kmsg.MetadataRequest); ok && asked.Version < 6 {
		return -1, kerr.LeaderNotAvailable
	}
	return -1, kerr.ListenerNotFound
}

func offlineReplicas(view *supervisor.View, p *metadata.Partition) []int32 {
	return p.Replicas.Where(func(id metadata.NodeID) bool { return !view.CanServe(p, id) }).Int32s()
}

// visibleBrokers lists the live brokers that serve this client's listener. If there is none, it
// lists this one, so that the client keeps somewhere to ask.
func visibleBrokers(c *call, view *supervisor.View) []*metadata.Node {
	brokers := slices.DeleteFunc(view.LiveBrokers(), func(node *metadata.Node) bool {
		_, serves := c.endpoint(node)
		return !serves
	})
	if self := view.Nodes[c.system.ID]; len(brokers) == 0 && self != nil {
		return append(brokers, self)
	}
	return brokers
}

// adminBroker is the controller id that clients are given. Any broker takes admin requests, and the
// one that answered is the surest to be alive.
func adminBroker(c *call, view *supervisor.View) int32 {
	if brokers := visibleBrokers(c, view); !view.IsLive(c.system.ID) && len(brokers) > 0 {
		return int32(brokers[0].ID)
	}
	return int32(c.system.ID)
}

// ownersFor returns the brokers among which this client's diskless partitions are spread.
func ownersFor(c *call, view *supervisor.View) metadata.Owners {
	return view.Owners(c.wire.Conn.Listener, zoneOf(c.clientID))
}

// zoneOf finds the zone in a client id such as "orders,zone_id=z2".
func zoneOf(clientID string) string {
	for token := range strings.SplitSeq(clientID, ",") {
		if zone, ok := strings.CutPrefix(strings.TrimSpace(token), "zone_id="); ok {
			return strings.TrimSpace(zone)
		}
	}
	return ""
}
