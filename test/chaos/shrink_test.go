package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestShrinkingKeepsJustTheStepsThatAFailureNeeds(t *testing.T) {
	var steps []string
	for i := range 70 {
		steps = append(steps, fmt.Sprint("nodes.", i))
	}
	tries := 0
	fails := func(kept []string) bool {
		tries++
		return slices.Contains(kept, "nodes.3") && slices.Contains(kept, "nodes.41")
	}
	require.Equal(t, []string{"nodes.3", "nodes.41"}, shrink(steps, 100, fails))

	tries = 0
	partly := shrink(steps, 5, fails)
	require.Equal(t, 5, tries)
	require.Less(t, len(partly), len(steps))
	require.True(t, fails(partly))
}

func TestShrinkingFollowsOnlyTheSameFailure(t *testing.T) {
	const lost = "FAIL: [conflict ×2 lost ×3]; 10 sends acknowledged"
	require.True(t, failAlike(lost, "FAIL: [lost ×1]; 7 sends acknowledged"))
	require.False(t, failAlike(lost, "FAIL: [lost-key ×1 stalled ×1]; 7 sends acknowledged"))
	require.True(t, failAlike("FAIL: panic: boom", "FAIL: panic: boom"))
	require.False(t, failAlike("FAIL: panic: boom", "chaos: no fault was injected"))
}
