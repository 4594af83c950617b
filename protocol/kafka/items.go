package kafka

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

// These help handlers with the lists of items in their requests.
//
// A request that names one large thing many times could ask for a reply of any size. So whatever
// describes such things answers each once.

// partitionKey is a partition, named as a request names it: by its topic's name or id.
type partitionKey struct {
	topic     string
	id        metadata.TopicID
	partition int32
}

// mentions is what a request has named so far.
type mentions[Key comparable] map[Key]bool

// again notes a key, and reports whether it was named before.
func (m mentions[Key]) again(key Key) bool {
	before := m[key]
	m[key] = true
	return before
}

// distinct drops all but the first mention of each name, in place.
func distinct(names []string) []string {
	return slices.DeleteFunc(names, mentions[string]{}.again)
}

// newPartitions drops, in place, the partitions of a topic that were named before.
func newPartitions(named mentions[partitionKey], topic partitionKey, indexes []int32) []int32 {
	return slices.DeleteFunc(indexes, func(index int32) bool {
		topic.partition = index
		return named.again(topic)
	})
}

// merged keeps the first item of each key, and joins the later ones to it.
func merged[Item any, Key comparable](items []Item, keyOf func(Item) Key, join func(first *Item, later Item)) (kept []Item) {
	places := map[Key]int{}
	for _, item := range items {
		if at, before := places[keyOf(item)]; before {
			join(&kept[at], item)
		} else {
			places[keyOf(item)], kept = len(kept), append(kept, item)
		}
	}
	return kept
}

// eachOnce yields one item for each key, in order. Where several share a key, it comes with the
// refusal that answers them all.
func eachOnce[Item any, Key comparable](items []Item, keyOf func(Item) Key) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		mentions := map[Key]int{}
		for _, item := range items {
			mentions[keyOf(item)]++
		}
		for _, item := range items {
			var err error
			count := mentions[keyOf(item)]
			mentions[keyOf(item)] = 0
			if count > 1 {
				err = refusal.New(kerr.InvalidRequest, "the request names it more than once")
			}
			if count > 0 && !yield(item, err) {
				return
			}
		}
	}
}

// each answers every item of a request's list.
func each[Asked, Answer any](items []Asked, answer func(Asked) Answer) []Answer {
	answers := make([]Answer, len(items))
	for i, item := range items {
		answers[i] = answer(item)
	}
	return answers
}

// outcomeAt returns the outcome of one item of a batch, unless the whole batch failed.
func outcomeAt(outcomes []error, i int, failure error) error {
	if failure != nil {
		return failure
	}
	return outcomes[i]
}
