package registry

import "regexp"

// namedForTopic matches the subjects that serializers name after a topic: with "key" or "value", or with a
// record's full name, such as com.acme.Order.
var namedForTopic = regexp.MustCompile(`^([\w.-]+)-(?:key|value|(?:[A-Za-z_]\w*\.)+[A-Z]\w*)$`)

// TopicOf returns the topic whose ACLs a subject is under. One that is not named for a topic counts as a topic of
// its own name. Whether the topic exists does not matter, so creating one opens no subject.
func TopicOf(subject string) string {
	if match := namedForTopic.FindStringSubmatch(subject); match != nil {
		return match[1]
	}
	return subject
}

// IsOpenTo reports whether a subject of a topic has a schema, or one that is named for no topic does.
func (s *State) IsOpenTo(topic string, id ID) bool {
	for subject := range s.Holders(id) {
		if owner := TopicOf(subject); owner == topic || owner == subject {
			return true
		}
	}
	return false
}
