//go:build apps

package apps

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// Two instances share the tasks and stand by for each other, and one takes over when the other stops.
// kafka-streams-groups.sh shows the group, and then resets and deletes it.
func TestStreamsGroupsToolFollowsAnApplication(t *testing.T) {
	source, err := filepath.Abs("WordCount.java")
	require.NoError(t, err)
	c := startCluster(t, classic, append(briskStreamsGroups(), tarntest.Set("group.streams.num.standby.replicas", "1"))...)
	c.createTopic(t, "lines", wordPartitions, nil)
	c.createTopic(t, "counts", wordPartitions, nil)
	launch := func() *program { return start(t, "streams", java(t, source, c.Addr(), t.TempDir(), "streams")) }
	tool := func(args string) string {
		command := java(t, "org.apache.kafka.tools.streams.StreamsGroupCommand", strings.Fields("--bootstrap-server "+c.Addr()+" "+args)...)
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		t.Logf("%s\n%s", args, output)
		return strings.Join(strings.Fields(string(output)), " ")
	}
	first, counts, text := launch(), c.reader(t, "counts"), startTyping(t, c.endpoint)
	progress := func() { counts.until(t, int(text.lines.Load()+10)*wordsPerLine) }
	progress()
	second := launch()
	awaitStreamsGroup(t, c, "Stable", 2)
	progress()

	require.Regexp(t, `words Stable`, tool("--list --state"))
	require.Regexp(t, `words .* Stable \d+ \d+ 2`, tool("--describe --group words --state --verbose"))
	require.Regexp(t, `ACTIVE: 0:.* STANDBY: 1:.* ACTIVE: 0:.* STANDBY: 1:`, tool("--describe --group words --members"))
	require.Regexp(t, `words `+repartition+` 2 -?\d+`, tool("--describe --group words --offsets"))

	first.stop(t)
	awaitStreamsGroup(t, c, "Stable", 1)
	want := text.finish()
	counts.until(t, int(text.lines.Load())*wordsPerLine)
	second.stop(t)
	require.Equal(t, want, countsIn(t, readWhole(t, c.endpoint, "counts", wordPartitions)))
	awaitStreamsGroup(t, c, "Empty", 0)

	tool("--reset-offsets --group words --input-topic lines --to-earliest --execute")
	offsets := rig.GroupOffsets(t, c.admin(t), "words")
	require.Contains(t, offsets, "lines")
	require.Zero(t, offsets["lines"])
	require.Contains(t, tool("--delete-offsets --group words --input-topic lines"), "Successful")
	require.Contains(t, tool("--delete --group words --delete-all-internal-topics"), "was successful")
	require.NotContains(t, tool("--list"), "words")
	topics, err := c.admin(t).ListTopics(patient(t))
	require.NoError(t, err)
	require.Equal(t, []string{"counts", "lines"}, topics.Names())
}

// briskStreamsGroups lets a short run see the members of a streams group replaced.
func briskStreamsGroups() []tarntest.Option {
	return []tarntest.Option{
		tarntest.Set("group.streams.min.session.timeout.ms", "10000"), tarntest.Set("group.streams.session.timeout.ms", "10000"),
		tarntest.Set("group.streams.min.heartbeat.interval.ms", "2000"), tarntest.Set("group.streams.heartbeat.interval.ms", "2000"),
	}
}

func awaitStreamsGroup(t *testing.T, c cluster, state string, members int) {
	client := c.client(t)
	await(t, "the streams group is "+state, func(ctx context.Context, t *assert.CollectT) {
		described, err := (&kmsg.StreamsGroupDescribeRequest{Groups: []string{"words"}}).RequestWith(ctx, client)
		require.NoError(t, err)
		require.Equal(t, state, described.Groups[0].State)
		require.Len(t, described.Groups[0].Members, members)
	})
}
