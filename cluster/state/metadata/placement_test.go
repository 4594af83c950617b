package metadata_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func TestPlacementSpreadsLeadersAndReplicasEvenlyOverAllRacks(t *testing.T) {
	for _, layout := range []string{"aaa", "aaaaa", "abc", "aabb", "aabbcc", "abcabcabc", "abcde"} {
		racks := strings.Split(layout, "")
		r, distinct := newRig(t, racks...), map[string]bool{}
		for _, rack := range racks {
			distinct[rack] = true
		}
		perBroker := 2 * (len(racks) - 1)
		placed, err := r.Place(perBroker*len(racks), 3, 7)
		require.NoError(t, err)

		leads, holds := map[metadata.NodeID]int{}, map[metadata.NodeID]int{}
		for _, replicas := range placed {
			require.Len(t, nodes{}.With(replicas...), 3)
			leads[replicas[0]]++
			covered := map[string]bool{}
			for _, id := range replicas {
				holds[id]++
				covered[r.Nodes[id].Rack] = true
			}
			assert.Len(t, covered, min(len(distinct), 3), "racks %s, replicas %v", layout, replicas)
		}
		for id := range r.Nodes {
			assert.Equal(t, perBroker, leads[id], "racks %s, broker %d", layout, id)
			assert.Equal(t, 3*perBroker, holds[id], "racks %s, broker %d", layout, id)
		}
	}
}

func TestOneBrokersPartitionsFailOverToAllTheOthers(t *testing.T) {
	placed, err := newRig(t, "", "", "", "").Place(12, 2, 0)
	require.NoError(t, err)
	var successors nodes
	for _, replicas := range placed {
		if replicas[0] == 1 {
			successors = successors.With(replicas[1])
		}
	}
	assert.ElementsMatch(t, nodes{2, 3, 4}, successors)
}

func TestFencedBrokersGetReplicasOnlyWhenTheLiveOnesAreTooFew(t *testing.T) {
	r := newRig(t, "a", "b", "c")
	r.fence(2)
	for factor, want := range map[int]nodes{2: {1, 3}, 3: {1, 2, 3}} {
		placed, err := r.Place(4, factor, 0)
		require.NoError(t, err)
		for _, replicas := range placed {
			assert.ElementsMatch(t, want, replicas)
			assert.True(t, r.IsLive(replicas[0]))
		}
	}
	_, err := r.Place(1, 4, 0)
	assert.ErrorIs(t, err, kerr.InvalidReplicationFactor)
}
