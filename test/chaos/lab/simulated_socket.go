package lab

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// socket is one end of a connection in a simulation. Writes never wait, as its buffers have no limit.
type socket struct {
	host          *host
	in, out       *pipe
	local, remote net.Addr
}

func (s *socket) Read(into []byte) (int, error)  { return s.in.read(into) }
func (s *socket) Write(data []byte) (int, error) { return s.out.write(data) }
func (s *socket) LocalAddr() net.Addr            { return s.local }
func (s *socket) RemoteAddr() net.Addr           { return s.remote }

func (s *socket) SetDeadline(at time.Time) error   { return s.SetReadDeadline(at) }
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

func (s *socket) SetReadDeadline(at time.Time) error {
	s.in.change(func() { s.in.deadline = at })
	return nil
}

// Close lets what has been written arrive, and the end of the stream after it.
func (s *socket) Close() error {
	s.host.mu.Lock()
	open := s.host.sockets[s]
	delete(s.host.sockets, s)
	s.host.mu.Unlock()
	if !open {
		return net.ErrClosed
	}
	unread := false
	s.out.change(func() {
		s.out.ended, unread = true, s.out.abandoned
		s.out.chunks = append(s.out.chunks, chunk{sent: time.Now().Truncate(tick)})
	})
	if unread && s.out.forget != nil {
		s.out.forget()
	}
	s.in.stop(&s.in.abandoned) // Go runs the goroutine that was woken last first: see stopped.
	return nil
}

// pipe is one direction of a connection in a simulation. It applies the Network's rules when it is read,
// and has no goroutine of its own.
type pipe struct {
	from, to   *host
	flow       flow
	latency    time.Duration
	connection *connection
	forget     func() // Takes the connection off the Network's list. Nil if no rule applies to it.

	// alarm is what the reader waits for. Whoever changes the pipe sets it, which spares the reader from
	// waking only to find that it must wait out the latency.
	alarm *time.Timer
	// stopped is closed when the pipe is abandoned or broken. The alarm would not do for that: it rings only
	// once every goroutine waits, and yamux's streams spin until their connection's reader has returned.
	stopped chan struct{}

	mu       sync.Mutex
	chunks   []chunk
	admitted bool // The first chunk has passed the rules, and may have been read in part.
	deadline time.Time
	waiting  int  // How many goroutines wait in read.
	ended    bool // The writer has closed its socket.
	// abandoned says that the reader has closed its socket, and broken that the connection was cut.
	abandoned, broken bool
}

func newPipe(from, to *host, f flow, latency time.Duration) *pipe {
	return &pipe{from: from, to: to, flow: f, latency: latency, alarm: time.NewTimer(0), stopped: make(chan struct{})}
}

// change changes the pipe, and makes its reader look again when that is due.
func (p *pipe) change(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do()
	if p.waiting > 0 {
		p.setAlarm(p.latency)
	}
}

// setAlarm sets the alarm for the deadline, or for when the first chunk has been under way for so long.
func (p *pipe) setAlarm(transit time.Duration) {
	due := p.deadline
	if len(p.chunks) > 0 && transit != untilFurtherNotice {
		if arrival := p.chunks[0].sent.Add(transit); due.IsZero() || arrival.Before(due) {
			due = arrival
		}
	}
	if due.IsZero() {
		p.alarm.Stop()
	} else {
		p.alarm.Reset(time.Until(due))
	}
}

// untilFurtherNotice is the transit time of bytes that a rule or a pause holds back.
const untilFurtherNotice time.Duration = -1

// Close cuts the pipe: what is under way is lost.
func (p *pipe) Close() error {
	p.stop(&p.broken)
	return nil
}

// stop sets abandoned or broken.
func (p *pipe) stop(cause *bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.abandoned && !p.broken {
		close(p.stopped)
	}
	*cause, p.chunks = true, nil
}

func (p *pipe) write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.ended:
		return 0, net.ErrClosed
	case p.broken:
		return 0, &net.OpError{Op: "write", Net: "tcp", Err: os.NewSyscallError("write", syscall.EPIPE)}
	case p.abandoned || len(data) == 0:
		return len(data), nil
	}
	// What is written in one tick arrives in one instant. yamux holds a mutex between a frame's header
	// and its body, and virtual time stands still while any goroutine waits for a mutex.
	now, last := time.Now().Truncate(tick), len(p.chunks)-1
	if last >= 0 && p.chunks[last].sent.Equal(now) {
		p.chunks[last].bytes = append(p.chunks[last].bytes, data...)
		return len(data), nil
	}
	p.chunks = append(p.chunks, chunk{bytes.Clone(data), now})
	if last < 0 && p.waiting > 0 {
		p.setAlarm(p.latency)
	}
	return len(data), nil
}

func (p *pipe) read(into []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		switch {
		case p.abandoned:
			return 0, net.ErrClosed
		case p.broken:
			return 0, io.EOF
		case !p.deadline.IsZero() && !time.Now().Before(p.deadline):
			return 0, &net.OpError{Op: "read", Net: "tcp", Err: os.ErrDeadlineExceeded}
		case len(p.chunks) == 0:
			p.await(untilFurtherNotice, nil)
		case p.admitted:
			return p.take(into)
		default:
			p.admit()
		}
	}
}

// admit lets the first chunk through, or drops it and cuts the connection, or waits for a while.
func (p *pipe) admit() {
	sent := p.chunks[0].sent
	p.mu.Unlock() // The Network cuts pipes while it holds its own lock.
	pause := pauseOf(p.from, p.to)
	harm, changed := p.to.network.harm(p.flow)
	transit := p.latency + harm.Delay
	arrived := pause == nil && !harm.Hold && time.Since(sent) >= transit
	if arrived && p.flow.reply && rand.Float64() < harm.DropReplies {
		p.connection.close()
	}
	p.mu.Lock()
	switch {
	case arrived:
		p.admitted = true
	case pause != nil:
		p.await(untilFurtherNotice, pause)
	case harm.Hold:
		p.await(untilFurtherNotice, changed)
	default:
		p.await(transit, changed)
	}
}

// await gives up the lock until the alarm rings or a channel, which may be nil, is closed.
func (p *pipe) await(transit time.Duration, eased <-chan struct{}) {
	p.setAlarm(transit)
	p.waiting++
	p.mu.Unlock()
	select {
	case <-p.alarm.C:
	case <-p.stopped:
	case <-eased:
	}
	p.mu.Lock()
	p.waiting--
	if p.waiting > 0 {
		p.setAlarm(p.latency) // The alarm wakes only one.
	}
}

func (p *pipe) take(into []byte) (int, error) {
	first := &p.chunks[0]
	if len(first.bytes) == 0 {
		return 0, io.EOF
	}
	count := copy(into, first.bytes)
	first.bytes = first.bytes[count:]
	if len(first.bytes) == 0 {
		p.chunks = p.chunks[:copy(p.chunks, p.chunks[1:])]
		p.admitted = false
	}
	return count, nil
}
