package metadata

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// DeadLetterSuffix turns a table's name into that of its dead-letter table.
const DeadLetterSuffix = "_dlt"

// TableProgress is how far a topic's table has got. The cursors that count are in the table: these
// may lag, and tell retention and the key cleaner what to wait for without asking the catalog.
type TableProgress struct {
	Table   string         `cbor:"1,keyasint"`
	Cursors []batch.Offset `cbor:"2,keyasint,omitempty"`
	// CurrentMs is when the table last held the whole topic, or else was first worked on. 0 is unknown.
	CurrentMs int64 `cbor:"3,keyasint,omitempty"`
	// Problem is why the last attempt to write failed, if it did.
	Problem string `cbor:"4,keyasint,omitempty"`
	Lost    int64  `cbor:"5,keyasint,omitempty"`

	// Rewind holds the partitions' ends at a recovery that the table has yet to hear of. Only a recovery
	// in format 1 stores it, as that gives the later offsets out again.
	Rewind []batch.Offset `cbor:"6,keyasint,omitempty"`
	// Final holds the partitions' ends when a deleted topic's records went, until the table has counted
	// its loss.
	Final []batch.Offset `cbor:"7,keyasint,omitempty"`

	// The fields from here on need Format2.

	// DeadLetters counts the rows of the dead-letter table, and Reason is that of the topic's latest. It may
	// quote a record.
	DeadLetters int64  `cbor:"8,keyasint,omitempty"`
	Reason      string `cbor:"9,keyasint,omitempty"`
	// RestValues counts the values that went to _rest, and Moved the dead letters that became rows.
	RestValues int64 `cbor:"10,keyasint,omitempty"`
	Moved      int64 `cbor:"11,keyasint,omitempty"`
	// RetryAsked is the raft index of the last RetryTable, and RetryDone that of the last one carried out.
	RetryAsked uint64 `cbor:"12,keyasint,omitempty"`
	RetryDone  uint64 `cbor:"13,keyasint,omitempty"`

	// Widening says what becomes of some columns, while the table's files are rewritten for that.
	Widening     string `cbor:"20,keyasint,omitempty"`
	WidenedFiles int64  `cbor:"21,keyasint,omitempty"`
	FilesToWiden int64  `cbor:"22,keyasint,omitempty"`
	// Displaced names a few of the fields whose columns have a number after their name.
	Displaced []string `cbor:"23,keyasint,omitempty"`
	// HasRows says that some record of the topic has become a row.
	HasRows bool `cbor:"24,keyasint,omitempty"`
}

// Cursor returns the first offset of a partition that the table may have yet to read.
func (p TableProgress) Cursor(partition int32) batch.Offset {
	if int(partition) < len(p.Cursors) {
		return p.Cursors[partition]
	}
	return 0
}

// Retrying reports whether the dead letters are to be decoded again.
func (p TableProgress) Retrying() bool { return p.RetryDone < p.RetryAsked }

// ReportTable records a table's progress.
type ReportTable struct {
	Topic    TopicID       `cbor:"1,keyasint"`
	Progress TableProgress `cbor:"2,keyasint"` // Without Rewind, Final and RetryAsked.
	// Rewound says that the table has acted on Rewind, and Finished that it is done with a deleted topic.
	Rewound  bool `cbor:"3,keyasint,omitempty"`
	Finished bool `cbor:"4,keyasint,omitempty"`
}

// Needs returns the oldest format that has the fields which are set.
func (r *ReportTable) Needs() Format {
	p := r.Progress
	counts := p.DeadLetters != 0 || p.RestValues != 0 || p.Moved != 0
	columns := p.Widening != "" || p.WidenedFiles != 0 || p.FilesToWiden != 0 || len(p.Displaced) > 0
	if counts || columns || p.HasRows || p.Reason != "" || p.RetryAsked != 0 || p.RetryDone != 0 {
		return Format2
	}
	return Format1
}

func (r *ReportTable) applyTo(d *draft) (any, error) {
	before, next := d.Progress.Get(r.Topic), r.Progress
	topic := d.StoredTopic(r.Topic)
	if before.Final == nil && (topic == nil || topic.Table == "" || topic.Table != next.Table) {
		return nil, ErrConflict
	}
	next.Rewind, next.Final = before.Rewind, before.Final
	next.RetryAsked, next.RetryDone = before.RetryAsked, max(next.RetryDone, before.RetryDone)
	if r.Rewound {
		next.Rewind = nil
	}
	if r.Finished {
		d.Progress = d.Progress.Without(r.Topic)
		d.Deleted = d.Deleted.Without(r.Topic)
	} else {
		d.Progress = d.Progress.With(r.Topic, next)
	}
	return nil, nil
}

// RetryTable asks the writer of a topic's table to decode its dead letters again.
type RetryTable struct {
	Topic TopicID `cbor:"1,keyasint"`
}

// Needs returns the format that added the record.
func (*RetryTable) Needs() Format { return Format2 }

func (r *RetryTable) applyTo(d *draft) (any, error) {
	if err := d.checkTopic(r.Topic); err != nil {
		return nil, err
	}
	topic := d.Topics.Get(r.Topic)
	if topic.Table == "" {
		return nil, refusal.New(kerr.InvalidRequest, "topic %q has no table", topic.Name)
	}
	progress, begun := d.Progress.Lookup(r.Topic)
	if !begun {
		return nil, refusal.New(kerr.InvalidRequest, "no node has begun to write the table %s yet", topic.Table)
	}
	progress.RetryAsked = d.raftIndex
	d.Progress = d.Progress.With(r.Topic, progress)
	return nil, nil
}

// setTable gives a topic a table, or with "" none. No two topics may write to one, dead letters included.
func (d *draft) setTable(id TopicID, table string) error {
	topic := d.Topics.Get(id)
	if topic.Table == table {
		return nil
	}
	if table != "" {
		if !topic.Diskless && d.Format() < Format2 {
			return refusal.New(kerr.InvalidConfig, "iceberg.enable needs a diskless topic, and %q is classic: create it with ursa.storage.enable=true", topic.Name)
		}
		for _, rival := range []string{table, table + DeadLetterSuffix, strings.TrimSuffix(table, DeadLetterSuffix)} {
			if other := d.TopicOfTable(rival); other != nil && other.ID != id {
				return refusal.New(kerr.InvalidConfig,
					"the table %s collides with %s or %[2]s%s, of topic %q: choose another with iceberg.table",
					table, rival, DeadLetterSuffix, other.Name)
			}
		}
	}
	d.editTopic(id).Table = table
	d.Progress = d.Progress.Without(id)
	return nil
}

// WithFinalOffsets returns the image with a note of where a deleted topic ended, if its table had begun.
func (im *Image) WithFinalOffsets(topic TopicID, ends []batch.Offset) *Image {
	progress, begun := im.Progress.Lookup(topic)
	if !begun {
		return im
	}
	progress.Final = ends
	return im.WithProgress(topic, progress)
}

// WithProgress returns the image with the progress of a topic's table.
func (im *Image) WithProgress(topic TopicID, progress TableProgress) *Image {
	next := *im
	next.Progress = im.Progress.With(topic, progress)
	return &next
}
