package tables

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAClassicTopicsTableBackfillsWhatItRetainsAndFollowsItsChangesOfMode(t *testing.T) {
	c := rig.WithTables(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	producer, conn := rig.Client(t, c), rig.Dial(t, c.Addr())
	rig.ProduceValues(t, producer, "t", rig.Numbered(0, 1, 2)...)
	require.Zero(t, rig.Trim(t, conn, "t", 1).ErrorCode)

	require.NoError(t, rig.Alter(t, c, "t", rig.TableOn, rig.JsonValues, "local.retention.ms=0"))
	awaitNumbers(t, catalogAt(c, 1), "1 1", "2 2")
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) { require.Zero(t, state.Lost) })
	require.EqualValues(t, 1, rig.Locate(t, conn, "t", rig.EarliestLocal).Offset, "a table does not tier its topic")

	for n, mode := range []rig.Mode{rig.Diskless, rig.Classic} {
		rig.ChangeMode(t, c, 1, "t", mode)
		rig.ProduceValues(t, producer, "t", rig.Numbered(3+n)...)
	}
	awaitNumbers(t, catalogAt(c, 1), "1 1", "2 2", "3 3", "4 4")
}

func TestAClassicTopicsTableGetsRecordsThatAreDeletedBeforeTheyAreUploaded(t *testing.T) {
	var store *faulty.Store
	c := rig.WithTables(t, tarntest.WrapStore(func(inner object.Store) object.Store {
		store = faulty.Wrap(inner)
		return store
	}))
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TableOn, rig.JsonValues)
	producer, conn := rig.Client(t, c), rig.Dial(t, c.Addr())
	rig.ProduceValues(t, producer, "t", rig.Numbered(0)...)
	awaitNumbers(t, catalogAt(c, 1), "0 0")

	store.Fail(faulty.Put)
	rig.ProduceValues(t, producer, "t", rig.Numbered(1, 2)...)
	require.EqualValues(t, 3, rig.Trim(t, conn, "t", 3).LowWatermark)
	rig.RequireCode(t, kerr.OffsetOutOfRange, rig.FetchFrom(t, conn, "t", 2).ErrorCode)
	rig.ProduceValues(t, producer, "t", rig.Numbered(3)...)
	deletion := rig.AdminDelete(rig.TopicNamed("t"))
	deletion.TimeoutMillis = 1000
	rig.RequireCode(t, kerr.RequestTimedOut, rig.AdminCode(t, conn, deletion))
	require.Equal(t, "false", rig.AdminConfig(t, conn, kmsg.ConfigResourceTypeTopic, "t", "ursa.storage.enable"))

	store.Heal(faulty.Put)
	rig.ProduceValues(t, producer, "t", rig.Numbered(4)...)
	rig.AdminDo(t, conn, rig.AdminDelete(rig.TopicNamed("t")))
	awaitNumbers(t, catalogAt(c, 1), "0 0", "1 1", "2 2", "3 3", "4 4")
}
