//go:build apps

package apps

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// verifiableEvent is a line that kafka-verifiable-producer.sh or kafka-verifiable-consumer.sh prints.
type verifiableEvent struct {
	Name, Value string
	Partition   int32
	Offset      int64
	Success     bool
}

// eventsIn returns the events of one name, with the name taken out.
func eventsIn(t require.TestingT, p *program, name string) (events []verifiableEvent) {
	for _, event := range jsonLines[verifiableEvent](p.output(t)) {
		if event.Name == name {
			event.Name = ""
			events = append(events, event)
		}
	}
	return events
}

func TestVerifiableClientsAgreeThroughABrokersDeath(t *testing.T) {
	inEachMode(t, func(t *testing.T, c cluster) {
		c.createTopic(t, "verified", 3, nil)
		common := []string{"--bootstrap-server", c.Addr(), "--topic", "verified"}
		producer := start(t, "producer", java(t, "org.apache.kafka.tools.VerifiableProducer", append(common,
			"--throughput", "100", "--repeating-keys", "10", "--command-config", writeFile(t, "producer.properties", "retries=2147483647"))...))
		progress := func() {
			want := len(eventsIn(t, producer, "producer_send_success")) + 300
			await(t, fmt.Sprint(want, " records are acknowledged"), func(_ context.Context, t *assert.CollectT) {
				require.GreaterOrEqual(t, len(eventsIn(t, producer, "producer_send_success")), want)
			})
		}
		progress()
		c.Kill(1)
		progress()
		c.revive(t, 1)
		producer.stop(t)
		require.Empty(t, eventsIn(t, producer, "producer_send_error"))
		acknowledged := eventsIn(t, producer, "producer_send_success")

		for _, protocol := range []string{"classic", "consumer"} {
			consumer := start(t, protocol, java(t, "org.apache.kafka.tools.VerifiableConsumer", append(common,
				"--group-id", protocol, "--group-protocol", protocol, "--verbose")...))
			admin := c.admin(t)
			await(t, "the "+protocol+" group has committed every record", func(ctx context.Context, t *assert.CollectT) {
				offsets, err := admin.FetchOffsets(ctx, protocol)
				require.NoError(t, err)
				for _, record := range acknowledged {
					require.Greater(t, offsets["verified"][record.Partition].At, record.Offset)
				}
				require.Contains(t, eventsIn(t, consumer, "offsets_committed"), verifiableEvent{Success: true})
			})
			consumer.stop(t)
			require.ElementsMatch(t, acknowledged, eventsIn(t, consumer, "record_data"))
		}
	})
}
