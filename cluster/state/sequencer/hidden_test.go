package sequencer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

func TestWhereATableStandsInAPartition(t *testing.T) {
	id := metadata.PartitionID{Topic: metadata.TopicID{1}, Index: 1}
	for name, c := range map[string]struct {
		cursors         []batch.Offset // Nil if the table has yet to begin.
		hidden          batch.Offset
		next, committed batch.Offset
	}{
		"yet to begin":                      {next: 10, committed: 10},
		"yet to begin, with records kept":   {hidden: 30, next: 10, committed: 30},
		"under way":                         {cursors: []batch.Offset{0, 20}, next: 20, committed: 20},
		"ahead of this node's index":        {cursors: []batch.Offset{0, 60}, next: 60, committed: 60},
		"overtaken by retention":            {cursors: []batch.Offset{0, 4}, next: 10, committed: 4},
		"in a partition that was added":     {cursors: []batch.Offset{20}, next: 10, committed: 0},
		"among the records kept for it":     {cursors: []batch.Offset{0, 20}, hidden: 30, next: 20, committed: 30},
		"past the records kept for it":      {cursors: []batch.Offset{0, 40}, hidden: 30, next: 40, committed: 40},
		"with some lost and some more kept": {cursors: []batch.Offset{0, 4}, hidden: 30, next: 10, committed: 24},
	} {
		var tables metadata.ByTopic[metadata.TableProgress]
		if c.cursors != nil {
			tables = tables.With(id.Topic, metadata.TableProgress{Cursors: c.cursors})
		}
		index := sequencer.Index{Start: 10, End: 50, Hidden: c.hidden}
		assert.Equal(t, sequencer.TableCursor{Next: c.next, Committed: c.committed}, index.TableCursor(tables, id), name)
	}
}
