package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

const (
	dialTimeout = time.Second
	// lingerTime tells a broker, which waits for a request, from a load balancer with nothing behind it,
	// which hangs up.
	lingerTime = 300 * time.Millisecond
)

// checkStopped refuses to recover a cluster whose brokers still take connections. The result would be a
// second cluster of the same id, and each would delete objects that the other needs.
func checkStopped(ctx context.Context, image *metadata.Image) error {
	var probes errgroup.Group
	for _, broker := range image.Brokers() {
		probes.Go(func() error {
			if len(broker.Endpoints) == 0 || !isListening(ctx, broker.Endpoints[0].Address()) {
				return nil
			}
			return fmt.Errorf("broker %d seems to be running, as %s takes connections: stop every node first. "+
				"To rehearse a recovery, use --dry-run or a copy of the bucket. If something else has that address, give --force",
				broker.ID, broker.Endpoints[0].Address())
		})
	}
	return probes.Wait()
}

func isListening(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(lingerTime)) // It fails only on a closed connection, as Read then does.
	_, err = conn.Read(make([]byte, 1))
	return errors.Is(err, os.ErrDeadlineExceeded)
}
