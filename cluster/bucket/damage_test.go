package bucket

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

func TestADamagedObjectIsTriedAgainSoonAndThenEverLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		damage := &Damage{Indexed: func(sequencer.Object) bool { return true }}
		var pauses []int
		for range 10 {
			require.Error(t, damage.note(&DamageError{}))
			seconds := 0
			for ; len(damage.Recent()) > 0; seconds++ {
				require.Error(t, damage.note(&DamageError{}), "a consumer that keeps asking prolongs nothing")
				time.Sleep(time.Second)
			}
			pauses = append(pauses, seconds)
		}
		require.Equal(t, []int{2, 4, 8, 16, 32, 64, 128, 256, 300, 300}, pauses)
	})
}
