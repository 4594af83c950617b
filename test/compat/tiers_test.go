//go:build compat

package compat

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/tarntest"
)

func testChangingModeWithTheConfigsTool(t *testing.T, tools toolbox) {
	const topic, perStep = "changing", 5
	const entity, replicas = "--entity-type topics --entity-name " + topic, "--describe --topic-list " + topic
	records := timedRecords(time.Now().Add(-time.Hour), 3*perStep)
	tools.run(t, topicsTool, "--create --topic", topic)
	writeTopic(t, tools.addr, topic, records[:perStep])

	tools.run(t, configsTool, entity, "--alter --add-config ursa.storage.enable=true")
	assert.Contains(t, tools.run(t, configsTool, entity, "--describe"), "ursa.storage.enable=true ")
	tools.await(t, `"partitions":\[\]`, logDirsTool, replicas) // A diskless partition is in no directory.
	writeTopic(t, tools.addr, topic, records[perStep:2*perStep])

	tools.run(t, configsTool, entity, "--alter --add-config ursa.storage.enable=false")
	described := tools.run(t, configsTool, entity, "--describe")
	assert.Contains(t, described, "ursa.storage.enable=false ")
	assert.Contains(t, described, "remote.storage.enable=true ")
	tools.await(t, `"partition":"`+topic+`-0"`, logDirsTool, replicas)
	writeTopic(t, tools.addr, topic, records[2*perStep:])

	stored := readTopic(t, tools.addr, topic, len(records))
	require.Len(t, stored, len(records))
	for i, r := range stored {
		assert.Equal(t, fmt.Sprintf("%d value-%[1]d", i), fmt.Sprintf("%d %s", r.Offset, r.Value))
	}
}

func testTieredTopicInTheTools(t *testing.T, tools toolbox) {
	const topic = "--topic tiered"
	tools.addr = startTarn(t, tarntest.Set("tarn.compaction.interval.ms", "100"), tarntest.Set("log.retention.check.interval.ms", "100")).Addr()
	records := timedRecords(time.Now().Add(-time.Hour), 15)
	tools.run(t, topicsTool, topic, "--create --config remote.storage.enable=true --config local.retention.ms=1")
	assert.Contains(t, tools.run(t, topicsTool, topic, "--describe"), "remote.storage.enable=true")
	writeTopic(t, tools.addr, "tiered", records[:10])
	tools.await(t, "^tiered:0:10\n$", getOffsetsTool, topic, "--time earliest-local")

	// Later records are uploaded too, but stay on disk.
	tools.run(t, configsTool, topic, "--alter --delete-config local.retention.ms")
	writeTopic(t, tools.addr, "tiered", records[10:])
	tools.await(t, "^tiered:0:14\n$", getOffsetsTool, topic, "--time latest-tiered")
	for time, offset := range map[string]int{"earliest": 0, "earliest-local": 10, "latest": 15} {
		assert.Equal(t, fmt.Sprintf("tiered:0:%d\n", offset), tools.run(t, getOffsetsTool, topic, "--time", time), time)
	}
	assert.Len(t, readTopic(t, tools.addr, "tiered", len(records)), len(records))
}
