package metadata

import (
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
	// Final holds the partitions' ends when the topic was deleted, until the table has counted its loss.
	Final []batch.Offset `cbor:"7,keyasint,omitempty"`
}

// ReportTable records a table's progress.
type ReportTable struct {
	Topic    TopicID       `cbor:"1,keyasint"`
	Progress TableProgress `cbor:"2,keyasint"` // Without Rewind and Final.
	// Rewound says that the table has acted on Rewind, and Finished on Final.
	Rewound  bool `cbor:"3,keyasint,omitempty"`
	Finished bool `cbor:"4,keyasint,omitempty"`
}

func (r *ReportTable) applyTo(d *draft) (any, error) {
	before, next := d.Progress[r.Topic], r.Progress
	if topic := d.Topics[r.Topic]; before.Final == nil && (topic == nil || topic.Table == "" || topic.Table != next.Table) {
		return nil, ErrConflict
	}
	if next.Rewind, next.Final = before.Rewind, before.Final; r.Rewound {
		next.Rewind = nil
	}
	d.Progress = withEntry(d.Progress, r.Topic, next, !r.Finished)
	return nil, nil
}

// setTable gives a topic a table, or with "" none. No two topics may write to one, dead letters included.
func (d *draft) setTable(id TopicID, table string) error {
	topic := d.Topics[id]
	if topic.Table == table {
		return nil
	}
	if table != "" {
		if !topic.Diskless {
			return refusal.New(kerr.InvalidConfig, "iceberg.enable needs a diskless topic, and %q is classic: create it with ursa.storage.enable=true", topic.Name)
		}
		for _, other := range d.SortedTopics() {
			if t := other.Table; other.ID != id && t != "" && (t == table || t+DeadLetterSuffix == table || t == table+DeadLetterSuffix) {
				return refusal.New(kerr.InvalidConfig, "the table %s collides with %s or %[2]s%s, of topic %q: choose another with iceberg.table",
					table, t, DeadLetterSuffix, other.Name)
			}
		}
	}
	d.editTopic(id).Table = table
	d.Progress = withEntry(d.Progress, id, TableProgress{}, false)
	return nil
}

// WithFinalOffsets returns the image with a note of where a deleted topic ended, if its table had begun.
func (im *Image) WithFinalOffsets(topic TopicID, ends []batch.Offset) *Image {
	progress, begun := im.Progress[topic]
	if !begun {
		return im
	}
	progress.Final = ends
	return im.withProgress(topic, progress)
}

func (im *Image) withProgress(topic TopicID, progress TableProgress) *Image {
	next := *im
	next.Progress = withEntry(im.Progress, topic, progress, true)
	return &next
}
