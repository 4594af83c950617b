package metadata

import (
	"maps"

	"github.com/tarnlog/tarn/storage/batch"
)

// MirrorSurvey is what the broker that looks after a mirror's topics has found.
type MirrorSurvey struct {
	// Done says that it has looked at the source since the mirror was started.
	Done     bool     `cbor:"1,keyasint,omitempty"`
	Problems []string `cbor:"2,keyasint,omitempty"`
	// CurrentMs is a time as of which the mirror had all the source's records. It is moved on only now and then.
	CurrentMs int64 `cbor:"3,keyasint,omitempty"`
}

// MirrorReport is how one broker's part of a mirror stands.
type MirrorReport struct {
	NodeEpoch NodeEpoch `cbor:"1,keyasint"`
	// Partitions counts those that it copies.
	Partitions int `cbor:"2,keyasint,omitempty"`
	// Topics leaves out those that are quiet and have been copied to their end.
	Topics []MirrorLag `cbor:"3,keyasint,omitempty"`
	// Problem says why its groups' offsets do not follow.
	Problem string `cbor:"4,keyasint,omitempty"`
	// Drained is its answer to a promotion.
	Drained *Drained `cbor:"5,keyasint,omitempty"`
}

// MirrorLag is how far some partitions of one topic are behind their source.
type MirrorLag struct {
	Topic   TopicID `cbor:"1,keyasint"`
	Offsets int64   `cbor:"2,keyasint,omitempty"`
	// SinceMs is the time as of which they have everything, or 0 if they are not behind.
	SinceMs int64 `cbor:"3,keyasint,omitempty"`
	// Written says that the source has grown in the last few seconds.
	Written bool `cbor:"4,keyasint,omitempty"`
	// Unknown says that for one of them, it is not known how far.
	Unknown bool   `cbor:"5,keyasint,omitempty"`
	Problem string `cbor:"6,keyasint,omitempty"`
}

// Drained says that a broker has nothing more to copy.
type Drained struct {
	Round uint64        `cbor:"1,keyasint"`
	Ends  []MirroredEnd `cbor:"2,keyasint,omitempty"`
	// Coordinators are the partitions of the offsets topic whose groups have the source's last offsets.
	Coordinators []int32 `cbor:"3,keyasint,omitempty"`
}

// MirroredEnd is where the copy of a partition ends, with all before that committed.
type MirroredEnd struct {
	_           struct{} `cbor:",toarray"`
	Partition   PartitionID
	LeaderEpoch batch.LeaderEpoch // Ours.
	SourceEpoch batch.LeaderEpoch
	End         batch.Offset
	// Open counts its open transactions, and LastProducerID is the highest among the producers that it knows.
	Open           int
	LastProducerID int64
}

// ReportMirror replaces a broker's report, or the survey.
type ReportMirror struct {
	Name    string        `cbor:"1,keyasint"`
	Started uint64        `cbor:"2,keyasint"`
	Node    NodeID        `cbor:"3,keyasint"`
	Report  *MirrorReport `cbor:"4,keyasint,omitempty"`
	Survey  *MirrorSurvey `cbor:"5,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*ReportMirror) Needs() Format { return Format2 }

func (r *ReportMirror) applyTo(d *draft) (any, error) {
	m, err := d.editMirror(r.Name)
	if err != nil || m.Started != r.Started || !m.IsActive() {
		return nil, ErrConflict
	}
	if r.Survey != nil {
		m.Survey = *r.Survey
	}
	if r.Report != nil {
		reports := d.LiveReports(m)
		reports[r.Node] = r.Report
		m.Reports = reports
	}
	return nil, nil
}

// LiveReports returns the reports on a mirror, without those from brokers that have since gone or restarted.
func (im *Image) LiveReports(m *Mirror) map[NodeID]*MirrorReport {
	reports := map[NodeID]*MirrorReport{}
	maps.Copy(reports, m.Reports)
	maps.DeleteFunc(reports, func(id NodeID, report *MirrorReport) bool {
		return !im.IsLive(id) || im.Nodes[id].Epoch != report.NodeEpoch
	})
	return reports
}
