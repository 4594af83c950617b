package s3

import (
	"context"
	"io"
	"net"

	"github.com/tarnlog/tarn/storage/buffer"
)

// uploadPieceBytes fits a core's own cache, and takes an eighth of the system calls of io.Copy's 32 KiB.
const uploadPieceBytes = 256 << 10

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// withLargeWrites makes connections that send a request's body in large pieces. TLS cuts its own.
func withLargeWrites(dial dialer) dialer {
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
