package settings_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
)

func TestConsumerSettingsThatCannotWorkStopStartUp(t *testing.T) {
	for flag, cause := range map[string]string{
		"group.consumer.session.timeout.ms=10000":    "group.consumer.min.session.timeout.ms (45000)",
		"group.consumer.heartbeat.interval.ms=50000": "less than group.consumer.session.timeout.ms",
		"group.streams.num.standby.replicas=3":       "at most group.streams.max.standby.replicas (2)",
		"group.streams.heartbeat.interval.ms=50000":  "less than group.streams.session.timeout.ms",
		"group.consumer.assignors=com.example.Mine":  "no Java assignors",
		"group.consumer.migration.policy=sideways":   "one of bidirectional",
	} {
		_, _, err := settings.Load(settings.Sources{Flags: []string{flag}})
		require.ErrorContains(t, err, cause)
	}
}

func TestAGroupsConfigsOverrideTheBrokersWithinBounds(t *testing.T) {
	v, own := load(t), configs{"consumer.session.timeout.ms": "50000", "consumer.heartbeat.interval.ms": "1"}
	require.Equal(t, settings.Group{SessionTimeout: 50 * time.Second, HeartbeatInterval: 5 * time.Second, AssignmentInterval: time.Second}, v.Group(own))
	described := byName(v.DescribeGroup(own))
	require.Equal(t, kmsg.ConfigSourceGroupConfig, described["consumer.session.timeout.ms"].Source)
	require.Equal(t, "1000", *described["consumer.assignment.interval.ms"].Value)
}
