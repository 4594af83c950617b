package metadata_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

func TestAHoldGoesByWhatCurrentCoordinatorsSaidOfTheCurrentGroups(t *testing.T) {
	r := withPartition(t, 1, 2)
	name := func(groups string) {
		r.apply(&metadata.SetTopicConfigs{Topic: only.Topic, From: r.Topics.Get(only.Topic).Configs, To: map[string]string{settings.HoldGroupsKey: groups}})
	}
	report := func(group string, epoch batch.LeaderEpoch, offsets ...batch.Offset) {
		r.apply(&metadata.ReportHolds{Reports: []metadata.HoldReport{{Topic: only.Topic, Group: group, Offsets: offsets, Coordinator: only, LeaderEpoch: epoch}}})
	}
	held := func() batch.Offset { return r.Topics.Get(only.Topic).HeldFrom(0, []string{"a", "b"}) }

	name("a,b")
	report("a", 0, 7)
	require.Zero(t, held(), "b has read nothing")
	report("b", 0, 9)
	require.EqualValues(t, 7, held())

	r.fence(1)
	report("a", 0, 8)
	require.EqualValues(t, 7, held(), "that coordinator was replaced")
	report("a", r.p().LeaderEpoch, 3)
	require.EqualValues(t, 3, held())

	name("b")
	name("a,b")
	require.Zero(t, held())
}
