package metadata

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/refusal"
)

// maxMirrors bounds a cluster's mirrors, promoted and stopped ones included.
const maxMirrors = 100

// MirrorPhase is where a mirror is in its life.
//
//	Mirroring ⇄ MirrorPaused
//	    │            │
//	    ├────────────┴──▶ MirrorPromoting ──▶ MirrorPromoted
//	    ▼                      ▲
//	MirrorStopped ──by force───┘
type MirrorPhase uint8

// The phases. Only a promoted mirror's topics take writes from clients.
const (
	Mirroring MirrorPhase = iota
	MirrorPaused
	MirrorPromoting
	MirrorPromoted
	MirrorStopped // It has forgotten its credentials, and keeps its topics read-only.
)

func (p MirrorPhase) String() string {
	return [...]string{"mirroring", "paused", "promoting", "promoted", "stopped"}[p]
}

// MirrorSpec is what an operator asked a mirror to do.
type MirrorSpec struct {
	Servers []string `cbor:"1,keyasint" json:"source"`
	// Security has the client's TLS and SASL settings. They are never shown, and never copied to the bucket.
	Security map[string]string `cbor:"2,keyasint,omitempty" json:"security,omitempty"`
	Topics   string            `cbor:"3,keyasint" json:"topics"`
	Exclude  string            `cbor:"4,keyasint,omitempty" json:"exclude,omitempty"`
	Diskless bool              `cbor:"5,keyasint,omitempty" json:"diskless,omitempty"`
	ACLs     bool              `cbor:"6,keyasint,omitempty" json:"acls,omitempty"`
	Quotas   bool              `cbor:"7,keyasint,omitempty" json:"quotas,omitempty"`
	// BytesPerSecond bounds what all the brokers together fetch from the source.
	BytesPerSecond int64 `cbor:"8,keyasint" json:"bytes_per_second"`
}

// Mirror copies topics from another cluster. It never changes once it is in an image.
type Mirror struct {
	Name          string      `cbor:"1,keyasint"`
	Spec          MirrorSpec  `cbor:"2,keyasint"`
	SourceCluster string      `cbor:"3,keyasint,omitempty"`
	Phase         MirrorPhase `cbor:"4,keyasint,omitempty"`
	// Started is the raft index that gave it its Spec.
	Started uint64 `cbor:"5,keyasint"`
	// Round is the raft index at which it was last steered, or at which a promotion had to begin again. A report
	// counts towards a promotion only if it is of this round.
	Round uint64 `cbor:"6,keyasint"`
	// Promotion is zero until one is asked for.
	Promotion Promotion `cbor:"7,keyasint,omitzero"`

	Survey  MirrorSurvey             `cbor:"8,keyasint,omitzero"`
	Reports map[NodeID]*MirrorReport `cbor:"9,keyasint,omitempty"`

	// CopiedACLs and CopiedQuotas are those that the mirror has added, and so removes when the source does.
	CopiedACLs   acl.Set       `cbor:"10,keyasint,omitempty"`
	CopiedQuotas []ClientQuota `cbor:"11,keyasint,omitempty"`
}

// Promotion is the state of a mirror's latest promotion.
type Promotion struct {
	// Forced says that the source is not asked for anything more.
	Forced bool `cbor:"1,keyasint,omitempty"`
	// Draining says that the brokers are to report where their partitions end, and take the groups' last offsets.
	Draining bool `cbor:"2,keyasint,omitempty"`
	// From is the phase that a refusal goes back to.
	From    MirrorPhase `cbor:"3,keyasint,omitempty"`
	Refusal string      `cbor:"4,keyasint,omitempty"`
	// Aborted counts the open transactions that it ended, once in each partition.
	Aborted int `cbor:"5,keyasint,omitempty"`
}

// IsActive reports whether the brokers work on the mirror.
func (m *Mirror) IsActive() bool { return m.Phase != MirrorPromoted && m.Phase != MirrorStopped }

// Copies reports whether the mirror takes records, topics and offsets from its source.
func (m *Mirror) Copies() bool {
	return m.Phase == Mirroring || m.Phase == MirrorPromoting && !m.Promotion.Forced
}

// IsDraining reports whether a promotion waits for the brokers.
func (m *Mirror) IsDraining() bool { return m.Phase == MirrorPromoting && m.Promotion.Draining }

// end moves the mirror to a phase in which it has no use for its source.
func (m *Mirror) end(phase MirrorPhase) {
	m.Phase, m.Spec.Security, m.Reports, m.Survey.Problems = phase, nil, nil, nil
}

// FindMirror returns a mirror, or a refusal.
func (im *Image) FindMirror(name string) (*Mirror, error) {
	if m := im.Mirrors[name]; m != nil {
		return m, nil
	}
	return nil, refusal.New(kerr.InvalidRequest, "there is no mirror named %.300q", name)
}

// editMirror returns the draft's own copy of a mirror.
func (d *draft) editMirror(name string) (*Mirror, error) {
	before, err := d.FindMirror(name)
	if err != nil {
		return nil, err
	}
	m := *before
	d.putMirror(&m)
	return &m, nil
}

func (d *draft) putMirror(m *Mirror) {
	mirrors := map[string]*Mirror{}
	maps.Copy(mirrors, d.Mirrors)
	mirrors[m.Name] = m
	d.Mirrors = mirrors
}

// MirrorsWithoutSecrets returns the mirrors as the bucket's copy of the metadata has them.
func (im *Image) MirrorsWithoutSecrets() map[string]*Mirror {
	return editedMirrors(im.Mirrors, func(m *Mirror) { m.Spec.Security = nil })
}

// stoppedMirrors is for a recovered cluster, which has lost the credentials, and may have lost a promotion.
func stoppedMirrors(mirrors map[string]*Mirror) map[string]*Mirror {
	return editedMirrors(mirrors, func(m *Mirror) {
		if m.IsActive() {
			m.end(MirrorStopped)
		}
	})
}

func editedMirrors(mirrors map[string]*Mirror, edit func(*Mirror)) map[string]*Mirror {
	edited := maps.Clone(mirrors)
	for name, before := range mirrors {
		m := *before
		edit(&m)
		edited[name] = &m
	}
	return edited
}

// StartMirror adds a mirror, or gives one that has been stopped or promoted a new spec.
type StartMirror struct {
	Name          string     `cbor:"1,keyasint"`
	Spec          MirrorSpec `cbor:"2,keyasint"`
	SourceCluster string     `cbor:"3,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*StartMirror) Needs() Format { return Format2 }

func (s *StartMirror) applyTo(d *draft) (any, error) {
	next := &Mirror{Name: s.Name, Spec: s.Spec, SourceCluster: s.SourceCluster, Started: d.raftIndex, Round: d.raftIndex}
	switch before := d.Mirrors[s.Name]; {
	case before == nil && len(d.Mirrors) >= maxMirrors:
		return nil, refusal.New(kerr.PolicyViolation, "a cluster has at most %d mirrors: `tarn mirror stop` removes a promoted one", maxMirrors)
	case before == nil:
	case before.IsActive():
		return nil, refusal.New(kerr.InvalidRequest, "mirror %q exists: stop it first, which keeps its topics", s.Name)
	case before.SourceCluster == s.SourceCluster:
		next.CopiedACLs, next.CopiedQuotas, next.Survey.CurrentMs = before.CopiedACLs, before.CopiedQuotas, before.Survey.CurrentMs
	case len(d.TopicsOfMirror(s.Name)) > 0:
		return nil, refusal.New(kerr.InvalidRequest, "mirror %q has topics from the cluster %s, but this source is the cluster %s",
			s.Name, before.SourceCluster, s.SourceCluster)
	}
	d.putMirror(next)
	return nil, nil
}

// MirrorAction is a way to steer a mirror.
type MirrorAction string

// The actions. Operators ask for the first five, and the broker that leads a promotion for the others.
const (
	PauseMirror     MirrorAction = "pause"
	ResumeMirror    MirrorAction = "resume"
	StopMirror      MirrorAction = "stop"
	PromoteMirror   MirrorAction = "promote"
	ForceMirror     MirrorAction = "force"
	DrainMirror     MirrorAction = "drain"
	RefusePromotion MirrorAction = "refuse"
)

// SteerMirror moves a mirror to another phase.
type SteerMirror struct {
	Name   string       `cbor:"1,keyasint"`
	Action MirrorAction `cbor:"2,keyasint"`
	// Round, unless 0, must be the mirror's.
	Round   uint64 `cbor:"3,keyasint,omitempty"`
	Refusal string `cbor:"4,keyasint,omitempty"`
	// BytesPerSecond, unless 0, is the rate from now on.
	BytesPerSecond int64 `cbor:"5,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*SteerMirror) Needs() Format { return Format2 }

func (s *SteerMirror) applyTo(d *draft) (any, error) {
	m, err := d.editMirror(s.Name)
	if err != nil {
		return nil, err
	}
	if err := s.check(m); err != nil {
		return nil, err
	}
	m.Round = d.raftIndex
	if s.BytesPerSecond > 0 {
		m.Spec.BytesPerSecond = s.BytesPerSecond
	}
	switch s.Action {
	case PauseMirror:
		m.Phase, m.Promotion = MirrorPaused, Promotion{}
	case ResumeMirror:
		m.Phase, m.Promotion = Mirroring, Promotion{}
		d.liftHalts(s.Name)
	case StopMirror:
		m.end(MirrorStopped)
		if len(d.TopicsOfMirror(s.Name)) == 0 {
			delete(d.Mirrors, s.Name)
		}
	case PromoteMirror, ForceMirror:
		m.beginPromotion(s.Action == ForceMirror)
	case DrainMirror:
		m.Promotion.Draining = true
	case RefusePromotion:
		m.Phase, m.Promotion = m.Promotion.From, Promotion{Refusal: s.Refusal}
	}
	return nil, nil
}

func (s *SteerMirror) check(m *Mirror) error {
	fromStopped := m.Phase == MirrorStopped || m.Phase == MirrorPromoting && m.Promotion.From == MirrorStopped
	switch {
	case s.Round != 0 && (s.Round != m.Round || m.Phase != MirrorPromoting):
		return ErrConflict
	case s.Action == StopMirror || s.Round != 0:
		return nil
	case m.Phase == MirrorPromoted:
		return refusal.New(kerr.InvalidRequest, "mirror %q has been promoted", s.Name)
	case fromStopped && s.Action != ForceMirror:
		return refusal.New(kerr.InvalidRequest,
			"mirror %q is stopped, and has no credentials for its source: start it again, or promote it by force", s.Name)
	case !slices.Contains([]MirrorAction{PauseMirror, ResumeMirror, PromoteMirror, ForceMirror}, s.Action):
		return refusal.New(kerr.InvalidRequest, "%.50q is not something that a mirror can do", s.Action)
	}
	return nil
}

func (m *Mirror) beginPromotion(forced bool) {
	from := m.Phase
	if from == MirrorPromoting {
		from = m.Promotion.From
	}
	m.Phase, m.Promotion = MirrorPromoting, Promotion{Forced: forced, Draining: forced, From: from}
}
