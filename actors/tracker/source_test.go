package tracker

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

func TestAMeasurementSaysWhenItsTimesAreOnlyEstimates(t *testing.T) {
	values, _, err := settings.Load(settings.Sources{})
	require.NoError(t, err)
	agoMs := func(age time.Duration) int64 { return time.Now().Add(-age).UnixMilli() }
	var readable []lag.Mark
	source := Source{
		Topic: func(metadata.TopicID) (lag.Topic, bool) {
			return lag.Topic{Name: "t", Settings: values.Topic(nil)}, true
		},
		Outlines: func(_ context.Context, asked map[metadata.PartitionID][]batch.Offset) map[metadata.PartitionID]lag.Outline {
			outline := lag.Outline{End: 100, Units: []lag.Unit{{End: 100, FirstMs: agoMs(24 * time.Hour), LatestMs: agoMs(0)}}}
			if len(asked[metadata.PartitionID{}]) > 0 {
				outline.Marks = readable
			}
			return map[metadata.PartitionID]lag.Outline{{}: outline}
		},
	}
	standings := []group.Standing{{Group: "g", Offsets: []group.Committed{{Offset: 50}}}}

	rows, err := source.Measure(t.Context(), standings)
	require.ErrorContains(t, err, "1 of the times are estimates")
	require.EqualValues(t, 50, rows[0].Lag)

	readable = []lag.Mark{{Offset: 50, Ms: agoMs(time.Hour)}}
	rows, err = source.Measure(t.Context(), standings)
	require.NoError(t, err)
	require.InDelta(t, time.Hour.Seconds(), rows[0].LagSeconds, 60)
}
