package actors

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/tracker"
	"github.com/tarnlog/tarn/cluster/group"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
)

// trackingTimeout bounds each wait in a round of the tracker.
const trackingTimeout = 3 * time.Second

func (s *System) spawnTracker() {
	config := tracker.Config{
		Settings: func() *settings.Values { return s.View().Settings },
		Topic: func(id metadata.TopicID) (lag.Topic, bool) {
			if topic := s.View().TopicByID(id); topic != nil {
				return lag.Topic{Name: topic.Name, Settings: topic.Settings}, true
			}
			return lag.Topic{}, false
		},
		Standings: s.standings, Outlines: s.outlines,
		Log: s.config.Log, Metrics: tracker.NewMetrics(s.config.Metrics),
	}
	s.tracker = s.stage.Spawn("tracker", tracker.ErrStopped, func() shell.Behavior { return tracker.New(config) })
}

// standings returns the offsets of the groups that this broker coordinates, tables included.
func (s *System) standings(ctx context.Context) []group.Standing {
	view := s.View()
	asking, cancel := context.WithTimeout(ctx, trackingTimeout)
	defer cancel()
	var all []group.Standing
	answered := map[int32]bool{} // By partition of the offsets topic.
	var mu sync.Mutex
	var asked sync.WaitGroup
	for key, c := range view.coordinators {
		if key.topic != metadata.OffsetsTopic {
			continue
		}
		asked.Go(func() {
			m := &coordinator.Standings{}
			some, err := msg.Ask(asking, c.ref, m, &m.Reply)
			mu.Lock()
			defer mu.Unlock()
			all, answered[key.index] = append(all, some...), err == nil
		})
	}
	asked.Wait()
	s.reportHolds(ctx, view, all, answered)
	for _, topic := range s.tablesCoordinated(view) {
		standing := group.Standing{Group: lag.TableGroupPrefix + topic.Table}
		for i := range int32(len(topic.Partitions)) {
			standing.Offsets = append(standing.Offsets, group.Committed{TopicID: topic.ID, Partition: i, Offset: s.tableCursor(topic, i)})
		}
		all = append(all, standing)
	}
	return all
}

// DescribeSizes describes settings.PartitionBytesKey, if the resource is a diskless topic.
func (s *System) DescribeSizes(view *View, resource Resource) []settings.Description {
	topic := view.Topic(resource.Name)
	if resource.Type != kmsg.ConfigResourceTypeTopic || topic == nil || !topic.Diskless {
		return nil
	}
	sizes := make([]string, len(topic.Partitions))
	for i := range sizes {
		index, _ := s.state.Index(topic.PartitionID(int32(i)))
		if head, ok := index.Extents.First(); ok {
			index.Bytes -= int64(head.Length) - head.BytesFrom(index.Start)
		}
		sizes[i] = strconv.FormatInt(index.Bytes, 10)
	}
	return []settings.Description{{
		Name: settings.PartitionBytesKey, Value: new(strings.Join(sizes, ",")), Source: kmsg.ConfigSourceDefaultConfig, Type: kmsg.ConfigTypeList,
		ReadOnly: true, Doc: "The size of each partition.",
	}}
}
