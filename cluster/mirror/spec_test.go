package mirror

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func TestPatternsMatchWholeNamesAndNoInternalTopic(t *testing.T) {
	selection, err := Select(metadata.MirrorSpec{Topics: ` orders , x{1,2},_.*`, Exclude: "_private"})
	require.NoError(t, err)
	for topic, taken := range map[string]bool{
		"orders": true, "xx": true, "_schemas": true, "orders2": false, "xxx": false, "_private": false, "__consumer_offsets": false,
	} {
		assert.Equal(t, taken, selection.Takes(topic), topic)
	}
	assert.Equal(t, []string{"odrers"}, Status{Pattern: "odrers, x{1,2}", Topics: []TopicStatus{{Name: "xx"}}}.Unmatched())
}

func TestACopyKeepsWhatItsSourceKeeps(t *testing.T) {
	defaults := Defaults{"retention.ms": "3600000", "cleanup.policy": "delete", "segment.ms": "1", minInsyncKey: "2"}
	assert.Equal(t, map[string]string{"retention.ms": "-1", "flush.ms": "5"}, defaults.Follow(map[string]Config{
		"retention.ms": {Value: "-1"}, "cleanup.policy": {Value: "delete"}, "segment.ms": {Value: "2"}, minInsyncKey: {Value: "1"},
		"flush.ms": {Value: "5", Own: true}, "segment.bytes": {Value: "100", Own: true}, "ursa.storage.enable": {Value: "true", Own: true},
	}))
	assert.Equal(t, map[string]string{minInsyncKey: "3"}, defaults.Follow(map[string]Config{minInsyncKey: {Value: "3"}}))
}
