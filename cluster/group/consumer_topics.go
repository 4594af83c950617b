package group

import (
	"encoding/binary"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/group/assignor"
	"github.com/tarnlog/tarn/cluster/re2"
)

// subscriptions is what the members of a consumer group read, taken together.
type subscriptions struct {
	names    map[string]int // How many members name each topic.
	patterns map[string]*pattern
	catalog  *Catalog // What the patterns and the hash were last checked against.
	outdated bool     // Members or their wishes have changed, and the epoch has yet to rise.
	rematch  bool     // A pattern has other clients than it was matched for.
}

// pattern is a regular expression that members subscribe by.
type pattern struct {
	users      map[acl.Client]int // How many members each client has.
	topics     []string           // Sorted.
	resolvedAt time.Time
	catalog    *Catalog // Which the topics come from.
}

// matching lists, in order, the topics whose whole names match. An expression that does not compile
// matches none.
func (c *Catalog) matching(regex string) (topics []string) {
	compiled, err := re2.Compile(regex)
	if err != nil {
		return nil
	}
	for name := range c.byName.Keys() {
		if compiled.Matches(name) {
			topics = append(topics, name)
		}
	}
	return topics
}

func (s *subscriptions) countSubscription(member *consumer, by int) {
	for _, topic := range member.topics {
		addCount(s.names, topic, by)
	}
	if member.regex == "" {
		return
	}
	if s.patterns[member.regex] == nil {
		s.patterns[member.regex] = &pattern{users: map[acl.Client]int{}}
	}
	p := s.patterns[member.regex]
	clients := len(p.users)
	if addCount(p.users, member.client, by); len(p.users) != clients && p.catalog != nil && p.catalog.policy != nil {
		p.catalog, s.rematch = nil, true // Other clients may see other topics.
	}
}

func (s *subscriptions) subscribes(topic string) bool {
	for _, p := range s.patterns {
		if _, found := slices.BinarySearch(p.topics, topic); found {
			return true
		}
	}
	return s.names[topic] > 0
}

// refresh raises the epoch if members, subscriptions or subscribed topics have changed.
func (c *consumerGroup) refresh(now time.Time, catalog *Catalog) {
	if !c.outdated && !c.rematch && c.catalog == catalog {
		return
	}
	subscribed := slices.Collect(maps.Keys(c.names))
	for regex, p := range c.patterns {
		if len(p.users) == 0 {
			delete(c.patterns, regex)
			c.touch(regex, patternKind)
			continue
		}
		if p.catalog != catalog {
			if topics := catalog.visible(catalog.matching(regex), p); p.resolvedAt.IsZero() || !slices.Equal(topics, p.topics) {
				p.topics, p.resolvedAt, c.outdated = topics, now, true
				c.touch(regex, patternKind)
			}
			p.catalog = catalog
		}
		subscribed = append(subscribed, p.topics...)
	}
	if hash := hashOf(catalog.existing(subscribed)); c.outdated || hash != c.topicsHash {
		c.epoch, c.topicsHash = c.epoch+1, hash
		c.touch("", epochKind)
	}
	c.catalog, c.outdated, c.rematch = catalog, false, false
}

// existing looks topics up, each once and in order of name. It reorders names.
func (c *Catalog) existing(names []string) (topics []assignor.Topic) {
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if topic, exists := c.byName.Lookup(name); exists {
			topics = append(topics, topic)
		}
	}
	return topics
}

func hashOf(topics []assignor.Topic) int64 {
	if len(topics) == 0 {
		return 0
	}
	hash := fnv.New64a()
	for _, topic := range topics {
		_, _ = hash.Write(binary.BigEndian.AppendUint32(topic.ID[:], uint32(topic.Partitions))) // It cannot fail.
	}
	return int64(hash.Sum64())
}

// topicsOf lists the topics that a member reads. Call refresh first.
func (s *subscriptions) topicsOf(member *consumer) []assignor.Topic {
	names := slices.Clone(member.topics)
	if member.regex != "" {
		names = append(names, s.patterns[member.regex].topics...)
	}
	return s.catalog.existing(names)
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
