//go:build apps

package apps

import (
	"context"
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	shareGroupsTool   = "org.apache.kafka.tools.consumer.group.ShareGroupCommand"
	shareConsumerTool = "org.apache.kafka.tools.consumer.ConsoleShareConsumer"
)

// TestJavasShareConsumersAndTheirTools runs kafka-console-share-consumer.sh, which is Java's share consumer, and
// kafka-share-groups.sh.
func TestJavasShareConsumersAndTheirTools(t *testing.T) {
	inEachMode(t, func(t *testing.T, c cluster) {
		tool := func(args ...string) string {
			p := start(t, "share-groups", java(t, shareGroupsTool, append([]string{"--bootstrap-server", c.Addr()}, args...)...))
			require.NoError(t, p.exited())
			return p.output(t)
		}
		var want []string
		write := func() {
			var records []*kgo.Record
			for i := range 200 {
				want = append(want, fmt.Sprint("job-", len(want)))
				records = append(records, &kgo.Record{Partition: int32(i % 2), Value: []byte(want[len(want)-1])})
			}
			c.write(t, "jobs", records)
		}
		c.createTopic(t, "jobs", 2, nil)
		write()
		tool("--group", "workers", "--topic", "jobs", "--reset-offsets", "--to-earliest", "--execute")

		var consumers []*program
		for range 2 {
			consumers = append(consumers, start(t, "consumer", java(t, shareConsumerTool, "--bootstrap-server", c.Addr(), "--topic", "jobs", "--group", "workers")))
		}
		printed := func(t require.TestingT) []string {
			return regexp.MustCompile(`job-\d+`).FindAllString(consumers[0].output(t)+consumers[1].output(t), -1)
		}
		awaitFinished := func() {
			admin := c.admin(t)
			await(t, fmt.Sprint(len(want), " records are accepted"), func(ctx context.Context, t *assert.CollectT) {
				described, err := admin.DescribeShareGroupOffsets(ctx, "workers")
				require.NoError(t, err)
				for partition := range int32(2) {
					require.EqualValues(t, len(want)/2, described["workers"].Offsets["jobs"][partition].StartOffset)
				}
			})
			require.ElementsMatch(t, want, printed(t))
		}
		awaitFinished()
		c.Kill(1)
		write()
		awaitFinished()
		c.revive(t, 1)

		require.Contains(t, tool("--list"), "workers")
		require.Regexp(t, `workers .* Stable +2`, tool("--group", "workers", "--describe", "--state"))
		require.Contains(t, tool("--group", "workers", "--describe", "--members"), "jobs:")
		for _, consumer := range consumers {
			consumer.stop(t)
		}
		require.Regexp(t, `workers +jobs +1 +200 +0`, tool("--group", "workers", "--describe", "--offsets"))
		require.Regexp(t, `jobs +Successful`, tool("--group", "workers", "--topic", "jobs", "--delete-offsets"))
		require.Contains(t, tool("--group", "workers", "--delete"), "was successful")
		require.NotContains(t, tool("--list"), "workers")
	})
}
