package web

import (
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

// Ledger is the answer of /api/v1/objects: what the node believes to be in the bucket.
type Ledger struct {
	Cluster string `json:"cluster"`
	// Index is the raft index of the last change to diskless data.
	Index uint64 `json:"index"`
	// Floor is the generation below which an object that is not listed is an orphan.
	Floor   uint64         `json:"floor"`
	Objects []LedgerObject `json:"objects"` // In order of key.
}

// LedgerObject is a committed object.
type LedgerObject struct {
	Key   string `json:"key"`
	Bytes uint32 `json:"bytes"`
	// Indexed says that some partition points to it. If none does, it awaits deletion.
	Indexed bool `json:"indexed"`
	// ClaimedBy is the node whose job is rewriting it.
	ClaimedBy *metadata.NodeID `json:"claimed_by,omitempty"`
}

// ledger answers /api/v1/objects.
func (c Config) ledger() (any, error) {
	clusterID, survey, err := c.Survey()
	if err != nil {
		return nil, err
	}
	return ledgerOf(clusterID, survey), nil
}

// ledgerOf asks the indexes what they point to, and not the ledger's counts, so that a reader of
// the answer does not depend on the books that deleting goes by.
func ledgerOf(clusterID string, survey *sequencer.Survey) Ledger {
	indexed, claims := map[sequencer.Object]bool{}, map[sequencer.Object]*metadata.NodeID{}
	for object := range survey.Ledger.Keys() {
		indexed[object] = false
	}
	for _, index := range survey.Indexes.All() {
		for extent := range index.Extents.All() {
			if extent.Marker == nil {
				indexed[extent.Object] = true
			}
		}
	}
	for _, job := range survey.Jobs {
		for _, object := range job.Objects {
			claims[object] = &job.Worker.Node
		}
	}
	ledger := Ledger{Cluster: clusterID, Index: survey.Applied, Floor: survey.Floor, Objects: make([]LedgerObject, 0, len(indexed))}
	for object, live := range indexed {
		ledger.Objects = append(ledger.Objects, LedgerObject{Key: object.Key(clusterID), Bytes: object.Bytes, Indexed: live, ClaimedBy: claims[object]})
	}
	slices.SortFunc(ledger.Objects, func(a, b LedgerObject) int { return strings.Compare(a.Key, b.Key) })
	return ledger
}
