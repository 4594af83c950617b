package settings

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/refusal"
)

// maxTextBytes is the longest string that every version of a DescribeConfigs reply can carry.
const maxTextBytes = 1<<15 - 1

// Op is an operation of IncrementalAlterConfigs.
type Op int8

// The operations, as Kafka numbers them.
const (
	Set Op = iota
	Delete
	Append
	Subtract
)

// Change is one edit of a topic's or a broker's configs. Only Delete may have a nil Value.
type Change struct {
	Key   string
	Op    Op
	Value *string
}

// CheckTopic refuses, with INVALID_CONFIG, overrides that have an unknown key or a bad value.
func CheckTopic(configs map[string]string) error {
	for _, name := range sortedKeys(configs) {
		key := topicKeysByName[name]
		if key == nil {
			return refusal.New(kerr.InvalidConfig, "%s is not a topic config%s", quote(name), suggest(name, sortedKeys(topicKeysByName)))
		}
		if err := checkLength(name, configs[name]); err != nil {
			return err
		}
		if err := key.check(configs[name]); err != nil {
			return refusal.New(kerr.InvalidConfig, "%v", err)
		}
	}
	least, leastErr := strconv.ParseInt(strings.TrimSpace(configs["min.compaction.lag.ms"]), 10, 64)
	most, mostErr := strconv.ParseInt(strings.TrimSpace(configs["max.compaction.lag.ms"]), 10, 64)
	if leastErr == nil && mostErr == nil && least > most {
		return refusal.New(kerr.InvalidConfig, "min.compaction.lag.ms is %d, but must not exceed max.compaction.lag.ms, which is %d", least, most)
	}
	if err := checkTableMode(configs); err != nil {
		return refusal.New(kerr.InvalidConfig, "%v", err)
	}
	return nil
}

// WithoutReports returns a topic's configs without those that only report on it. A tool that describes a
// topic in order to alter or clone it sends them back with the rest, and they are never stored.
func WithoutReports(configs map[string]string) map[string]string {
	kept := maps.Clone(configs)
	delete(kept, TableStateKey)
	delete(kept, PartitionBytesKey)
	delete(kept, PartitionStorageKey)
	return kept
}

// CheckDynamic refuses, with INVALID_REQUEST, broker configs that have a read-only key or a bad
// value. As in Kafka, a key that it has never heard of may be stored.
func CheckDynamic(configs map[string]string, perBroker bool) error {
	for _, name := range sortedKeys(configs) {
		if err := checkLength(name, configs[name]); err != nil {
			return err
		}
		if err := checkNotPerListener(name); err != nil {
			return refusal.New(kerr.InvalidRequest, "%v", err)
		}
		key := keyNamed(name)
		switch {
		case isKerberosKey(name):
			continue
		case isSecurityKey(name) && (key == nil || !key.dynamic):
			return refusal.New(kerr.InvalidRequest, "%s cannot be changed while brokers run; key and trust stores are read again when their files change", quote(name))
		case key == nil && !slices.Contains(ignoredFixed, name):
			continue
		case key == nil || !key.dynamic:
			return refusal.New(kerr.InvalidRequest, "%s cannot be changed while brokers run", name)
		case key.clusterOnly && perBroker:
			return refusal.New(kerr.InvalidConfig, "%s can be set for the whole cluster or for a topic, but not for one broker", name)
		}
		if err := key.check(configs[name]); err != nil {
			return refusal.New(kerr.InvalidRequest, "%v", err)
		}
	}
	return nil
}

func checkLength(name, text string) error {
	if max(len(name), len(text)) > maxTextBytes {
		return refusal.New(kerr.InvalidConfig, "the name or value of %s is longer than %d bytes", quote(name), maxTextBytes)
	}
	return nil
}

// EditTopic returns a topic's overrides after the changes, checked. It leaves current as it is.
// Whether the topic's mode may change is for the owner of the topic to say.
func (v *Values) EditTopic(current map[string]string, changes []Change) (map[string]string, error) {
	edited, err := edit(current, changes, func(name string) (string, bool) {
		key := topicKeysByName[name]
		if key == nil || key.syntax.kind != kmsg.ConfigTypeList {
			return "", false
		}
		text, _ := v.inherited(key)
		return text, true
	})
	if err != nil {
		return nil, err
	}
	edited = WithoutReports(edited)
	if err := CheckTopic(edited); err != nil {
		return nil, err
	}
	return edited, nil
}

// EditBroker is EditTopic for the dynamic configs of one broker, or of the whole cluster.
func (v *Values) EditBroker(current map[string]string, changes []Change, perBroker bool) (map[string]string, error) {
	edited, err := edit(current, changes, func(name string) (string, bool) {
		key := brokerKeysByName[name]
		if key == nil || key.syntax.kind != kmsg.ConfigTypeList {
			return "", false
		}
		// The value that applies where the edited configs are silent: one from a weaker layer.
		beneath := Values{static: v.static}
		if perBroker {
			beneath.clusterWide = v.clusterWide
		}
		if layers := beneath.layers(key); len(layers) > 0 {
			return *layers[0].Value, true
		}
		return "", true
	})
	if err != nil {
		return nil, err
	}
	if err := CheckDynamic(edited, perBroker); err != nil {
		return nil, err
	}
	if err := checkSetAreNotMistakes(edited, changes); err != nil {
		return nil, err
	}
	if err := v.checkEditedQuotas(edited, changes, perBroker); err != nil {
		return nil, err
	}
	return edited, nil
}

// edit applies changes to a copy of current. inheritedList gives a list's value where current has none.
func edit(current map[string]string, changes []Change, inheritedList func(name string) (text string, isList bool)) (map[string]string, error) {
	edited := map[string]string{}
	maps.Copy(edited, current)
	changed := map[string]bool{}
	for _, c := range changes {
		switch {
		case changed[c.Key]:
			return nil, refusal.New(kerr.InvalidRequest, "%s is changed twice in one request", quote(c.Key))
		case c.Op < Set || c.Op > Subtract:
			return nil, refusal.New(kerr.InvalidRequest, "%s has the unknown operation %d", quote(c.Key), c.Op)
		case c.Op == Delete:
			delete(edited, c.Key)
		case c.Value == nil:
			return nil, refusal.New(kerr.InvalidRequest, "%s needs a value that is not null", quote(c.Key))
		case c.Op == Set:
			edited[c.Key] = *c.Value
		default:
			text, isList := inheritedList(c.Key)
			if !isList {
				return nil, refusal.New(kerr.InvalidConfig, "%s is not a list, so nothing can be appended to it or subtracted from it", quote(c.Key))
			}
			if err := checkLength(c.Key, *c.Value); err != nil {
				return nil, err
			}
			if own, set := edited[c.Key]; set {
				text = own
			}
			edited[c.Key] = editList(text, c.Op, *c.Value)
		}
		changed[c.Key] = true
	}
	return edited, nil
}

func editList(text string, op Op, operands string) string {
	items := splitList(text)
	for _, operand := range splitList(operands) {
		if op == Subtract {
			items = slices.DeleteFunc(items, func(item string) bool { return item == operand })
		} else if !slices.Contains(items, operand) {
			items = append(items, operand)
		}
	}
	return strings.Join(items, ",")
}

// checkSetAreNotMistakes refuses to store a key that would stop start-up, as ignoring it does harm or
// it was meant to be another. It judges only what the changes set, so that a key which was stored
// earlier blocks no other change and can be deleted.
func checkSetAreNotMistakes(edited map[string]string, changes []Change) error {
	for _, c := range changes {
		if c.Op == Delete || keyNamed(c.Key) != nil {
			continue
		}
		if err := checkIgnorable(c.Key, strings.TrimSpace(edited[c.Key])); err != nil {
			return refusal.New(kerr.InvalidRequest, "%v", err)
		}
	}
	return nil
}

// CheckListenersExist refuses changes that set a key for a listener which is not among those, in upper
// case, of the brokers that they are for. The listener that was meant would go without it.
func CheckListenersExist(changes []Change, listeners []string) error {
	for _, c := range changes {
		owner := listenerOwning(c.Key)
		if c.Op != Delete && owner != "" && !slices.Contains(listeners, owner) {
			return refusal.New(kerr.InvalidRequest, "%s would have no effect, since there is no such listener: "+
				"the listeners are %s", quote(c.Key), strings.Join(listeners, ", "))
		}
	}
	return nil
}
