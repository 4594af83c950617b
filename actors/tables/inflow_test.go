package tables

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestABusyTableCommitsAsOftenAsItsBufferFillsAndAQuietOneByItsInterval(t *testing.T) {
	var f inflow
	began, interval := time.Now(), 10*time.Second
	f.note(began, 0.1, true)
	require.Equal(t, interval, f.shorten(interval))
	for range 3 {
		f.note(began.Add(interval), 1, false)
	}
	f.note(began.Add(interval), 1, true)
	require.Equal(t, 2*time.Second, f.shorten(interval))
	f.note(began.Add(2*interval), 1e-12, true)
	require.Equal(t, 2*time.Hour, f.shorten(2*time.Hour))
}
