package planner

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

func TestLogCompactionSparesEachUnreadRecordForTheTablesHold(t *testing.T) {
	const day = int64(24 * time.Hour / time.Millisecond)
	id, object := metadata.PartitionID{}, sequencer.Object{Format: 1}
	var extents []sequencer.Extent
	for offset, timestampDay := range []int64{1, 100, 104} { // The first is far older than its stay.
		base := batch.Offset(offset)
		extents = append(extents, sequencer.Extent{Object: object, Base: base, End: base + 1, MaxTimestamp: timestampDay * day})
	}
	image := metadata.NewImage(metadata.Globals{}, nil, nil).WithProgress(id.Topic, metadata.TableProgress{CurrentMs: 99 * day})
	thawed := sequencer.Thaw(
		[]sequencer.Stored{{ID: id, End: 3, Extents: extents, Producers: new(producer.Table)}},
		sequencer.StoredLedger{Objects: []sequencer.StoredObject{{Object: object, Entry: sequencer.Entry{AddedMs: 105 * day}}}},
	)
	p := &Planner{Survey: thawed.Survey(image)}
	topic := &settings.Topic{MinCompactionLagMs: 2 * day, Table: settings.Table{Enable: true, MaxHold: 7 * 24 * time.Hour}}
	for today, want := range map[int64]batch.Offset{107: 0, 108: 0, 109: 1, 110: 2, 113: 2, 114: 3} {
		require.Equal(t, want, p.sparedFrom(id, topic, today*day), "on day %d", today)
	}
}
