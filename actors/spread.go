package actors

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// spreadTimeout bounds how long a broker that is stuck, and not yet fenced, can hold up a change's answer.
const spreadTimeout = time.Second

// Spread returns once every other live broker has applied the metadata that this one has, or has had
// spreadTimeout to. A client that is told of its change only then finds it at whichever broker it
// asks next, and the requests that only read need not ask the quorum.
func (s *System) Spread(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
	defer cancel()
	var asked sync.WaitGroup
	for _, broker := range s.View().LiveBrokers() {
		if broker.ID == s.id {
			continue
		}
		asked.Go(func() {
			// A broker passes a read barrier before it describes configs, and describing none needs no ACL.
			// The change stands even if the broker does not answer.
			_, _ = s.askBroker(ctx, broker.ID, &kmsg.DescribeConfigsRequest{Version: 4})
		})
	}
	asked.Wait()
}
