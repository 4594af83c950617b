package settings

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Values is the settings of one node. It never changes, so any goroutine may read it.
type Values struct {
	thisBroker, clusterWide, static map[string]string

	resolved      []resolved // By brokerKey.slot.
	topicDefaults Topic
	node          Node
	provided      provided
	agreement     *agreement // Nil unless the values come from AgreedWith.
}

// resolved is the value in force for one broker key.
type resolved struct {
	value  any // Nil if the key is neither set nor has a default.
	set    bool
	text   string
	source kmsg.ConfigSource
}

// WithDynamic returns the same static settings under the given dynamic ones, which replace any
// that v has. Entries that are not dynamic, or do not parse, have no effect.
func (v *Values) WithDynamic(clusterWide, thisBroker map[string]string) *Values {
	next := &Values{thisBroker: maps.Clone(thisBroker), clusterWide: maps.Clone(clusterWide), static: v.static, node: v.node, provided: v.provided}
	next.resolve()
	return next
}

// Node returns who the node is and where it listens. The caller owns the result.
func (v *Values) Node() Node {
	n := v.node
	n.Listeners, n.Voters = slices.Clone(n.Listeners), maps.Clone(n.Voters)
	n.Bootstrap, n.LogDirs = slices.Clone(n.Bootstrap), slices.Clone(n.LogDirs)
	return n
}

func (v *Values) resolve() {
	v.resolved = make([]resolved, len(brokerKeys))
	for _, key := range brokerKeys {
		for _, layer := range v.layers(key) {
			if value, err := key.syntax.parse(*layer.Value); err == nil {
				set := layer.Source != kmsg.ConfigSourceDefaultConfig
				v.resolved[key.slot] = resolved{value: value, set: set, text: *layer.Value, source: layer.Source}
				break
			}
		}
	}
	v.resolveTopicDefaults()
}

func (v *Values) resolveTopicDefaults() {
	for _, key := range topicKeys {
		text, _ := v.inherited(key)
		key.apply(&v.topicDefaults, text)
	}
}

// layers lists every value that a broker key has, the strongest first.
func (v *Values) layers(key *brokerKey) []Synonym {
	var layers []Synonym
	add := func(configs map[string]string, source kmsg.ConfigSource) {
		if text, ok := configs[key.name]; ok {
			layers = append(layers, Synonym{Name: key.name, Value: &text, Source: source})
		}
	}
	if key.dynamic {
		add(v.thisBroker, kmsg.ConfigSourceDynamicBrokerConfig)
		add(v.clusterWide, kmsg.ConfigSourceDynamicDefaultBrokerConfig)
	}
	add(v.static, kmsg.ConfigSourceStaticBrokerConfig)
	if key.fallback != nil {
		layers = append(layers, Synonym{Name: key.name, Value: new(*key.fallback), Source: kmsg.ConfigSourceDefaultConfig})
	}
	return layers
}

// check returns an error that names the key, the value and what is wrong with it.
func (d *definition) check(text string) error {
	if _, err := d.syntax.parse(text); err != nil {
		return fmt.Errorf("%s is %s, but %w", d.name, d.shown(text), err)
	}
	return nil
}

// userInfo finds the user and password in a URL, even one that does not parse.
var userInfo = regexp.MustCompile(`://.*@`)

// quote shortens a client's text, so that a message about it fits any reply.
func quote(text string) string { return fmt.Sprintf("%.200q", text) }

// canonical returns valid text as DescribeConfigs shows it: " TRUE" as "true", "a, b" as "a,b".
func (s syntax) canonical(text string) string {
	switch s.kind {
	case kmsg.ConfigTypeBoolean:
		return strings.ToLower(strings.TrimSpace(text))
	case kmsg.ConfigTypeList:
		return strings.Join(splitList(text), ",")
	default:
		return strings.TrimSpace(text)
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// initialTaskDelay is the default of Kafka's log.initial.task.delay.ms.
const initialTaskDelay = 30 * time.Second

// FirstCheck returns how long a check that recurs at an interval waits before its first run. If that were the
// whole interval, restarts and changes of leader could put retention or expiry off for ever.
func FirstCheck(interval time.Duration) time.Duration { return min(interval, initialTaskDelay) }
