package fetcher

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/client"
	"github.com/tarnlog/tarn/storage/buffer"
)

const (
	minDialTimeout, maxDialTimeout = 3 * time.Second, 24 * time.Second
	// silenceTimeout is how long a leader may send nothing, beyond the fetch's own wait.
	silenceTimeout = 5 * time.Second
	maxFrameBytes  = 1 << 30

	// One fetch is out at a time, so two correlation ids are enough.
	fetchID, hurryID = 1, 2
)

// link is a connection to a leader. It closes when its fetcher's incarnation ends.
type link struct {
	conn      net.Conn
	reader    *bufio.Reader
	formatter *kmsg.RequestFormatter
	scratch   []byte
	patience  time.Duration
	release   func() bool
}

// dialer makes links, one at a time. TLS and a login take six round trips, so each attempt that runs
// out of time gives the next twice as long. Or an overloaded pair would repeat that work for ever.
type dialer struct{ timeout time.Duration }

func (d *dialer) dial(ctx context.Context, config Config) (*link, error) {
	address, err := config.Address()
	if err != nil {
		return nil, err
	}
	timeout := max(d.timeout, minDialTimeout)
	dialling, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := config.Dial(dialling, address)
	if d.timeout = 0; err != nil {
		if dialling.Err() != nil {
			d.timeout = min(2*timeout, maxDialTimeout)
		}
		return nil, err
	}
	l := &link{conn: conn, formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID("tarn-replica-fetcher"))}
	l.reader, l.release = bufio.NewReader(l), context.AfterFunc(ctx, func() { conn.Close() })
	return l, nil
}

func (l *link) close() {
	if l != nil {
		l.release()
		l.conn.Close()
	}
}

// Read gives each read a deadline of its own, so that a large answer on a slow network is no timeout.
func (l *link) Read(p []byte) (int, error) {
	_ = l.conn.SetReadDeadline(time.Now().Add(l.patience)) // Read reports a closed connection.
	return l.conn.Read(p)
}

// send begins a round trip, which receive ends.
func (l *link) send(request *kmsg.FetchRequest) error {
	l.patience = time.Duration(request.MaxWaitMillis)*time.Millisecond + silenceTimeout
	_ = l.conn.SetWriteDeadline(time.Now().Add(l.patience))
	l.scratch = l.formatter.AppendRequest(l.scratch[:0], request, fetchID)
	_, err := l.conn.Write(l.scratch)
	return err
}

// hurry sends a second request, which makes the leader answer a follower's parked fetch at once.
func (l *link) hurry() {
	_, _ = l.conn.Write(l.formatter.AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), hurryID))
}

// receive returns the answer to a fetch. Its records lie in the frame.
func (l *link) receive() (*kmsg.FetchResponse, *buffer.Buffer, error) {
	for {
		frame, err := client.ReadFrame(l.reader, maxFrameBytes)
		if err != nil {
			return nil, nil, err
		}
		if binary.BigEndian.Uint32(frame.Bytes) == hurryID {
			frame.Release()
			continue
		}
		response, err := client.Decode(frame.Bytes, &kmsg.FetchRequest{Version: fetchVersion})
		if err != nil {
			frame.Release()
			return nil, nil, fmt.Errorf("decode a fetch response from %s: %w", l.conn.RemoteAddr(), err)
		}
		return response.(*kmsg.FetchResponse), frame, nil
	}
}
