package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	replicationFactor = 3
	moveInterval      = 5 * time.Second
	// localTail leaves a changing topic with records that are both in the bucket and on its replicas.
	localTail = time.Second
)

// Topic describes a topic.
type Topic struct {
	Name       string
	Partitions int32
	Diskless   bool
	// Tiered keeps nothing on the brokers' disks that has been uploaded.
	Tiered bool
	// Changing is created classic, and then keeps changing its mode. Its clients go by the metadata.
	Changing bool
	Configs  map[string]string

	id    [16]byte
	alias string // Its name in the history, which tells apart topics of the same name.
}

func (t Topic) partition(index int32) history.Partition {
	return history.Partition{Topic: t.alias, Index: index}
}

func (t Topic) all() (partitions []history.Partition) {
	for index := range t.Partitions {
		partitions = append(partitions, t.partition(index))
	}
	return partitions
}

// CreateTopic creates a topic that lasts for the whole run. In the end it is read from every broker.
func (e *Env) CreateTopic(topic *Topic) error {
	err := e.createTopics(topic)
	created := *topic
	e.AtEnd(func(ctx context.Context) { e.audit(ctx, created) })
	return err
}

// createTopics is CreateTopic for topics that their workload audits in its own way.
func (e *Env) createTopics(topics ...*Topic) error {
	c := e.newCaller("setup", 0)
	defer c.close()
	for _, topic := range topics {
		if err := lab.Await(e.running, func() error { return c.create(topic, nil) }); err != nil {
			return fmt.Errorf("create the topic %s: %w", topic.Name, err)
		}
		topic.alias = topic.Name
	}
	if err := e.AwaitWhole(e.running); err != nil {
		return err
	}
	for _, topic := range topics {
		if created := *topic; created.Changing {
			e.keepChanging(created)
		} else if created.Tiered {
			e.AtEnd(func(ctx context.Context) { e.auditTiers(ctx, created) })
		}
	}
	return nil
}

// create makes sure that a topic exists, and learns its id, which is none of those deleted.
func (c *caller) create(topic *Topic, deleted [][16]byte) error {
	wanted := kmsg.CreateTopicsRequestTopic{Topic: topic.Name, NumPartitions: topic.Partitions, ReplicationFactor: replicationFactor}
	if topic.Diskless || len(c.lab.Nodes) < replicationFactor {
		wanted.ReplicationFactor = -1
	}
	for key, value := range c.configsOf(*topic) {
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: millis(requestTimeout), Topics: []kmsg.CreateTopicsRequestTopic{wanted}}
	response, err := call[*kmsg.CreateTopicsResponse](c, c.anyBroker(), request)
	if err != nil {
		return err
	}
	topic.id = response.Topics[0].TopicID
	if err = kerr.ErrorForCode(response.Topics[0].ErrorCode); !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	described, err := c.describe(topic.Name) // An attempt that went unanswered has made it.
	if topic.id = described.TopicID; err == nil && slices.Contains(deleted, topic.id) {
		return errors.New("the broker still shows a deleted topic")
	}
	return err
}

func (c *caller) configsOf(topic Topic) map[string]string {
	configs := map[string]string{}
	if topic.Diskless {
		configs["ursa.storage.enable"] = "true"
	}
	if topic.Tiered {
		configs["remote.storage.enable"], configs["local.retention.ms"] = "true", "0"
	}
	if topic.Changing { // It is tiered once it has been diskless.
		configs["local.retention.ms"] = fmt.Sprint(c.lab.Scaled(localTail).Milliseconds())
	}
	maps.Copy(configs, topic.Configs)
	return configs
}

func (c *caller) grow(topic Topic) error {
	request := &kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: millis(requestTimeout),
		Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic.Name, Count: topic.Partitions}}}
	if _, err := call[*kmsg.CreatePartitionsResponse](c, c.anyBroker(), request); err != nil {
		return err
	}
	_, err := c.locate(topic, topic.Partitions-1) // A repeated request is refused, so look at the result.
	return err
}

// delete names the topic by id, so that a request which arrives late cannot hit its successor.
func (c *caller) delete(topic Topic) error {
	request := &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: millis(requestTimeout), Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: topic.id}}}
	response, err := call[*kmsg.DeleteTopicsResponse](c, c.anyBroker(), request)
	if err != nil || response.Topics[0].ErrorCode == kerr.UnknownTopicID.Code {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// move asks once that a random partition go to random brokers.
func (e *Env) move(c *caller, name string, random *rand.Rand, topic Topic) {
	wanted := kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: random.Int32N(topic.Partitions)}
	for _, i := range random.Perm(lab.Brokers)[:replicationFactor] {
		wanted.Replicas = append(wanted.Replicas, int32(i+1))
	}
	request := &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: millis(requestTimeout),
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic.Name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{wanted}}}}
	_ = e.administer(name, topic.partition(wanted.Partition), fmt.Sprint("move to ", wanted.Replicas), func() error {
		response, err := call[*kmsg.AlterPartitionAssignmentsResponse](c, c.anyBroker(), request)
		if err != nil {
			return err
		}
		if response.ErrorCode != 0 {
			return kerr.ErrorForCode(response.ErrorCode)
		}
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	})
}

// administer makes a change and records it.
func (e *Env) administer(client string, p history.Partition, what string, change func() error) error {
	op := history.Op{Kind: history.Admin, Client: client, Partition: p, Value: what, Start: e.History.Now(), Outcome: history.OK}
	err := change()
	if err != nil {
		op.Outcome, op.Note = history.Unknown, err.Error()
	}
	e.History.Add(op)
	return err
}

// startMover keeps reassigning the partitions of the topics that are classic at least at times.
func (e *Env) startMover(name string, topics []Topic) {
	topics = slices.DeleteFunc(slices.Clone(topics), func(t Topic) bool { return t.Diskless })
	e.Write(func(ctx context.Context, random *rand.Rand) {
		c := e.newCaller(name, 1)
		defer c.close()
		for len(topics) > 0 && lab.Sleep(ctx, e.Scaled(moveInterval)) {
			e.move(c, name, random, pick(random, topics))
		}
	})
}

func millis(d time.Duration) int32 { return int32(d.Milliseconds()) }
