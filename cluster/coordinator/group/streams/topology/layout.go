package topology

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/tasks"
)

// StatusCode is a condition of which the members of a group are told, as it is on the wire.
type StatusCode int8

// The status codes.
const (
	StaleTopology StatusCode = iota
	MissingSourceTopics
	IncorrectlyPartitionedTopics
	MissingInternalTopics
	ShutdownApplication
	AssignmentDelayed
)

// Status is a condition, with an explanation for the application's log.
type Status struct {
	Code   StatusCode
	Detail string
}

// Layout is what a topology comes to, given the topics that exist at one moment. It never changes.
type Layout struct {
	// Obstacle says why the application cannot run. It is nil if it can.
	Obstacle *Status
	// Missing is the internal topics to create, with their sizes, if nothing else is in the way.
	Missing []kmsg.TopicInfo
	// Tasks has an element for each subtopology, or none if there is an obstacle.
	Tasks []tasks.Subtopology
}

// Sizer returns how many partitions a topic has, or 0 if it does not exist.
type Sizer func(topic string) int32

// Lay works out the topology's tasks, and what it lacks.
func (t *Topology) Lay(existing Sizer) *Layout {
	var absent []string
	for _, s := range t.Subtopologies {
		for _, topic := range s.SourceTopics {
			if existing(topic) == 0 {
				absent = append(absent, topic)
			}
		}
	}
	if len(absent) > 0 {
		return blocked(MissingSourceTopics, "Source topics %s are missing.", Summarize(absent))
	}

	p := planner{existing: existing, planned: t.repartitionSizes(existing)}
	for _, s := range t.Subtopologies {
		for _, set := range s.CopartitionGroups {
			if err := p.align(s, set); err != nil {
				return blocked(IncorrectlyPartitionedTopics, "Subtopology %s: %v.", s.SubtopologyID, err)
			}
		}
	}
	return p.finish(t.Subtopologies)
}

func blocked(code StatusCode, format string, args ...any) *Layout {
	return &Layout{Obstacle: &Status{Code: code, Detail: fmt.Sprintf(format, args...)}}
}

// Summarize lists the first few of some names, in order.
func Summarize(names []string) string {
	const shown = 3
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d additional topics", strings.Join(names[:shown], ", "), len(names)-shown)
}

// repartitionSizes gives each repartition topic the size that the topology sets, or else that of the largest
// topic which its writer reads. It leaves out those whose size cannot be derived.
func (t *Topology) repartitionSizes(existing Sizer) map[string]int32 {
	sizes := map[string]int32{}
	for _, s := range t.Subtopologies {
		for _, topic := range s.RepartitionSourceTopics {
			if topic.NumPartitions > 0 {
				sizes[topic.Topic] = topic.NumPartitions
			}
		}
	}
	// A subtopology's sinks are sized as soon as any of its inputs is. So a loop, as in a foreign-key join, resolves.
	for waiting := t.Subtopologies; ; {
		var unresolved []Subtopology
		for _, s := range waiting {
			if !sizeSinks(s, existing, sizes) {
				unresolved = append(unresolved, s)
			}
		}
		if len(unresolved) == len(waiting) {
			return sizes
		}
		waiting = unresolved
	}
}

// sizeSinks adds a subtopology's sinks to the sizes, and reports whether any of its inputs had one to go by.
func sizeSinks(s Subtopology, existing Sizer, sizes map[string]int32) bool {
	var widest int32
	for _, topic := range s.SourceTopics {
		widest = max(widest, existing(topic))
	}
	for _, topic := range s.RepartitionSourceTopics {
		widest = max(widest, sizes[topic.Topic])
	}
	if widest == 0 {
		return false
	}
	for _, sink := range s.RepartitionSinkTopics {
		if sizes[sink] == 0 {
			sizes[sink] = widest
		}
	}
	return true
}

// planner settles the sizes of internal topics.
type planner struct {
	existing Sizer
	planned  map[string]int32 // The size that each repartition topic ought to have.
}

// size returns how many partitions a topic has, or else is to have.
func (p planner) size(topic string) int32 {
	if size := p.existing(topic); size > 0 {
		return size
	}
	return p.planned[topic]
}

// align gives the topics that a subtopology joins one size. Source topics, and repartition topics whose size the
// topology sets, must agree already. The others follow them, or else the largest among themselves.
func (p planner) align(s Subtopology, set copartition) error {
	rigid := map[string]int32{}
	for _, i := range set.SourceTopics {
		rigid[s.SourceTopics[i]] = p.size(s.SourceTopics[i])
	}
	var common int32
	for _, i := range set.RepartitionSourceTopics {
		topic := s.RepartitionSourceTopics[i]
		common = max(common, p.size(topic.Topic))
		if topic.NumPartitions > 0 {
			rigid[topic.Topic] = topic.NumPartitions
		}
	}
	sorted := slices.Sorted(maps.Keys(rigid))
	for _, topic := range sorted {
		common = rigid[sorted[0]]
		if rigid[topic] != common {
			return fmt.Errorf("topics that are joined must have the same number of partitions, but %s has %d and %s has %d",
				sorted[0], common, topic, rigid[topic])
		}
	}
	for _, i := range set.RepartitionSourceTopics {
		p.planned[s.RepartitionSourceTopics[i].Topic] = common
	}
	return nil
}

// finish counts the tasks, and compares the internal topics with those that exist.
func (p planner) finish(subtopologies []Subtopology) *Layout {
	layout := new(Layout)
	var internal []kmsg.TopicInfo
	var total int64
	for _, s := range subtopologies {
		var count int32
		for _, topic := range Inputs(s) {
			count = max(count, p.size(topic))
		}
		total += int64(count)
		layout.Tasks = append(layout.Tasks, tasks.Subtopology{ID: s.SubtopologyID, Tasks: count, Stateful: len(s.StateChangelogTopics) > 0})
		for _, topic := range s.RepartitionSourceTopics {
			topic.NumPartitions = p.planned[topic.Topic]
			internal = append(internal, topic)
		}
		for _, topic := range s.StateChangelogTopics {
			topic.NumPartitions = count
			internal = append(internal, topic)
		}
	}
	if total > maxTasks {
		return blocked(IncorrectlyPartitionedTopics, "The topics' partitions make %d tasks, and the limit is %d.", total, maxTasks)
	}

	var missing []kmsg.TopicInfo
	for _, topic := range internal {
		size := p.existing(topic.Topic)
		if size == 0 {
			missing = append(missing, topic)
		} else if size != topic.NumPartitions {
			return blocked(IncorrectlyPartitionedTopics, "Internal topic %s has %d partitions, and needs %d.", topic.Topic, size, topic.NumPartitions)
		}
	}
	if len(missing) > 0 {
		layout = blocked(MissingInternalTopics, "Internal topics are missing: %s", Summarize(names(missing)))
		layout.Missing = missing
	}
	return layout
}
