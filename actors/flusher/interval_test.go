package flusher_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestABatchWithAShorterIntervalHastensOnlyItsOwnFlush(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.write(nil, 1)
		r.commit()

		began := time.Now()
		r.write(nil, 1)
		r.writeWithin(interval/4, nil, 1)
		r.write(nil, 1)
		require.Equal(t, 3, r.commit())
		require.Equal(t, interval/4, time.Since(began))

		began = time.Now()
		r.write(nil, 1)
		require.Equal(t, 1, r.commit())
		require.Equal(t, interval, time.Since(began))
	})
}
