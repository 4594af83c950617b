package peer

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// MaxPayloadBytes limits the payload of a request or a reply.
const MaxPayloadBytes = 32 << 20

// A stream carries one call at a time: a frame each way.
//
//	tag u16 | payload length u32 | body length u64 | payload | body
//
// A request's tag is its kind. A reply's is a Kafka error code; unless that is 0, the payload is the
// error's text.
const (
	frameHeadBytes  = 14
	smallFrameBytes = 64 << 10 // Up to this, a frame is written in one piece and allocated on trust.
	maxBodyBytes    = 64 << 30

	maxIdleStreams   = 8
	maxServedStreams = 512

	pingInterval = time.Second
	// silenceTimeout closes a link whose other end neither reads nor answers a ping.
	silenceTimeout = 3 * time.Second
	// rivalTimeout is how long a process has to prove that it is alive when its id is claimed.
	rivalTimeout = time.Second
)

// link is a connection that has passed the handshake.
type link struct {
	remote  hello
	dialled bool
	session *yamux.Session
	idle    chan *yamux.Stream
	ctx     context.Context
	close   context.CancelFunc
}

func newLink(ctx context.Context, conn net.Conn, remote hello, dialled bool) (*link, error) {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false // See keepAlive.
	config.ConnectionWriteTimeout = silenceTimeout
	config.StreamCloseTimeout = time.Minute
	config.LogOutput = io.Discard
	open := yamux.Server
	if dialled {
		open = yamux.Client
	}
	heard := &heardConn{Conn: conn, opened: time.Now()}
	session, err := open(heard, config)
	if err != nil {
		conn.Close()
		return nil, err
	}
	l := &link{remote: remote, dialled: dialled, session: session, idle: make(chan *yamux.Stream, maxIdleStreams)}
	l.ctx, l.close = context.WithCancel(ctx)
	context.AfterFunc(l.ctx, func() { session.Close() })
	go l.keepAlive(heard)
	return l, nil
}

// anyAnswers reports whether the other end of any of the links answers a ping in time.
func anyAnswers(links []*link) bool {
	answers := make(chan bool, len(links))
	for _, l := range links {
		go func() {
			_, err := l.session.Ping()
			answers <- err == nil
		}()
	}
	deadline := time.After(rivalTimeout)
	for range links {
		select {
		case answered := <-answers:
			if answered {
				return true
			}
		case <-deadline:
			return false
		}
	}
	return false
}

func (l *link) call(ctx context.Context, request Request) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	stream, err := l.takeStream()
	if err != nil {
		return nil, err
	}
	disarm := context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Unix(1, 0)) })
	var reply Request
	if err = writeFrame(stream, request); err == nil {
		reply, err = readFrame(stream)
	}
	if disarm() && err == nil {
		l.keepStream(stream)
	} else {
		go stream.Close() // Closing writes, and the connection may be stuck.
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, err
	case reply.Kind != 0:
		return nil, refusal.New(kerr.TypedErrorForCode(int16(reply.Kind)), "%s", reply.Payload)
	}
	return reply.Payload, nil
}

func (l *link) takeStream() (*yamux.Stream, error) {
	select {
	case stream := <-l.idle:
		return stream, nil
	default:
		return l.session.OpenStream()
	}
}

func (l *link) keepStream(stream *yamux.Stream) {
	select {
	case l.idle <- stream:
	default:
		stream.Close()
	}
}

type handler = func(context.Context, NodeID, Request) ([]byte, error)

// serve answers calls, on goroutines that join running, until the link closes.
func (l *link) serve(running *sync.WaitGroup, handle handler) {
	served := make(chan struct{}, maxServedStreams)
	for {
		stream, err := l.session.AcceptStream()
		if err != nil {
			return
		}
		select {
		case served <- struct{}{}:
		default:
			return // The other end is leaking streams. A new link starts without them.
		}
		running.Go(func() {
			for l.answer(stream, handle) == nil {
			}
			stream.Close()
			<-served
		})
	}
}

func (l *link) answer(stream *yamux.Stream, handle handler) error {
	request, err := readFrame(stream)
	if err != nil {
		return err
	}
	payload, err := handle(l.ctx, l.remote.Node, request)
	if err == nil && len(payload) > MaxPayloadBytes {
		err = fmt.Errorf("a reply of %d bytes is over the limit of %d", len(payload), MaxPayloadBytes)
	}
	if err != nil {
		payload = []byte(*refusal.Message(err))
	}
	if request.Body != nil {
		if _, err := io.Copy(io.Discard, request.Body); err != nil {
			return err
		}
	}
	return writeFrame(stream, Request{Kind: uint16(refusal.Code(err)), Payload: payload})
}

func writeFrame(w io.Writer, frame Request) error {
	if err := checkFrameSize(uint64(len(frame.Payload)), uint64(frame.BodyBytes)); err != nil {
		return err
	}
	together := min(len(frame.Payload), smallFrameBytes)
	head := binary.BigEndian.AppendUint16(make([]byte, 0, frameHeadBytes+together), frame.Kind)
	head = binary.BigEndian.AppendUint32(head, uint32(len(frame.Payload)))
	head = binary.BigEndian.AppendUint64(head, uint64(frame.BodyBytes))
	if _, err := w.Write(append(head, frame.Payload[:together]...)); err != nil {
		return err
	}
	if _, err := w.Write(frame.Payload[together:]); err != nil || frame.BodyBytes == 0 {
		return err
	}
	_, err := io.CopyN(w, frame.Body, frame.BodyBytes)
	return err
}

// readFrame reads as far as the end of the payload. The body is left for the caller to read.
func readFrame(r io.Reader) (Request, error) {
	var head [frameHeadBytes]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return Request{}, err
	}
	payloadBytes, bodyBytes := uint64(binary.BigEndian.Uint32(head[2:])), binary.BigEndian.Uint64(head[6:])
	if err := checkFrameSize(payloadBytes, bodyBytes); err != nil {
		return Request{}, err
	}
	frame := Request{Kind: binary.BigEndian.Uint16(head[:]), BodyBytes: int64(bodyBytes)}
	if bodyBytes > 0 {
		frame.Body = io.LimitReader(r, frame.BodyBytes)
	}
	if payloadBytes <= smallFrameBytes {
		frame.Payload = make([]byte, payloadBytes)
		_, err := io.ReadFull(r, frame.Payload)
		return frame, err
	}
	var grown bytes.Buffer
	_, err := io.CopyN(&grown, r, int64(payloadBytes))
	frame.Payload = grown.Bytes()
	return frame, err
}

func checkFrameSize(payloadBytes, bodyBytes uint64) error {
	if payloadBytes > MaxPayloadBytes || bodyBytes > maxBodyBytes {
		return fmt.Errorf("a frame with %d bytes of payload and %d of body is over the limit", payloadBytes, bodyBytes)
	}
	return nil
}
