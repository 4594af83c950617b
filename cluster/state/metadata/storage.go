package metadata

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Copy says how a classic partition's records are copied to its body in the bucket.
type Copy uint8

const (
	// NotCopied has no body.
	NotCopied Copy = iota
	// Backed has a body for a table, a recovery or a change of mode. Its replicas still hold all its records, and
	// their retention decides where it starts.
	Backed
	// Offloaded has a body with records that the replicas may lack. Retention applies to the body.
	Offloaded
)

// Storage is where a topic wants its partitions' records. It needs Format2.
type Storage struct {
	Diskless bool `cbor:"1,keyasint,omitempty"`
	Tiered   bool `cbor:"2,keyasint,omitempty"`
	// Backup has an internal topic copied, so that a recovery finds it.
	Backup bool `cbor:"3,keyasint,omitempty"`
	// Factor is how many replicas a partition gets when it ceases to be diskless.
	Factor int `cbor:"4,keyasint,omitempty"`
}

// Storage returns where the topic wants its records.
func (t *Topic) Storage() Storage {
	return Storage{Diskless: t.Diskless, Tiered: t.Tiered, Backup: t.Backup, Factor: t.Factor}
}

// Mode returns the mode that the topic's partitions have, or are changing to.
func (t *Topic) Mode() Mode {
	if t.Diskless {
		return Diskless
	}
	return Classic
}

// Changing counts the partitions that have yet to take the topic's mode.
func (t *Topic) Changing() (count int) {
	for _, p := range t.Partitions {
		if p.Mode() != t.Mode() {
			count++
		}
	}
	return count
}

// HasBody reports whether the bucket holds the partition's records, or is being given them.
func (p *Partition) HasBody() bool { return p.Mode() == Diskless || p.Copy != NotCopied }

// wantedCopy is how the topic's classic partitions should be copied.
func (t *Topic) wantedCopy() Copy {
	switch {
	case t.Tiered:
		return Offloaded
	case t.Table != "" || t.Backup || t.Diskless:
		return Backed
	}
	return NotCopied
}

// setStorage changes where a topic wants its records. A change of mode counts as one of each classic partition,
// so that a hand-over which was proposed before it cannot apply after another.
func (d *draft) setStorage(id TopicID, storage Storage) {
	topic := d.editTopic(id)
	if topic.Diskless != storage.Diskless {
		for classic, before := range topic.Classic() {
			p := *before
			p.Sealed = false
			p.Version++
			topic.Partitions[classic.Index] = &p
		}
	}
	topic.Diskless, topic.Tiered, topic.Backup, topic.Factor = storage.Diskless, storage.Tiered, storage.Backup, storage.Factor
}

// settleCopies gives a topic's classic partitions the copy that it wants. An offloaded one stays so, as its body
// may be the only place that has some records, unless those are to be given up.
func (d *draft) settleCopies(id TopicID, dropBodies bool) {
	wanted := d.Topics.Get(id).wantedCopy()
	for classic, p := range d.Topics.Get(id).Classic() {
		if p.Copy != wanted && (p.Copy != Offloaded || dropBodies && wanted == NotCopied) {
			d.editPartition(classic, func(p *Partition) { p.Copy = wanted })
		}
	}
}

// RequireStores refuses a feature, such as "tiered storage", that has every broker copy its partitions.
func (im *Image) RequireStores(feature string) error {
	if lacking := im.brokersWithoutStore(); len(lacking) > 0 {
		return refusal.New(kerr.InvalidConfig, "%s needs an object store, and brokers %v have none: set %s=true on them",
			feature, lacking, settings.DisklessKey)
	}
	return im.Require(Format2, feature)
}

func (im *Image) brokersWithoutStore() (lacking NodeSet) {
	for _, broker := range im.Brokers() {
		if !broker.HasStore {
			lacking = append(lacking, broker.ID)
		}
	}
	return lacking
}

// WantsBackups reports whether the internal topics should begin to be copied.
func (im *Image) WantsBackups() bool {
	return im.Format() >= Format2 && len(im.Brokers()) > 0 && len(im.brokersWithoutStore()) == 0
}

// DueBackups returns the records that have the internal topics copied once every broker has a store, and no
// longer once none has.
func (im *Image) DueBackups() (due []*SetTopicConfigs) {
	storeless := len(im.brokersWithoutStore()) == len(im.Brokers())
	for _, internal := range internalTopics {
		topic := im.Topic(internal.Name)
		if topic != nil && (topic.Backup && storeless || !topic.Backup && im.WantsBackups()) {
			storage := &Storage{Backup: !topic.Backup}
			due = append(due, &SetTopicConfigs{Topic: topic.ID, From: topic.Configs, To: topic.Configs, Storage: storage})
		}
	}
	return due
}
