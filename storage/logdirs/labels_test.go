package logdirs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALabelIsMendedOnlyIfItIsCloseToItsTopics(t *testing.T) {
	for title, c := range map[string]struct {
		flipped    []int
		currentID  [16]byte
		checkpoint bool
		mended     bool
	}{
		"a byte of the prefix":              {flipped: []int{3}, currentID: name(0).TopicID, mended: true},
		"a byte of the id":                  {flipped: []int{30}, currentID: name(0).TopicID, mended: true},
		"three bytes":                       {flipped: []int{28, 29, 30}, currentID: name(0).TopicID},
		"a later topic of the same name":    {currentID: [16]byte{9, 9, 9, 9}},
		"a checkpoint that names its topic": {flipped: []int{30}, currentID: name(0).TopicID, checkpoint: true},
	} {
		t.Run(title, func(t *testing.T) {
			b := newBroker(t)
			folder := filepath.Join(b.create(0), name(0).String())
			if !c.checkpoint {
				require.NoError(t, os.Remove(filepath.Join(folder, "tarn.state")))
			}
			label, err := os.ReadFile(filepath.Join(folder, "partition.metadata"))
			require.NoError(t, err)
			for _, position := range c.flipped {
				label[position] ^= 2
			}
			require.NoError(t, os.WriteFile(filepath.Join(folder, "partition.metadata"), label, 0o644))
			b.restart()

			mended, current := false, name(0)
			current.TopicID = c.currentID
			idOf := func(string) ([16]byte, bool) { return c.currentID, true }
			require.NoError(t, b.MendLabels(idOf, func(string, error) { mended = true }))
			require.Equal(t, c.mended, mended)
			require.Equal(t, c.mended || c.checkpoint, b.Holds(current))
			require.Len(t, b.Replicas(), 1)
		})
	}
}
