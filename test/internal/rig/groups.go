package rig

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/tarntest"
)

// GroupMember consumes the topic "orders" in the group "g", and notes which partitions it holds.
type GroupMember struct {
	*kgo.Client
	mu      sync.Mutex
	held    map[int32]bool
	givenUp int
}

func NewGroupMember(t *testing.T, c *tarntest.Cluster, options ...kgo.Opt) *GroupMember {
	m := &GroupMember{held: map[int32]bool{}}
	giveUp := func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, partition := range topics["orders"] {
			delete(m.held, partition)
			m.givenUp++
		}
	}
	take := func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, partition := range topics["orders"] {
			m.held[partition] = true
		}
	}
	m.Client = Client(t, c, append([]kgo.Opt{
		kgo.ConsumerGroup("g"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit(), kgo.HeartbeatInterval(50 * time.Millisecond),
		kgo.OnPartitionsAssigned(take), kgo.OnPartitionsRevoked(giveUp), kgo.OnPartitionsLost(giveUp),
	}, options...)...)
	return m
}

func (m *GroupMember) Partitions() (held []int32, givenUp int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.held)), m.givenUp
}

func (m *GroupMember) Read(t *testing.T, count int) (values []string) {
	t.Helper()
	for ctx := Patient(t); len(values) < count; {
		fetches := m.PollRecords(ctx, count-len(values))
		require.NoError(t, fetches.Err())
		values = append(values, ValuesOf(fetches.Records())...)
	}
	return values
}

func CommitAsAdmin(t *testing.T, adm *kadm.Client, group, topic string, at int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, at, -1)
	require.NoError(t, adm.CommitAllOffsets(Patient(t), group, offsets))
}

// GroupOffsets returns where a group is in partition 0 of each topic.
func GroupOffsets(t *testing.T, adm *kadm.Client, group string) map[string]int64 {
	t.Helper()
	fetched, err := adm.FetchOffsets(Patient(t), group)
	require.NoError(t, err)
	offsets := map[string]int64{}
	for topic, partitions := range fetched {
		offsets[topic] = partitions[0].At
	}
	return offsets
}
