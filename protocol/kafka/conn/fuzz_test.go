package conn

import (
	"bytes"
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// recording is a connection whose client has sent all that it will.
type recording struct {
	net.Conn
	sent *bytes.Reader
}

func (r recording) Read(into []byte) (int, error) { return r.sent.Read(into) }
func (recording) SetReadDeadline(time.Time) error { return nil }
func (recording) RemoteAddr() net.Addr            { return &net.TCPAddr{} }

func FuzzRequestsDecodeToNoMoreThanWasCounted(f *testing.F) {
	server := plainServer(f)
	eachRequest(server, func(request kmsg.Request, _ layout) {
		f.Add(kmsg.NewRequestFormatter(kmsg.FormatterClientID("app,zone_id=z1")).AppendRequest(nil, request, 1))
	})
	f.Fuzz(func(t *testing.T, sent []byte) {
		c := newConnection(server, "PLAINTEXT", recording{sent: bytes.NewReader(sent)})
		defer c.cancel()
		for {
			frame, err := c.readFrame()
			if err != nil {
				break
			}
			in, err := c.parse(frame)
			if frame.release(); err != nil {
				break
			}
			require.LessOrEqual(t, int64(elementsOf(reflect.ValueOf(in.Request))), max(in.share.elements, freeElements))
			in.releaseShare()
		}
		for _, b := range []*budget{server.produceBudget, server.otherBudget} {
			require.True(t, b.bytes.TryAcquire(b.capacity) && b.elements.TryAcquire(int64(b.maxElements)), "a share was not given back")
			b.bytes.Release(b.capacity)
			b.elements.Release(int64(b.maxElements))
		}
	})
}
