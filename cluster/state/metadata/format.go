package metadata

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// Format is a level of all that nodes share: raft's records and snapshots, the rules by which records
// apply, and the objects in the bucket. A cluster writes only what its format allows, so that every
// registered node can read it.
type Format uint8

const (
	// Format1 is that of the first release.
	Format1 Format = 1
	// Format2 adds what docs/reference/formats/metadata.md lists under that number.
	Format2 Format = 2

	// NewestFormat is the newest that this build reads.
	NewestFormat = Format2
)

// ErrUnknownFormat marks what a newer release wrote. A node that meets it stops: to reject it would
// set that node's copy of the state apart from the copies of those that understand it.
var ErrUnknownFormat = errors.New("written by a newer release of Tarn")

// Format returns the cluster's format.
func (g *Globals) Format() Format { return max(g.RaisedFormat, Format1) }

// Require refuses a feature, such as "tiered storage", that needs a newer format than the cluster has.
func (im *Image) Require(format Format, feature string) error {
	if format <= im.Format() {
		return nil
	}
	behind := im.nodesBehind(format)
	if len(behind) == 0 {
		return refusal.New(kerr.RequestTimedOut, "%s needs format %d, to which the cluster is about to rise", feature, format)
	}
	return refusal.New(kerr.UnsupportedVersion,
		"%s needs format %d, but the cluster has format %d: nodes %v run an older release or set tarn.format.max",
		feature, format, im.Format(), behind)
}

// nodesBehind lists the registered nodes that do not accept a format. Fenced ones count, as they may return.
func (im *Image) nodesBehind(format Format) (behind []NodeID) {
	for _, node := range im.SortedNodes() {
		if node.Format < format {
			behind = append(behind, node.ID)
		}
	}
	return behind
}

// DueRaise returns the record that raises the format as far as all nodes accept, or nil if it is there.
func (im *Image) DueRaise() *RaiseFormat {
	accepted := NewestFormat
	for _, node := range im.Nodes {
		accepted = min(accepted, node.Format)
	}
	if len(im.Nodes) == 0 || accepted <= im.Format() {
		return nil
	}
	return &RaiseFormat{To: accepted}
}

// RaiseFormat raises the cluster's format, if every registered node accepts the new one.
type RaiseFormat struct {
	To Format `cbor:"1,keyasint"`
}

// Needs makes a node that cannot read the new format stop at this record.
func (r *RaiseFormat) Needs() Format { return max(r.To, Format2) }

func (r *RaiseFormat) applyTo(d *draft) (any, error) {
	if r.To <= d.Format() {
		return nil, nil
	}
	if len(d.nodesBehind(r.To)) > 0 {
		return nil, d.Require(r.To, "raising the format")
	}
	d.RaisedFormat = r.To
	d.noteOwnersChanged()
	return nil, nil
}
