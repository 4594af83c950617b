package state

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func TestTheDigestAndItsIndexSurviveASnapshot(t *testing.T) {
	original, restored := New(), New()
	original.Apply(4, Encode(&metadata.RegisterNode{Node: metadata.Node{ID: 1}}))
	rejected := original.Apply(9, Encode(&metadata.UnregisterNode{Node: 2}))
	require.Error(t, rejected.(Outcome).Err)
	var snapshot bytes.Buffer
	require.NoError(t, original.Snapshot()(&snapshot))
	require.NoError(t, restored.Restore(&snapshot))

	sumAt := func(s *State, wanted uint64) []byte {
		index, sum, err := s.Digest()
		require.NoError(t, err)
		require.Equal(t, wanted, index)
		return sum
	}
	require.Equal(t, sumAt(original, 9), sumAt(restored, 9))
	original.Apply(10, Encode(&metadata.RegisterNode{Node: metadata.Node{ID: 2}}))
	restored.Apply(10, Encode(&metadata.RegisterNode{Node: metadata.Node{ID: 3}}))
	require.NotEqual(t, sumAt(original, 10), sumAt(restored, 10))
}
