package txn

import (
	"encoding/binary"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
)

// Commit is a tracked commit: one that a recovery must find in all of its partitions or in none. Its markers carry its
// serial, so that they can be matched with the record that lists its partitions.
type Commit struct {
	ProducerID, Serial int64
	Partitions         []Partition
	// Delivered says that every partition has its marker.
	Delivered bool
}

// CommitIn returns the tracked commit that a record of the log decides or completes, if any. The latter lists no partitions.
func CommitIn(r journal.Record) (Commit, bool) {
	if r.Value == nil || len(r.Key) < 2 || binary.BigEndian.Uint16(r.Key) != keyVersion {
		return Commit{}, false
	}
	s, err := decode(r.Value)
	if err != nil || !s.Tracked || s.State != PrepareCommit && s.State != CompleteCommit {
		return Commit{}, false
	}
	commit := Commit{ProducerID: s.Producer.ID, Serial: s.Serial, Partitions: s.Partitions, Delivered: s.State == CompleteCommit}
	if s.Bumps { // The producer may have gone on to a new id.
		commit.ProducerID = s.Previous.ID
	}
	return commit, true
}

// track gives a commit that is being decided the next serial, if it needs one.
func (m *Machine) track(s *Status) {
	s.Tracked = s.State == PrepareCommit && m.config.Tracks != nil &&
		m.config.Tracks(Commit{ProducerID: s.Producer.ID, Serial: s.Serial, Partitions: s.Partitions})
	if s.Tracked {
		s.Serial = max(s.Serial+1, m.now.UnixMilli())
	}
}

// withSerial completes the marker that ends a status's transaction.
func (m *Machine) withSerial(marker batch.Marker, s *Status) batch.Marker {
	if marker.Commit && s.Tracked {
		marker.Serial, marker.Coordinator = s.Serial, m.config.Partition
	}
	return marker
}
