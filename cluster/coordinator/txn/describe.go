package txn

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/re2"
)

// Describe returns what the log says of an id. The caller must not change its partitions.
func (m *Machine) Describe(id string) (Status, error) {
	if err := CheckID(id); err != nil {
		return Status{}, err
	}
	if e := m.entries[id]; e != nil && e.stored != nil {
		return *e.stored, nil
	}
	return Status{}, kerr.TransactionalIDNotFound
}

// Filter picks transactional ids. An empty field picks all.
type Filter struct {
	States      []string
	ProducerIDs []int64
	// OlderThan picks those whose latest transaction began more than so long ago.
	OlderThan *time.Duration
	Pattern   *re2.Pattern
}

// Listing is a transactional id in a list.
type Listing struct {
	ID         string
	ProducerID int64
	State      State
}

// List returns the ids that a filter picks, in no order.
func (m *Machine) List(now time.Time, f Filter) (listings []Listing) {
	for id, e := range m.entries {
		if s := e.stored; s != nil &&
			(len(f.States) == 0 || slices.Contains(f.States, s.State.String())) &&
			(len(f.ProducerIDs) == 0 || slices.Contains(f.ProducerIDs, s.Producer.ID)) &&
			(f.OlderThan == nil || now.Sub(time.UnixMilli(s.StartMs)) > *f.OlderThan) &&
			(f.Pattern == nil || f.Pattern.Matches(id)) {
			listings = append(listings, Listing{id, s.Producer.ID, s.State})
		}
	}
	return listings
}

// Census counts a machine's transactions.
type Census struct {
	IDs, Open int
	Oldest    time.Duration // The age of the oldest open one.
}

// Census counts the ids and their open transactions.
func (m *Machine) Census(now time.Time) Census {
	census := Census{IDs: len(m.entries)}
	for _, e := range m.active {
		if s := e.stored; s != nil && s.Open() {
			census.Open, census.Oldest = census.Open+1, max(census.Oldest, now.Sub(time.UnixMilli(s.StartMs)))
		}
	}
	return census
}
