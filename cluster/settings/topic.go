package settings

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic is a topic's settings, resolved and typed. Times stay in milliseconds, as in records.
type Topic struct {
	Diskless bool
	// FlushInterval applies only where the broker's is longer.
	FlushInterval time.Duration

	Compact, Delete bool  // cleanup.policy may name both, or neither.
	RetentionMs     int64 // -1 means no limit.
	RetentionBytes  int64 // -1 means no limit.

	DeleteRetentionMs, MinCompactionLagMs, MaxCompactionLagMs int64
	MinCleanableDirtyRatio                                    float64

	MaxMessageBytes                           int
	LogAppendTime                             bool
	TimestampBeforeMaxMs, TimestampAfterMaxMs int64
	Compression                               string // producer, uncompressed, gzip, snappy, lz4 or zstd.
	GzipLevel, LZ4Level, ZstdLevel            int

	SegmentBytes, SegmentMs, SegmentJitterMs int64
	SegmentIndexBytes, IndexIntervalBytes    int
	FlushMessages, FlushMs                   int64 // math.MaxInt64 means never.

	MinInsyncReplicas                  int
	UncleanLeaderElection              bool
	LeaderThrottled, FollowerThrottled ThrottledReplicas

	Tier  Tier
	Table Table
	Hold  Hold

	Validation Validation
}

// Topic resolves a topic's settings: its own overrides, else the broker's synonyms, else the
// defaults. Overrides that CheckTopic would refuse are passed over. The caller owns the result.
func (v *Values) Topic(overrides map[string]string) *Topic {
	t := v.topicDefaults
	for name, text := range overrides {
		if key := topicKeysByName[name]; key != nil {
			key.apply(&t, text)
		}
	}
	t.Table.resolveDefaults(overrides)
	return &t
}

// topicKey is a key that a topic may override.
type topicKey struct {
	definition
	assign   func(t *Topic, value any)
	synonyms []synonym // The first that is set gives the default.
}

// synonym is a broker key that stands in for a topic key.
type synonym struct {
	key    *brokerKey
	unitMs int64 // Not 0 where the broker key counts in a larger unit than milliseconds.
}

var topicKeysByName = func() map[string]*topicKey {
	byName := make(map[string]*topicKey, len(topicKeys))
	for _, key := range topicKeys {
		byName[key.name] = key
	}
	return byName
}()

func topic[T any](name string, f format[T], fallback, doc string, assign func(*Topic, T)) *topicKey {
	return &topicKey{
		definition: definition{name: name, syntax: f.syntax(), fallback: &fallback, doc: doc},
		assign:     func(t *Topic, value any) { assign(t, value.(T)) },
	}
}

// inertTopic defines a key that is checked and stored, so that Kafka's clients can set it.
func inertTopic[T any](name string, f format[T], fallback, doc string) *topicKey {
	key := topic(name, f, fallback, doc, func(*Topic, T) {})
	key.inert = true
	return key
}

// shared lets topics override a broker key under the same name.
func shared[T any](key *Key[T], assign func(*Topic, T)) *topicKey {
	return &topicKey{
		definition: key.entry.definition,
		assign:     func(t *Topic, value any) { assign(t, value.(T)) },
		synonyms:   []synonym{{key: key.entry}},
	}
}

// inherits defines a dynamic broker key, with the same syntax and default, as the topic key's synonym.
func (k *topicKey) inherits(name string) *topicKey {
	return k.addSynonym(name, k.syntax, k.fallback, 0, dynamic)
}

// inheritsIfSet is inherits for a broker key that has no default, because other synonyms follow it.
func (k *topicKey) inheritsIfSet(name string) *topicKey {
	return k.addSynonym(name, k.syntax, nil, 0, dynamic)
}

// orFixed defines a further synonym, which cannot change while the broker runs.
func (k *topicKey) orFixed(name string) *topicKey {
	return k.addSynonym(name, k.syntax, k.fallback, 0)
}

// orCounted is orFixed for a synonym that counts in minutes or hours.
func (k *topicKey) orCounted(name string, f format[int32], unit time.Duration, fallback string) *topicKey {
	return k.addSynonym(name, f.syntax(), optional(fallback), unit.Milliseconds())
}

func (k *topicKey) addSynonym(name string, s syntax, fallback *string, unitMs int64, traits ...trait) *topicKey {
	doc := fmt.Sprintf("The default of `%s`.", k.name)
	if n := len(k.synonyms); n > 0 {
		doc = fmt.Sprintf("The default of `%s`, unless `%s` is set.", k.name, k.synonyms[n-1].key.name)
	}
	d := definition{name: name, syntax: s, fallback: fallback, doc: doc, inert: k.inert}
	k.synonyms = append(k.synonyms, synonym{key: register(defaultsSection, d, traits...), unitMs: unitMs})
	return k
}

func (k *topicKey) apply(t *Topic, text string) {
	if value, err := k.syntax.parse(text); err == nil {
		k.assign(t, value)
	}
}

// inherited returns what the key is, and from where, for a topic that does not override it.
func (v *Values) inherited(k *topicKey) (string, kmsg.ConfigSource) {
	for _, s := range k.synonyms {
		r := v.resolved[s.key.slot]
		if !r.set {
			continue
		}
		if s.unitMs == 0 {
			return r.text, r.source
		}
		return strconv.FormatInt(max(int64(r.value.(int32))*s.unitMs, -1), 10), r.source
	}
	return *k.fallback, kmsg.ConfigSourceDefaultConfig
}

// ThrottledReplicas is a set of a topic's replicas. The zero value is empty.
type ThrottledReplicas struct {
	all      bool
	replicas map[replica]bool
}

type replica struct{ partition, broker int32 }

// Contains reports whether the broker's replica of the partition is throttled.
func (r ThrottledReplicas) Contains(partition, broker int32) bool {
	return r.all || r.replicas[replica{partition, broker}]
}

var throttledReplicas = convert(list, func(items []string) (ThrottledReplicas, error) {
	if len(items) == 0 || slices.Equal(items, []string{"*"}) {
		return ThrottledReplicas{all: len(items) > 0}, nil
	}
	replicas := make(map[replica]bool, len(items))
	for _, item := range items {
		left, right, _ := strings.Cut(item, ":")
		partition, partitionErr := strconv.ParseUint(left, 10, 31)
		broker, brokerErr := strconv.ParseUint(right, 10, 31)
		if partitionErr != nil || brokerErr != nil {
			return ThrottledReplicas{}, errors.New("must be * or a list of partition:broker")
		}
		replicas[replica{int32(partition), int32(broker)}] = true
	}
	return ThrottledReplicas{replicas: replicas}, nil
})
