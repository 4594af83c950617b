// Package findings keeps a node's account of the damage that it has found on its disks, and of the
// repairs. It feeds the metrics and `tarn status`, and lasts as long as the process.
package findings

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Tag is the tagged field by which a DescribeLogDirs request asks for a broker's findings, and in which
// the response carries them as JSON. Kafka numbers its own tags from 0.
const Tag = 0x7461

// maxRepaired is how many repaired findings a Book remembers.
const maxRepaired = 100

// Kind says what was damaged.
type Kind string

const (
	// Replica is a classic replica's records, or what it takes to open its log.
	Replica Kind = "replica"
	// Derived is a file that the node can write again from what it has, such as an index.
	Derived Kind = "derived"
	// Raft is the node's copy of the metadata log, or its snapshot.
	Raft Kind = "raft"
)

// Finding is one damaged thing.
type Finding struct {
	Kind Kind `json:"kind"`
	// Subject is a partition, as in "orders-3", or a path.
	Subject string    `json:"subject"`
	Cause   string    `json:"cause"`
	Found   time.Time `json:"found"`
	// Repair says how the damage was made good. It is empty until then.
	Repair   string    `json:"repair,omitempty"`
	Repaired time.Time `json:"repaired,omitzero"`
}

// Book holds a node's findings. It is safe for concurrent use.
type Book struct {
	found, repaired *prometheus.CounterVec

	mu     sync.Mutex
	open   []Finding
	closed []Finding // Oldest first.
}

// NewBook returns an empty book, and registers its metrics unless registerer is nil.
func NewBook(registerer prometheus.Registerer) *Book {
	factory := promauto.With(registerer)
	b := &Book{
		found: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_damage_found_total", Help: "Damaged replicas, derived files and raft logs found on this node.",
		}, []string{"kind"}),
		repaired: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_damage_repaired_total",
			Help: "Damaged replicas, derived files and raft logs repaired on this node.",
		}, []string{"kind"}),
	}
	for _, kind := range []Kind{Replica, Derived, Raft} {
		b.found.WithLabelValues(string(kind))
		b.repaired.WithLabelValues(string(kind))
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tarn_damage_unrepaired", Help: "Damage on this node that has been found and is not repaired yet.",
	}, func() float64 {
		b.mu.Lock()
		defer b.mu.Unlock()
		return float64(len(b.open))
	})
	return b
}

// Found enters damage. Until a subject is repaired, further damage to it only replaces the cause.
func (b *Book) Found(kind Kind, subject string, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := b.find(subject); i >= 0 {
		b.open[i].Cause = cause.Error()
		return
	}
	b.open = append(b.open, Finding{Kind: kind, Subject: subject, Cause: cause.Error(), Found: time.Now()})
	b.found.WithLabelValues(string(kind)).Inc()
}

// Repaired closes the finding about a subject, if there is one.
func (b *Book) Repaired(subject, how string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := b.find(subject)
	if i < 0 {
		return
	}
	finding := b.open[i]
	finding.Repair, finding.Repaired = how, time.Now()
	b.open = slices.Delete(b.open, i, i+1)
	b.closed = append(b.closed, finding)
	b.closed = slices.Delete(b.closed, 0, max(len(b.closed)-maxRepaired, 0))
	b.repaired.WithLabelValues(string(finding.Kind)).Inc()
}

// Rewritten enters a derived file that was repaired as soon as it was found.
func (b *Book) Rewritten(path string, cause error) {
	b.Found(Derived, path, cause)
	b.Repaired(path, "written again")
}

// Forget drops the open finding about a subject that has been deleted.
func (b *Book) Forget(subject string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := b.find(subject); i >= 0 {
		b.open = slices.Delete(b.open, i, i+1)
	}
}

// List returns what awaits repair, and then the latest repairs.
func (b *Book) List() []Finding {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Concat(b.open, b.closed)
}

func (b *Book) find(subject string) int {
	return slices.IndexFunc(b.open, func(f Finding) bool { return f.Subject == subject })
}
