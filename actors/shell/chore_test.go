package shell_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/actors/shell"
)

func TestAChoreIsBegunAgainAfterAPanicAndWaitedForWhenStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs, ended atomic.Int32
		ref := shell.NewStage(zerolog.Nop(), prometheus.NewRegistry()).Run("chore", func(ctx context.Context) {
			if runs.Add(1) == 1 {
				panic("a bug")
			}
			<-ctx.Done()
			time.Sleep(time.Second)
			ended.Add(1)
		})
		time.Sleep(time.Minute)
		require.EqualValues(t, 2, runs.Load())

		<-ref.Stop()
		require.EqualValues(t, 1, ended.Load())
	})
}
