// Package probe measures groups' lag and margin from outside a cluster, with standard Kafka requests
// alone, so it works on Apache Kafka too. It joins no group and commits nothing.
package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	// A measurement that a moving leader or log start has spoilt is made again, for this long.
	retryFor, retryPause = 5 * time.Second, 100 * time.Millisecond
	groupsPerRequest     = 200
)

// Filter narrows a measurement. An empty field selects all.
type Filter struct{ Group, Topic string }

// Measure returns a row for each partition in which a group has committed an offset, worst first.
// With an error, it also returns the rows that it could work out. The client may be shared.
func Measure(ctx context.Context, client *kgo.Client, filter Filter) ([]lag.Row, error) {
	for began := time.Now(); ; {
		m := &measurement{client: client, admin: kadm.NewClient(client), topics: map[string]*topic{}}
		rows := m.run(ctx, filter)
		err := m.failure()
		if !m.passing || time.Since(began) > retryFor || !pause.For(ctx, retryPause) {
			return rows, err
		}
	}
}

// measurement is one attempt.
type measurement struct {
	client *kgo.Client
	admin  *kadm.Client
	topics map[string]*topic

	mu       sync.Mutex
	first    error
	failures int
	passing  bool // Another attempt may do better.
}

func (m *measurement) run(ctx context.Context, filter Filter) []lag.Row {
	// Offsets come before the logs' ends, so that no group seems to be ahead of its log.
	m.fetchOffsets(ctx, filter)
	m.describeTopics(ctx)
	m.listBounds(ctx)
	m.readUnread(ctx)
	m.weigh(ctx)

	rows, nowMs := []lag.Row{}, time.Now().UnixMilli()
	for _, p := range m.partitions(nil) {
		for _, c := range p.commits {
			at, policy := p.position(c), lag.PolicyFor(p.topic.settings, c.group)
			unread := p.unread(at.Next(), nowMs)
			if unread != nil && unread.TimestampMs < 0 && policy.Ms >= 0 {
				m.fail(fmt.Errorf("%s: the record at offset %d has no timestamp", p, at.Next()))
				continue
			}
			if unread != nil {
				unread.HeldSinceMs = p.notes.HeldSince(policy, p.found[at.Next()].batchEnd-1)
			}
			row := lag.Assess(nowMs, policy, at, unread).Row(c.group, p.topic.name, p.index)
			row.Position = at
			rows = append(rows, row)
		}
	}
	lag.SortWorstFirst(rows)
	return rows
}

// fetchOffsets needs only ListGroups and OffsetFetch, which know groups of every protocol and state, but for share groups.
func (m *measurement) fetchOffsets(ctx context.Context, filter Filter) {
	groups := []string{filter.Group}
	if filter.Group == "" {
		listed, err := m.admin.ListGroups(ctx)
		if groups = listed.Groups(); err != nil {
			m.fail(fmt.Errorf("list groups: %w", err))
		}
		m.checkCoordinators(ctx)
	}
	for some := range slices.Chunk(groups, groupsPerRequest) {
		var others []string
		for group, fetched := range m.admin.FetchManyOffsets(ctx, some...) {
			// A group that has just gone, or a share group, has no offsets.
			if fetched.Err != nil && !errors.Is(fetched.Err, kerr.GroupIDNotFound) {
				m.fail(fmt.Errorf("fetch the offsets of group %q: %w", group, fetched.Err))
			} else if len(fetched.Fetched) == 0 {
				others = append(others, group)
			}
			fetched.Fetched.Each(func(o kadm.OffsetResponse) {
				switch {
				case filter.Topic != "" && o.Topic != filter.Topic:
				case o.Err != nil:
					m.fail(fmt.Errorf("fetch the offset of group %q in %s-%d: %w", group, o.Topic, o.Partition, o.Err))
				case o.At >= 0:
					p := m.partition(o.Topic, o.Partition)
					p.commits = append(p.commits, commit{group, batch.Offset(o.At)})
				}
			})
		}
		m.fetchShareStarts(ctx, filter, others)
	}
}

// checkCoordinators notices groups that no broker lists, as their partition of the offsets topic has no
// leader. A client that may not describe that topic cannot know.
func (m *measurement) checkCoordinators(ctx context.Context) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: new(metadata.OffsetsTopic)}}
	response, err := request.RequestWith(ctx, m.client)
	if err != nil {
		m.fail(fmt.Errorf("look up the groups' coordinators: %w", err))
		return
	}
	for _, t := range response.Topics {
		if at := slices.IndexFunc(t.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 }); at >= 0 {
			m.fail(fmt.Errorf("list the groups in %s-%d: %w", metadata.OffsetsTopic, t.Partitions[at].Partition, kerr.LeaderNotAvailable))
		}
	}
}

func (m *measurement) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failures++; m.first == nil {
		m.first = err
	}
	m.passing = m.passing || kerr.IsRetriable(err) || errors.Is(err, kerr.OffsetOutOfRange)
}

// drop leaves a partition out of the rest of the measurement, and out of its rows.
func (m *measurement) drop(p *partition, doing string, err error) {
	if !p.dropped {
		p.dropped = true
		m.fail(fmt.Errorf("%s %s: %w", doing, p, err))
	}
}

func (m *measurement) failure() error {
	if m.failures > 1 {
		return fmt.Errorf("%w (and %d more)", m.first, m.failures-1)
	}
	return m.first
}
