// Package wire is a bare Kafka connection for tests. It sends exactly the requests and versions
// that it is given, and neither retries nor routes.
package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Conn is a connection to one broker. Requests may be pipelined: Send several, then Receive each.
type Conn struct {
	net.Conn
	// Timeout bounds each Send and Receive.
	Timeout time.Duration

	reader    *bufio.Reader
	formatter *kmsg.RequestFormatter
	sent      int32
	received  int32
}

// Dial connects with a client id.
func Dial(address, clientID string) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", address, 10*time.Second)
	if err != nil {
		return nil, err
	}
	return Over(conn, clientID), nil
}

// Over speaks on a connection that the caller has made, perhaps with TLS.
func Over(conn net.Conn, clientID string) *Conn {
	return &Conn{
		Conn: conn, Timeout: 30 * time.Second,
		reader: bufio.NewReader(conn), formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)),
	}
}

// Frame encodes a request as the next to be sent.
func (c *Conn) Frame(request kmsg.Request) []byte {
	if produce, ok := request.(*kmsg.ProduceRequest); ok && produce.Acks == 0 {
		return c.formatter.AppendRequest(nil, request, -1)
	}
	c.sent++
	return c.formatter.AppendRequest(nil, request, c.sent)
}

// Send writes requests, in one write.
func (c *Conn) Send(requests ...kmsg.Request) error {
	var frames []byte
	for _, request := range requests {
		frames = append(frames, c.Frame(request)...)
	}
	_ = c.SetWriteDeadline(time.Now().Add(c.Timeout))
	_, err := c.Write(frames)
	return err
}

// Resend writes a request that has been encoded before, under the next correlation id. It neither copies nor
// changes the frame, so connections can share a large one.
func (c *Conn) Resend(frame []byte) error {
	const idStart, idEnd = 8, 12 // After the size, the key and the version.
	c.sent++
	head := binary.BigEndian.AppendUint32(slices.Clone(frame[:idStart]), uint32(c.sent))
	_ = c.SetWriteDeadline(time.Now().Add(c.Timeout))
	_, err := (&net.Buffers{head, frame[idEnd:]}).WriteTo(c.Conn)
	return err
}

// Receive reads the reply to the oldest request that has had none.
func (c *Conn) Receive(request kmsg.Request) (kmsg.Response, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.Timeout))
	var size int32
	if err := binary.Read(c.reader, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	r := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(c.reader, r.Src); err != nil {
		return nil, err
	}
	if c.received++; r.Int32() != c.received {
		return nil, fmt.Errorf("the reply to request %d came out of order", c.received)
	}
	response := request.ResponseKind()
	if response.IsFlexible() && kmsg.Key(request.Key()) != kmsg.ApiVersions {
		kmsg.SkipTags(&r)
	}
	return response, response.ReadFrom(r.Src)
}

// Do sends a request and waits for its reply.
func (c *Conn) Do(request kmsg.Request) (kmsg.Response, error) {
	if err := c.Send(request); err != nil {
		return nil, err
	}
	return c.Receive(request)
}
