package metadata

// delta says how an image's topics differ from those of the image that it was made from.
type delta struct {
	from    ByTopic[*Topic]
	changed []TopicID
}

// TopicsChangedSince lists the topics that were created, changed or deleted since an earlier image. If
// one change at most lies between the two, it costs what that change touched. Otherwise it compares them all.
func (im *Image) TopicsChangedSince(earlier *Image) []TopicID {
	if im.Topics == earlier.Topics {
		return nil
	}
	if im.delta.changed != nil && im.delta.from == earlier.Topics {
		return im.delta.changed
	}
	var changed []TopicID
	for id := range earlier.Topics.Keys() {
		if !im.Topics.Has(id) {
			changed = append(changed, id)
		}
	}
	for id, topic := range im.Topics.All() {
		if earlier.Topics.Get(id) != topic {
			changed = append(changed, id)
		}
	}
	return changed
}
