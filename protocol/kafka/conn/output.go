package conn

import (
	"bufio"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A client must take a reply within writePatience, plus the time it needs at slowestBytesPerSecond.
	writePatience         = 30 * time.Second
	slowestBytesPerSecond = 100 << 10
	// keptBufferBytes is the largest buffer that a connection keeps between replies.
	keptBufferBytes = 64 << 10
)

// output is a connection's replies on their way out. After an error it discards them.
type output struct {
	conn      net.Conn
	encrypted bool
	pending   []byte
	err       error

	// hold and release, if set, are told of a large reply before and after it is written.
	hold    func(bytes int)
	release func()
	// What others may read of the write under way, with times in Unix nanoseconds.
	held, heldSince, due atomic.Int64
	stepDue              atomic.Int64 // 0 unless the reply has a share of the memory for records.
}

// begin appends a reply's header, and returns where its size must be filled in.
func (o *output) begin(correlationID int32, tagged bool) (sizeAt int) {
	sizeAt = len(o.pending)
	o.pending = binary.BigEndian.AppendUint32(append(o.pending, 0, 0, 0, 0), uint32(correlationID))
	if tagged {
		o.pending = append(o.pending, 0)
	}
	return sizeAt
}

// end fills in the size of a reply that has extra bytes besides those in pending.
func (o *output) end(sizeAt, extra int) {
	binary.BigEndian.PutUint32(o.pending[sizeAt:], uint32(len(o.pending)-sizeAt-4+extra))
}

func (o *output) writeResponse(correlationID int32, response kmsg.Response, tagged bool) {
	sizeAt := o.begin(correlationID, tagged)
	o.pending = response.AppendTo(o.pending)
	o.end(sizeAt, 0)
	if len(o.pending) > keptBufferBytes/2 {
		o.flush()
	}
}

// writeRecords sends a Fetch reply without copying its records: those in memory go out in one
// gathering write with the bytes round them, and those in files by sendfile. TLS has to copy both.
func (o *output) writeRecords(correlationID int32, response recordsReply) {
	reply := response.Carried()
	sizeAt := o.begin(correlationID, response.IsFlexible())
	var gaps []int
	o.pending, gaps = response.AppendAround(o.pending)
	o.end(sizeAt, reply.RecordBytes)
	o.allow(len(o.pending)+reply.RecordBytes, len(o.pending)+reply.unreservedBytes())

	stepwise := reply.reserved > 0
	var gathered net.Buffers
	sent := 0
	for i, part := range reply.Parts {
		gathered, sent = append(gathered, o.pending[sent:gaps[i]]), gaps[i]
		if part.InMemory {
			gathered = part.Records.AppendTo(gathered)
			continue
		}
		o.writeGathered(&gathered, stepwise)
		if stepwise {
			o.beginStep(part.Records.Size())
		}
		if o.err == nil {
			o.err = part.Records.SendTo(o.conn)
		}
	}
	if sent < len(o.pending) {
		gathered = append(gathered, o.pending[sent:])
	}
	o.writeGathered(&gathered, stepwise)
	o.stepDue.Store(0)
	o.reset()
}

func (o *output) writeGathered(buffers *net.Buffers, stepwise bool) {
	if stepwise {
		o.gatherInSteps(buffers)
	} else {
		o.gather(buffers)
	}
}

func (o *output) gather(buffers *net.Buffers) {
	switch {
	case o.err != nil:
	case o.encrypted: // Each write would be a TLS record and a system call.
		joined := joiners.Get().(*bufio.Writer)
		joined.Reset(o.conn)
		_, _ = buffers.WriteTo(joined) // Flush reports a failure.
		o.err = joined.Flush()
		joined.Reset(nil)
		joiners.Put(joined)
	default:
		_, o.err = buffers.WriteTo(o.conn)
	}
}

// joiners each hold the most that one TLS record carries.
var joiners = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 16<<10) }}

func (o *output) flush() {
	if len(o.pending) > 0 && o.err == nil {
		o.allow(len(o.pending), len(o.pending))
		_, o.err = o.conn.Write(o.pending)
	}
	o.reset()
}

func (o *output) reset() {
	if o.due.Swap(0) != 0 && o.release != nil {
		o.release()
	}
	o.pending = o.pending[:0]
	if cap(o.pending) > keptBufferBytes {
		o.pending = nil
	}
}

// allow begins a write of some bytes, of which inMemory are counted nowhere else.
func (o *output) allow(bytes, inMemory int) {
	now := time.Now()
	// The write reports a closed connection.
	_ = o.conn.SetWriteDeadline(now.Add(writePatience + time.Duration(bytes/slowestBytesPerSecond)*time.Second))
	o.due.Store(instant(now.Add(time.Duration(bytes/briskBytesPerSecond) * time.Second)))
	if inMemory > keptBufferBytes && o.hold != nil && o.err == nil {
		o.hold(inMemory)
	}
}
