package metadata

// DamageStep is what a replica has to say about damage to its own log.
type DamageStep uint8

const (
	// DamageFound puts the replica among the partition's Damaged.
	DamageFound DamageStep = 1
	// DamageStartOver asks leave to set the log aside and copy the leader's. It is granted by making the
	// replica one of the Emptied.
	DamageStartOver DamageStep = 2
	// DamageRepaired says that the log is open and sound. The replica must still catch up to be in sync.
	DamageRepaired DamageStep = 3
)

// MayStartOver reports whether a replica can do without its damaged log, since the partition is led by
// one that is not known to be damaged. The damaged one is then no candidate: see shedDamaged.
func (p *Partition) MayStartOver(id NodeID) bool {
	return p.Damaged.Has(id) && p.Leader != NoNode && !p.Damaged.Has(p.Leader)
}

func (p *Partition) noteDamage(id NodeID, step DamageStep) error {
	switch {
	case step == DamageFound:
		p.Damaged = p.Damaged.With(id)
	case step == DamageStartOver && p.MayStartOver(id):
		p.Emptied = p.Emptied.Without(id).With(id)
	case step == DamageRepaired:
		p.Damaged, p.Failed = p.Damaged.Without(id), p.Failed.Without(id)
	default:
		return ErrConflict
	}
	return nil
}

// shedDamaged ends the candidacy of the damaged replicas as soon as a sound one is in sync. Until then
// they hold the only copies of the committed records, and one of them serves all that it can read.
func (p *Partition) shedDamaged() {
	if len(p.Damaged) == 0 || len(p.ISR.Without(p.Damaged...)) == 0 {
		return
	}
	for _, id := range p.Damaged {
		p.drop(id)
		p.disqualify(id)
	}
}
