package partition

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tarnlog/tarn/storage/batch"
)

func TestAnOffsetQueueGivesBackWhatIsDueInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q offsetQueue[batch.Offset]
		var model []batch.Offset
		offsets := rapid.Map(rapid.Int64Range(1, 50), func(n int64) batch.Offset { return batch.Offset(n) })
		add := func(t *rapid.T) {
			end := offsets.Draw(t, "end")
			q.add(end, end)
			model = append(model, end)
			slices.Sort(model)
		}
		take := func(t *rapid.T) {
			reached := offsets.Draw(t, "reached")
			q.takeUpTo(reached, func(end batch.Offset) {
				require.Equal(t, model[0], end)
				model = model[1:]
			})
			require.True(t, len(model) == 0 || model[0] > reached)
			require.Equal(t, len(model), q.len())
		}
		t.Repeat(map[string]func(*rapid.T){"add": add, "add more": add, "take": take})
	})
}
