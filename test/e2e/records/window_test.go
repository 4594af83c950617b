package records

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestOnlyTheProducerThatItsWindowLimitsIsReported(t *testing.T) {
	const metric = "tarn_producer_window_wait_seconds_total"
	c, _ := rig.StartWithFaultyStore(t, 1, tarntest.Set(rig.FlushInterval, "400"))
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	ctx := rig.Patient(t)
	limited := rig.Client(t, c, kgo.ClientID("one by one\nERR forged"), kgo.ProducerLinger(0))
	slow := rig.Client(t, c, kgo.ClientID("slow"), kgo.ProducerLinger(0))
	classic := rig.Client(t, c, kgo.ClientID("classic"), kgo.ProducerLinger(0))

	// The slow one fills its five requests in every flush too, but never has more waiting than one request takes.
	others := make(chan struct{})
	go func() {
		defer close(others)
		for t.Context().Err() == nil {
			slow.Produce(ctx, &kgo.Record{Topic: "t"}, nil)
			classic.ProduceSync(ctx, &kgo.Record{Topic: "classic"})
			time.Sleep(5 * time.Millisecond)
		}
	}()
	t.Cleanup(func() { <-others })

	// It must do nothing between a reply and its next record. One that takes its time there is not limited by its window.
	sending, stop := context.WithCancel(ctx)
	sent := make(chan error, 1)
	go func() {
		var err error
		for err == nil && sending.Err() == nil {
			err = limited.ProduceSync(ctx, &kgo.Record{Topic: "t"}).FirstErr()
		}
		sent <- err
	}()
	for ctx.Err() == nil && rig.Metric(t, c, 1, metric) < 1 {
		time.Sleep(500 * time.Millisecond)
	}
	stop()
	require.NoError(t, <-sent)
	assert.Equal(t, rig.Metric(t, c, 1, metric), rig.Metric(t, c, 1, metric+`{change="send_without_waiting",library="franz-go"}`))
	assert.Regexp(t, `limited by its own window.*do not wait for each record.*client_id="one by one\\nERR forged" library=franz-go topic=t`, c.Log(1))
	assert.NotRegexp(t, `client_id=(slow|classic)`, c.Log(1))
}
