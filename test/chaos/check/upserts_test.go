package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/chaos/history"
)

func TestATableOfCurrentStateMustEqualItsLogReplayed(t *testing.T) {
	entry := func(key, value string, ms int64) history.Entry {
		return history.Entry{Record: history.Record{Value: value}, Key: key, Tombstone: value == "", TimestampMs: ms}
	}
	older, newer, deleted := entry("a", "1", 1), entry("a", "2", 2), entry("b", "3", 3)
	kinds := func(state ...history.Entry) (kinds []string) {
		log := []history.Entry{newer, entry("b", "", 4), older, deleted}
		for _, anomaly := range Upserts(history.History{{Kind: history.Upserted, Entries: log, State: state}}) {
			kinds = append(kinds, anomaly.Name)
		}
		return kinds
	}
	require.Empty(t, kinds(newer))
	require.Equal(t, []string{"missing-key"}, kinds())
	require.Equal(t, []string{"stale-row", "duplicate-key", "undeleted-row"}, kinds(older, newer, deleted))
}
