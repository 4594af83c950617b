package lab

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// Switchable is a topic whose mode faults may change, so as to catch a broker at a step of that.
type Switchable struct {
	Name string
	// Poke sends one record for partition 0 to a broker. It reports whether the broker held the record back
	// and then refused it, as the leader of a sealed partition does. Only the lane of the nodes may call it.
	Poke func(*Node) (sealed bool)
}

// BeginsOnRelease reports whether the cluster begins with format 1, which refuses tiering and changes of mode.
func (l *Lab) BeginsOnRelease() bool { return l.config.Release != "" }

// ChangeMode asks a broker once that a topic take a mode, and records that.
func (n *Node) ChangeMode(topic string, diskless bool) error {
	op := history.Op{Kind: history.Change, Client: n.String(), Value: history.ModeName(diskless), Outcome: history.OK}
	op.Topic, op.Start = topic, n.lab.History.Now()
	config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: "ursa.storage.enable", Value: new(fmt.Sprint(diskless))}
	response, err := n.ask(adminUser, &kmsg.IncrementalAlterConfigsRequest{
		Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{config},
		}},
	})
	if err == nil {
		err = kerr.ErrorForCode(response.(*kmsg.IncrementalAlterConfigsResponse).Resources[0].ErrorCode)
	}
	if err != nil {
		op.Outcome, op.Note = history.Unknown, err.Error()
	}
	n.lab.History.Add(op)
	return err
}

// Partitions returns a topic's partitions as a broker sees them.
func (n *Node) Partitions(topic string) ([]kmsg.MetadataResponseTopicPartition, error) {
	response, err := n.ask(adminUser, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
	if err != nil {
		return nil, err
	}
	described := response.(*kmsg.MetadataResponse).Topics[0]
	return described.Partitions, kerr.ErrorForCode(described.ErrorCode)
}

// IsDiskless tells a diskless partition by its having one replica. Every classic one in a lab has more.
func IsDiskless(p kmsg.MetadataResponseTopicPartition) bool { return len(p.Replicas) <= 1 }

// AuditModes records an anomaly unless every change of mode comes to an end in a healed cluster.
func (l *Lab) AuditModes(ctx context.Context) {
	err := l.AwaitUpkeep(ctx, func() error {
		for _, n := range l.Nodes {
			changing, err := n.Metric("tarn_changing_partitions")
			if err != nil {
				return err
			}
			if changing > 0 {
				return fmt.Errorf("%s knows of %v partitions that have yet to take their topic's mode", n, changing)
			}
		}
		return nil
	})
	if err != nil {
		l.History.Trouble("cluster", "unchanged", "%v", err)
	}
}
