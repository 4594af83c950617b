package remote

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/tarnlog/tarn/storage/buffer"
)

const (
	// idleConnections covers a broker's concurrent uploads and downloads, so that none has to dial.
	idleConnections = 64
	// uploadPieceBytes fits a core's own cache, and takes an eighth of the system calls of io.Copy's 32 KiB.
	uploadPieceBytes = 256 << 10
)

// Dialer opens connections to a store. Nil means TCP, through any proxy that the environment names.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// NewTransport returns the way to a store. It speaks HTTP/1.1, so that no request waits behind another.
func NewTransport(dial Dialer) *http.Transport {
	transport := &http.Transport{
		MaxIdleConnsPerHost:   idleConnections,
		IdleConnTimeout:       time.Minute,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: time.Minute,
		ExpectContinueTimeout: time.Second,
		DisableCompression:    true,
	}
	if dial == nil {
		transport.Proxy = http.ProxyFromEnvironment
		dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	transport.DialContext = withLargeWrites(dial)
	return transport
}

// withLargeWrites makes connections that send a request's body in large pieces. TLS cuts its own.
func withLargeWrites(dial Dialer) Dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return largeWrites{conn}, nil
	}
}

type largeWrites struct{ net.Conn }

// ReadFrom is how net/http sends a body.
func (c largeWrites) ReadFrom(body io.Reader) (int64, error) {
	piece := buffer.Get(uploadPieceBytes)
	defer piece.Release()
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, body, piece.Bytes) // The socket's own ReadFrom would not use it.
}
