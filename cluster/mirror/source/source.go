// Package source reads the cluster that a mirror copies from. It sends only requests that read or describe.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// retryTimeout bounds the client's own retries of one request. The mirror has retries of its own.
	retryTimeout = 5 * time.Second
	// maxReplyBytes leaves room for one batch as large as Kafka's default limit on a request.
	maxReplyBytes = 128 << 20
	// namesPerRequest bounds the topics or groups that one request describes.
	namesPerRequest = 500
)

// Source is a client of the other cluster. It is safe for concurrent use.
type Source struct {
	client *kgo.Client
}

// Open returns a source, to which it has yet to connect. A nil dial means TCP.
func Open(name string, spec metadata.MirrorSpec, dial auth.DialFunc) (*Source, error) {
	security, err := settings.SentSecurity(spec.Security)
	if err != nil {
		return nil, err
	}
	options, err := security.ClientOptions(dial)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(spec.Servers...), kgo.ClientID("tarn-mirror-"+name), kgo.DisableClientMetrics(),
		kgo.RetryTimeout(retryTimeout), kgo.BrokerMaxReadBytes(maxReplyBytes), kgo.MetadataMinAge(time.Second),
	)...)
	if err != nil {
		return nil, err
	}
	return &Source{client: client}, nil
}

// Close ends the source's connections.
func (s *Source) Close() { s.client.Close() }

// Cluster is some of the source's topics.
type Cluster struct {
	ID     string
	Topics map[string]Topic
}

// Topic is a topic at the source.
type Topic struct {
	Name     string
	ID       metadata.TopicID
	Internal bool
	Factor   int
	Leaders  []Leader // By partition.
	// Err, unless nil, says why the topic could not be described.
	Err error
}

// Leader is who serves a partition. Node is negative while none does.
type Leader struct {
	Node  int32
	Epoch batch.LeaderEpoch
}

// Describe looks up the named topics, or with nil all that the mirror may describe.
func (s *Source) Describe(ctx context.Context, names []string) (Cluster, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return Cluster{}, explained(err)
	}
	cluster := Cluster{ID: *cmp.Or(response.ClusterID, new("")), Topics: map[string]Topic{}}
	for _, described := range response.Topics {
		if described.Topic != nil {
			cluster.Topics[*described.Topic] = topicOf(described)
		}
	}
	return cluster, nil
}

// explained says what most likely keeps the mirror from talking to its source.
func explained(err error) error {
	switch {
	case errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("the source's listener takes no login, so security.protocol must not have SASL: %w", err)
	case errors.Is(err, kerr.SaslAuthenticationFailed) || errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("the source refuses the login: %w", err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the source does not answer as a broker: check its address, and its security.protocol: %w", err)
	}
	return fmt.Errorf("cannot reach the source: %w", err)
}

func topicOf(described kmsg.MetadataResponseTopic) Topic {
	topic := Topic{
		Name: *described.Topic, ID: described.TopicID, Internal: described.IsInternal,
		Leaders: make([]Leader, len(described.Partitions)), Err: kerr.ErrorForCode(described.ErrorCode),
	}
	for i, p := range described.Partitions {
		if p.Partition < 0 || int(p.Partition) >= len(topic.Leaders) {
			topic.Err = fmt.Errorf("the source lists partition %d among %d", p.Partition, len(topic.Leaders))
			break
		}
		topic.Leaders[p.Partition] = Leader{Node: p.Leader, Epoch: batch.LeaderEpoch(p.LeaderEpoch)}
		if i == 0 || len(p.Replicas) < topic.Factor { // A partition that is being moved has more.
			topic.Factor = len(p.Replicas)
		}
	}
	return topic
}

// ErrGone says that the source does not show a topic that was being copied.
var ErrGone = errors.New("the source no longer has the topic, or no longer lets the mirror describe it")

// Origin returns the topic that one of this cluster is a copy of. If that has been created anew, the error is
// mirror.Diverged.
func (c Cluster) Origin(copied *metadata.Topic) (Topic, error) {
	topic, listed := c.Topics[copied.Name]
	id, none := copied.Origin.SourceID, metadata.TopicID{}
	switch {
	case !listed || errors.Is(topic.Err, kerr.UnknownTopicOrPartition) || errors.Is(topic.Err, kerr.TopicAuthorizationFailed):
		return topic, ErrGone
	case topic.Err != nil:
		return topic, fmt.Errorf("the source cannot describe the topic: %w", topic.Err)
	case id != none && topic.ID != none && topic.ID != id:
		return topic, mirror.Diverged("the topic was deleted at the source, and created again")
	}
	return topic, nil
}

// Configs is a topic's configs, or why they could not be had.
type Configs struct {
	Values map[string]mirror.Config
	Err    error
}

// Configs describes the keys that a mirror follows. It has an entry for each of the topics.
func (s *Source) Configs(ctx context.Context, topics []string) (map[string]Configs, error) {
	all := map[string]Configs{}
	for names := range slices.Chunk(topics, namesPerRequest) {
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, name := range names {
			all[name] = Configs{Err: errUnanswered}
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: mirror.ConfigKeys(),
			})
		}
		response, err := request.RequestWith(ctx, s.client)
		if err != nil {
			return nil, fmt.Errorf("cannot describe the source's configs: %w", err)
		}
		for _, resource := range response.Resources {
			all[resource.ResourceName] = configsOf(resource)
		}
	}
	return all, nil
}

var errUnanswered = errors.New("the source's answer leaves it out")

func configsOf(resource kmsg.DescribeConfigsResponseResource) Configs {
	configs := Configs{Values: map[string]mirror.Config{}, Err: kerr.ErrorForCode(resource.ErrorCode)}
	if errors.Is(configs.Err, kerr.TopicAuthorizationFailed) {
		configs.Err = errors.New("the source's user needs DescribeConfigs on it")
	}
	for _, config := range resource.Configs {
		if config.Value != nil {
			configs.Values[config.Name] = mirror.Config{Value: *config.Value, Own: config.Source == kmsg.ConfigSourceDynamicTopicConfig}
		}
	}
	return configs
}
