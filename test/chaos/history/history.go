// Package history is the record of a chaos run: what each client asked and was told, what was done
// to the cluster, and what the nodes said of themselves. Checks and reports read nothing else.
package history

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

// Kind says what an operation is, and which of its fields count.
type Kind string

// The kinds of operation.
const (
	// Send writes Value, the Client's Sequence-th. If OK, it was acknowledged at Offset.
	Send Kind = "send"
	// Read is Records, as they were handed to a Client. It starts at offset 0 or at its last Resume.
	Read Kind = "read"
	// End is the end Offset that a broker reported once all writes had stopped. Its Client has read
	// the whole partition from that broker.
	End Kind = "end"
	// Commit stores Offset for a Group.
	Commit Kind = "commit"
	// Resume asks for a Group's committed Offset, -1 for none. The Client goes on from there.
	Resume Kind = "resume"
	// Expect promises that after healing, a Client (or any of a Group) succeeds in an operation of
	// the kind Of on a partition. One that is expected to read must also reach the end.
	Expect Kind = "expect"
	// Admin is a change of topics, described in Note.
	Admin Kind = "admin"
	// Fault lasts from Start to End. Client is its lane, Sequence its place there and Value its name. It
	// Failed if it was not injected, because it would have gone beyond what Tarn promises.
	Fault Kind = "fault"
	// Heal runs from the end of the last fault to the deadline for recovering.
	Heal Kind = "heal"
	// Night is a time in which every node of a simulation is down, and the clients stand still.
	Night Kind = "night"
	// State is the hash (Value) of a node's metadata at a raft index (Offset).
	State Kind = "state"
	// Trouble is something that must never happen, such as a panic. Value is its name.
	Trouble Kind = "trouble"
)

// Outcome is what a client knows of an operation's effect.
type Outcome string

// The outcomes.
const (
	OK Outcome = "ok"
	// Failed means that the operation certainly took no effect, and never will.
	Failed Outcome = "failed"
	// Unknown means that it may have taken effect.
	Unknown Outcome = "unknown"
)

// Partition names a partition. A topic that is deleted and created again has a new name here.
type Partition struct {
	Topic string `json:"topic,omitempty"`
	Index int32  `json:"partition,omitempty"`
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// Record is a value that was read at an offset.
type Record struct {
	Offset int64  `json:"offset"`
	Value  string `json:"value"`
}

// Op is one operation. Times count from the start of the run.
type Op struct {
	Kind    Kind          `json:"kind"`
	Client  string        `json:"client,omitempty"`
	Start   time.Duration `json:"start_ns"`
	End     time.Duration `json:"end_ns"`
	Outcome Outcome       `json:"outcome,omitempty"`
	Partition
	Group    string   `json:"group,omitempty"`
	Offset   int64    `json:"offset,omitempty"`
	Value    string   `json:"value,omitempty"`
	Sequence int64    `json:"sequence,omitempty"`
	Records  []Record `json:"records,omitempty"`
	Of       Kind     `json:"of,omitempty"`
	// Idempotent marks the sends of a producer that is promised their order.
	Idempotent bool `json:"idempotent,omitempty"`
	// Stray says that a copy of the request went unanswered, and so may take effect at any later time.
	Stray bool   `json:"stray,omitempty"`
	Note  string `json:"note,omitempty"`
	// Until, unless 0, is when a Loss may have taken a Commit. Only the checks set it.
	Until time.Duration `json:"-"`

	// Unplaced marks a write that was acknowledged without an offset, as librdkafka does when a later batch's
	// answer shows that an unanswered one was stored. Its Outcome is Unknown.
	Unplaced bool `json:"unplaced,omitempty"`

	// Intrudes marks a Send to a topic that its client takes for a mirror's copy, and so for read-only.
	Intrudes bool `json:"intrudes,omitempty"`

	// Broker is the only one to which a write was sent, if its client knows that.
	Broker int32 `json:"broker,omitempty"`

	// These belong to the kinds that concern compaction.
	Key       string `json:"key,omitempty"`
	Tombstone bool   `json:"tombstone,omitempty"`

	Entries []Entry  `json:"entries,omitempty"`
	Final   bool     `json:"final,omitempty"`
	Indexed []string `json:"indexed,omitempty"`
	Stored  []string `json:"stored,omitempty"`

	// These belong to the kinds that concern transactions and tables.
	Transaction   string  `json:"transaction,omitempty"`
	Fenced        bool    `json:"fenced,omitempty"`
	From          int64   `json:"from,omitempty"`
	HighWatermark int64   `json:"high_watermark,omitempty"`
	Undecodable   bool    `json:"undecodable,omitempty"`
	Letters       []Entry `json:"letters,omitempty"`
	State         []Entry `json:"state,omitempty"`

	// Locks belongs to the kinds that concern share groups.
	Locks []Lock `json:"locks,omitempty"`
}

// Detail describes the fields that belong to the operation's kind.
func (o Op) Detail() string {
	var detail string
	switch {
	case o.Kind == Read && len(o.Records) > 0:
		first, last := o.Records[0], o.Records[len(o.Records)-1]
		if detail = fmt.Sprintf("%s at %d", first.Value, first.Offset); len(o.Records) > 1 {
			detail += fmt.Sprintf(" to %s at %d", last.Value, last.Offset)
		}
	case (o.Kind == Send || o.Kind == Feed) && o.Outcome == OK, o.Kind == State:
		detail = fmt.Sprintf("%s at %d", o.Value, o.Offset)
	case o.Kind == Put:
		detail = fmt.Sprintf("%s=%s at %d, tombstone: %t", o.Key, o.Value, o.Offset, o.Tombstone)
	case o.Kind == Stage, o.Kind == StageOffset:
		detail = fmt.Sprintf("%s%s at %d in %s", o.Value, o.Group, o.Offset, o.Transaction)
	case len(o.Locks) > 0:
		detail = fmt.Sprintf("%d records from offset %d to %d", len(o.Locks), o.Locks[0].Offset, o.Locks[len(o.Locks)-1].Offset)
	case o.Kind == Decide:
		detail = o.Transaction
	case o.Kind == Observe, o.Kind == Original, o.Kind == Copy:
		detail = fmt.Sprintf("%d records from offset %d to %d", len(o.Entries), o.From, o.Offset)
	case o.Kind == Upserted:
		detail = fmt.Sprintf("%d records and %d rows", len(o.Entries), len(o.State))
	case o.Kind == Rows:
		detail = fmt.Sprintf("%d rows and %d dead letters", len(o.Entries), len(o.Letters))
	case o.Kind == Commit, o.Kind == Resume, o.Kind == Recall, o.Kind == End, o.Kind == Scan, o.Kind == Trim,
		o.Kind == Uploaded, o.Kind == Restored, o.Kind == Passed:
		detail = fmt.Sprintf("%s offset %d", o.Group, o.Offset)
	default:
		detail = o.Value
	}
	return strings.TrimSpace(detail + " " + o.Note)
}

// History is operations in the order in which they were recorded, which for any one client's reads
// is the order in which they happened.
type History []Op

// Of returns the operations of one kind.
func (h History) Of(kind Kind) (ops History) {
	for _, op := range h {
		if op.Kind == kind {
			ops = append(ops, op)
		}
	}
	return ops
}

// Parse reads what a Recorder wrote.
func Parse(r io.Reader) (h History, err error) {
	for decoder := json.NewDecoder(r); decoder.More(); {
		var op Op
		if err := decoder.Decode(&op); err != nil {
			return nil, fmt.Errorf("operation %d: %w", len(h)+1, err)
		}
		h = append(h, op)
	}
	return h, nil
}

// Recorder gathers a history. It is safe for concurrent use.
type Recorder struct {
	began time.Time
	mu    sync.Mutex
	ops   History
	file  *json.Encoder
	err   error // The first from file.
}

// NewRecorder starts the clock. Each operation is written to w at once, as a line of JSON, so that the
// history outlasts a process that a simulated node brings down.
func NewRecorder(w io.Writer) *Recorder {
	return &Recorder{began: time.Now(), file: json.NewEncoder(w)}
}

// Err says why the history could not be written, if it could not.
func (r *Recorder) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// Now returns the time since the run began.
func (r *Recorder) Now() time.Duration { return time.Since(r.began) }

// Add records an operation. Times that are not set become the present.
func (r *Recorder) Add(op Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if op.End == 0 {
		op.End = r.Now()
	}
	if op.Start == 0 {
		op.Start = op.End
	}
	r.ops = append(r.ops, op)
	if r.err == nil {
		r.err = r.file.Encode(op)
	}
}

// Trouble records something that must never happen.
func (r *Recorder) Trouble(who, name, format string, args ...any) {
	r.Add(Op{Kind: Trouble, Client: who, Value: name, Note: fmt.Sprintf(format, args...)})
}

// History returns the operations so far. The caller must not change them.
func (r *Recorder) History() History {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.ops)
}
