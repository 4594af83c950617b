package turn

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestHoldersTakeTurnsWhileVirtualTimePasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lock Lock
		var holders sync.WaitGroup
		began := time.Now()
		for range 3 {
			holders.Go(func() {
				lock.Lock()
				defer lock.Unlock()
				time.Sleep(time.Hour)
			})
		}
		holders.Wait()
		require.Equal(t, 3*time.Hour, time.Since(began))
	})
}
