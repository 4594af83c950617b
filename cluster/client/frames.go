// Package client is how one node calls another over Kafka's protocol.
package client

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/buffer"
)

// correlationIDBytes is the size of the field that every reply begins with.
const correlationIDBytes = 4

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("tarn-broker"))

// Exchange sends a request, whose version must be set, and returns the reply. It reads no byte beyond that.
func Exchange(conn io.ReadWriter, request kmsg.Request, maxReplyBytes int) (kmsg.Response, error) {
	if _, err := conn.Write(formatter.AppendRequest(nil, request, 1)); err != nil {
		return nil, err
	}
	frame, err := ReadFrame(conn, maxReplyBytes)
	if err != nil {
		return nil, err
	}
	defer frame.Release()
	return Decode(bytes.Clone(frame.Bytes), request)
}

// ReadFrame reads a reply, from its correlation id on.
func ReadFrame(conn io.Reader, maxBytes int) (*buffer.Buffer, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(conn, prefix[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(prefix[:]))
	if size < correlationIDBytes || size > maxBytes {
		return nil, fmt.Errorf("the reply claims %d bytes", size)
	}
	frame := buffer.Get(size)
	if _, err := io.ReadFull(conn, frame.Bytes); err != nil {
		frame.Release()
		return nil, err
	}
	return frame, nil
}

// Decode returns the reply to a request. Its byte slices lie in the frame.
func Decode(frame []byte, request kmsg.Request) (kmsg.Response, error) {
	r := kbin.Reader{Src: frame[correlationIDBytes:]}
	if request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	response := request.ResponseKind()
	return response, response.ReadFrom(r.Src)
}

// Expiring is a connection whose login does not last.
type Expiring struct {
	net.Conn
	Due time.Time
}

// Stale reports whether a connection's login is about to end. The caller should then dial again before its
// next request.
func Stale(conn net.Conn) bool {
	e, ok := conn.(Expiring)
	return ok && time.Now().After(e.Due)
}
