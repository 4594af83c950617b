package metadata

// DeletedTopic is a topic that clients can no longer see, and whose records stay for its table to read.
// It goes when the table has them all, or when the table's hold runs out. It needs Format2.
type DeletedTopic struct {
	// Topic is as it was at the deletion. Its name is free for a new topic.
	Topic *Topic `cbor:"1,keyasint"`
	// Index is the raft index of the deletion.
	Index uint64 `cbor:"2,keyasint,omitempty"`
	// HeldSinceMs is when a check of retention first found it, or 0. The table's hold counts from then.
	HeldSinceMs int64 `cbor:"3,keyasint,omitempty"`
}

// StoredTopic returns a topic that may have records in the store, be it live or deleted, or else nil.
func (im *Image) StoredTopic(id TopicID) *Topic {
	if deleted := im.Deleted.Get(id); deleted != nil {
		return deleted.Topic
	}
	return im.Topics.Get(id)
}

// DeletedNamed lists the deleted topics of a name whose records are still stored.
func (im *Image) DeletedNamed(name string) (topics []*Topic) {
	for deleted := range im.Deleted.Values() {
		if deleted.Topic.Name == name {
			topics = append(topics, deleted.Topic)
		}
	}
	return topics
}

// keepForTable keeps a topic that is being deleted, if it has a table. It does so even if the table seems
// to have everything, as a recovery may learn of the deletion before it learns of the last records.
func (d *draft) keepForTable(topic *Topic) {
	if topic.Table != "" && d.Format() >= Format2 {
		d.Deleted = d.Deleted.With(topic.ID, &DeletedTopic{Topic: topic, Index: d.raftIndex})
	}
}

// CheckDeletedTopic starts the hold on a deleted topic's records, or ends it if it has lasted for HoldMs.
type CheckDeletedTopic struct {
	Topic  TopicID `cbor:"1,keyasint"`
	TimeMs int64   `cbor:"2,keyasint"`
	HoldMs int64   `cbor:"3,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*CheckDeletedTopic) Needs() Format { return Format2 }

// Changes reports whether the record would do anything to a deleted topic.
func (c *CheckDeletedTopic) Changes(deleted *DeletedTopic) bool {
	return deleted.HeldSinceMs == 0 || c.TimeMs-deleted.HeldSinceMs >= c.HoldMs
}

func (c *CheckDeletedTopic) applyTo(d *draft) (any, error) {
	if d.Deleted.Get(c.Topic) == nil {
		return nil, nil
	}
	deleted := *d.Deleted.Get(c.Topic)
	if deleted.HeldSinceMs == 0 {
		deleted.HeldSinceMs = c.TimeMs
	}
	if c.TimeMs-deleted.HeldSinceMs < c.HoldMs {
		d.Deleted = d.Deleted.With(c.Topic, &deleted)
	} else {
		d.Deleted = d.Deleted.Without(c.Topic)
	}
	return nil, nil
}
