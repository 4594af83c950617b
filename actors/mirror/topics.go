package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/mirror/source"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

const (
	// maxNamed bounds the topics that one message names.
	maxNamed = 5
	// disklessFactor is what a classic copy of a diskless topic gets, whose source shows one replica.
	disklessFactor = 3
)

// sortTopics returns the source's topics that a mirror should have, and those of them whose names are taken here.
// It passes over a topic that another mirror copies, or has copied and promoted.
func sortTopics(image *metadata.Image, name string, selection mirror.Selection, cluster source.Cluster) (wanted, taken []string) {
	for _, topic := range slices.Sorted(maps.Keys(cluster.Topics)) {
		theirs, ours := cluster.Topics[topic], image.Topic(topic)
		switch {
		case ours != nil && ours.Origin != nil && ours.Origin.Mirror == name:
			wanted = append(wanted, topic)
		case theirs.Internal || !selection.Takes(topic):
		case ours == nil:
			wanted = append(wanted, topic)
		case ours.Origin == nil || ours.Origin.SourceID != theirs.ID:
			taken = append(taken, topic)
		}
	}
	return wanted, taken
}

func describeTaken(topics []string) string {
	names := strings.Join(topics[:min(len(topics), maxNamed)], ", ")
	if len(topics) > maxNamed {
		names += fmt.Sprintf(" and %d more", len(topics)-maxNamed)
	}
	return fmt.Sprintf("this cluster has topics of its own with names that the mirror needs: %s. Delete them, or leave them out with --exclude", names)
}

// followTopics creates, grows and configures the mirror's topics. Some of the errors that it returns are nil.
func (s *steward) followTopics(ctx context.Context, m *metadata.Mirror, cluster source.Cluster) []error {
	selection, err := mirror.Select(m.Spec)
	if err != nil {
		return []error{err}
	}
	view := s.Node.View()
	wanted, taken := sortTopics(view.Image, s.name, selection, cluster)
	configs, err := s.source.Configs(ctx, wanted)
	if err != nil {
		return []error{err}
	}
	problems, defaults := make([]error, len(wanted)), mirror.DefaultsOf(view.Settings)
	changes, _ := parallel.New(ctx, parallelChanges)
	for i, name := range wanted {
		theirs, ours := cluster.Topics[name], view.Topic(name)
		if ours != nil {
			if _, err := cluster.Origin(ours); err != nil { // Its partitions report that.
				continue
			}
		}
		changes.Run(func() {
			err := cmp.Or(theirs.Err, configs[name].Err)
			if err == nil && ours == nil {
				err = s.create(ctx, m, theirs, configs[name].Values, defaults)
			} else if err == nil {
				err = s.update(ctx, ours, theirs, defaults.Follow(configs[name].Values))
			}
			problems[i] = failedTo(fmt.Sprintf("follow the topic %q", name), err)
		})
	}
	changes.Join()
	if len(taken) > 0 {
		problems = append(problems, errors.New(describeTaken(taken)))
	}
	return problems
}

func (s *steward) create(ctx context.Context, m *metadata.Mirror, theirs source.Topic, configs map[string]mirror.Config, defaults mirror.Defaults) error {
	origin := &metadata.Origin{Mirror: s.name, SourceID: theirs.ID, BeganMs: time.Now().UnixMilli(), Configs: defaults.Follow(configs)}
	wants := make([]source.Want, len(theirs.Leaders))
	for i := range wants {
		wants[i] = theirs.Want(int32(i))
	}
	// A partition whose start cannot be had counts from 0, so its deleted records are reported as missed.
	for _, answer := range s.source.Offsets(ctx, wants) {
		origin.Partitions = append(origin.Partitions, metadata.PartitionOrigin{From: max(answer.Offsets.Start, 0)})
	}
	spec := plan.TopicSpec{Name: theirs.Name, Partitions: int32(len(wants)), Factor: plan.Default, Configs: maps.Clone(origin.Configs)}
	sourceFactor := theirs.Factor
	if configs[settings.DisklessKey].Value == "true" {
		sourceFactor = disklessFactor
	}
	return s.Node.Change(ctx, false, func(c plan.Cluster) (state.Record, error) {
		if m.Spec.Diskless {
			spec.Configs[settings.DisklessKey] = "true"
		} else { // The copy is as durable as its source, as far as there are brokers for that.
			spec.Factor = int16(max(min(sourceFactor, len(c.Brokers())), int(settings.DefaultReplicationFactor.Of(c.Settings))))
		}
		record, err := c.NewTopic(spec)
		if err != nil {
			return nil, err
		}
		record.Origin = origin
		return record, nil
	})
}

func (s *steward) update(ctx context.Context, ours *metadata.Topic, theirs source.Topic, configs map[string]string) error {
	if len(theirs.Leaders) > len(ours.Partitions) {
		err := s.Node.Change(ctx, false, func(c plan.Cluster) (state.Record, error) {
			return c.MoreMirroredPartitions(s.name, ours.Name, len(theirs.Leaders))
		})
		if err != nil {
			return err
		}
	}
	changes := mirror.Changes(ours.Origin.Configs, configs)
	if len(changes) == 0 {
		return nil
	}
	return s.Node.Change(ctx, false, func(c plan.Cluster) (state.Record, error) {
		record, err := c.EditConfigs(plan.ConfigEdit{Resource: plan.Resource{Type: kmsg.ConfigResourceTypeTopic, Name: ours.Name}, Changes: changes})
		if err != nil {
			return nil, err
		}
		record.(*metadata.SetTopicConfigs).Followed = &configs
		return record, nil
	})
}
