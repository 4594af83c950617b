package parallel_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/parallel"
)

func TestAPanicComesBackToTheWaiterEvenAfterAnError(t *testing.T) {
	group, ctx := parallel.New(t.Context(), 2)
	group.Go(func() error { return errors.New("an earlier failure") })
	group.Go(func() error {
		<-ctx.Done()
		panic("bug")
	})
	defer func() {
		report := fmt.Sprint(recover())
		require.Contains(t, report, "bug")
		require.Contains(t, report, "group_test.go", "the stack is that of the goroutine which panicked")
	}()
	_ = group.Wait()
}

func TestAPanicEndsTheOthersWork(t *testing.T) {
	group, ctx := parallel.New(t.Context(), 2)
	group.Go(func() error {
		<-ctx.Done()
		return nil
	})
	group.Go(func() error { panic("bug") })
	require.Panics(t, func() { _ = group.Wait() })
}
