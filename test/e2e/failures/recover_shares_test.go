package failures

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestAShareGroupThatWasResetAndNeverReadSkipsNoNewRecordEither(t *testing.T) {
	c := rig.Briskly(t, rig.Sharing()...)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	rig.CreateTopic(t, c, rig.Diskless, "so-that-there-is-a-copy", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "lost", "lost")
	require.NoError(t, rig.AlterShareStart(t, c, 2))
	rig.AwaitUploads(t, c, 1)
	rig.ProduceValues(t, rig.Client(t, c), "so-that-there-is-a-copy", "v")
	rig.AwaitCopy(t, c)

	recoverAlone(t, c)
	rig.ProduceValues(t, rig.Client(t, c), "t", "a", "b", "c")
	require.Equal(t, "a", string(rig.AcceptRecords(t, rig.Sharer(t, c), 1)[0].Value))
}

func TestAShareGroupSkipsNoNewRecordAfterEveryDiskIsLost(t *testing.T) {
	t.Parallel()
	for _, m := range []rig.Mode{rig.Classic, rig.Diskless} {
		t.Run(string(m), func(t *testing.T) {
			c := rig.Briskly(t, rig.Sharing()...)
			rig.CreateTopic(t, c, m, "t", 1)
			rig.FromEarliest(t, c)
			rig.ProduceValues(t, rig.Client(t, c), "t", "a", "b", "c")
			member := rig.Sharer(t, c)
			rig.AcceptRecords(t, member, 3)
			member.Close()
			rig.AwaitShareStart(t, c, 3, 0)
			rig.AwaitUploads(t, c, 1)
			rig.AwaitCopy(t, c)

			recoverAlone(t, c) // A classic partition is lost, and gives its offsets out again.
			rig.ProduceValues(t, rig.Client(t, c), "t", "d", "e", "f", "g")
			require.Equal(t, []string{"d", "e", "f", "g"}, rig.ValuesOf(rig.AcceptRecords(t, rig.Sharer(t, c), 4)))
		})
	}
}
