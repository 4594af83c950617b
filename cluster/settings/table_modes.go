package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The values of iceberg.mode.
const (
	AppendMode   = "append"
	UpsertMode   = "upsert"
	DebeziumMode = "debezium"
)

// TableModeKey is the topic key that says whether a table has a row for each record or for each identity.
const TableModeKey = "iceberg.mode"

const (
	valueFormatKey    = "iceberg.value.format"
	keyFormatKey      = "iceberg.key.format"
	idColumnsKey      = "iceberg.id.columns"
	valueSubjectKey   = "iceberg.value.subject"
	tableRetentionKey = "iceberg.retention.ms"
)

var recordFormat = oneOf("raw", "json", "connect", "registry")

// tableModeKeys are the table's keys that the first release does not know.
var tableModeKeys = []*topicKey{
	topic(TableModeKey, oneOf(AppendMode, UpsertMode, DebeziumMode), AppendMode,
		"Whether the table has a row for each record, the latest row for each key, or the rows that Debezium's change events describe.",
		func(t *Topic, mode string) { t.Table.Mode = mode }),
	topic(idColumnsKey, fieldNames, "",
		"The value's fields that [identify a row](value-formats.md#identity) under `upsert` and `debezium`. Unset, the record's key does.",
		func(t *Topic, names []string) { t.Table.IDColumns = names }),
	topic(keyFormatKey, recordFormat, "raw",
		"How [keys](value-formats.md#keys) are decoded, into `_key_data`. Under `iceberg.mode=debezium` the default is the value's format.",
		func(t *Topic, format string) { t.Table.KeyFormat = format }),
	topic(valueSubjectKey, text, "",
		"The registry's subject whose latest schema [gives the types](value-formats.md#types-from-a-subject) of values in the format `json`.",
		func(t *Topic, subject string) { t.Table.ValueSubject = subject }),
	topic(tableRetentionKey, rowAge, "-1",
		"The age, by `_timestamp`, at which an `append` table's rows are deleted. -1 keeps them.",
		func(t *Topic, age time.Duration) { t.Table.Retention = age }),
}

var (
	fieldNames = convert(list, func(names []string) ([]string, error) {
		if len(names) == 0 {
			return nil, nil
		}
		for i, name := range names {
			if slices.Contains(names[:i], name) {
				return nil, fmt.Errorf("must not name %s twice", quote(name))
			}
		}
		return names, nil
	})

	rowAge = convert(longFrom(-1), func(ms int64) (time.Duration, error) {
		if ms == 0 {
			return 0, errors.New("must be at least 1, or -1 to keep rows for ever")
		}
		return time.Duration(min(ms, forever.Milliseconds())) * time.Millisecond, nil
	})
)

// UsesRegistry reports whether the table reads schemas from a registry.
func (t Table) UsesRegistry() bool {
	return t.ValueFormat == "registry" || t.KeyFormat == "registry" || t.ValueSubject != ""
}

// IsKeyedByBytes reports whether a row's identity, where it has one, is just the bytes of its record's key.
func (t Table) IsKeyedByBytes() bool {
	return len(t.IDColumns) == 0 && cmp.Or(t.KeyFormat, "raw") == "raw"
}

// Identity says how the table tells its rows apart, or is empty if it only appends. Tables store this text, and one
// that has rows cannot go on under another.
func (t Table) Identity() string {
	switch {
	case cmp.Or(t.Mode, AppendMode) == AppendMode:
		return ""
	case len(t.IDColumns) > 0:
		return t.Mode + " by fields " + strings.Join(slices.Sorted(slices.Values(t.IDColumns)), ",")
	case t.IsKeyedByBytes():
		return t.Mode + " by raw key"
	}
	return t.Mode + " by decoded key"
}

// resolveDefaults gives the configs that a topic leaves unset the defaults of its mode.
func (t *Table) resolveDefaults(overrides map[string]string) {
	if _, isSet := overrides[partitionByKey]; !isSet && t.Mode != AppendMode {
		t.PartitionBy = unpartitioned
	}
	if t.Mode != DebeziumMode {
		return
	}
	if _, isSet := overrides[valueFormatKey]; !isSet {
		t.ValueFormat = "connect"
	}
	if _, isSet := overrides[keyFormatKey]; !isSet {
		t.KeyFormat = t.ValueFormat
	}
}

// defaultUnderMode returns the default of a key that the table's mode decides, for a topic that leaves it unset.
func (v *Values) defaultUnderMode(name string, overrides map[string]string) (text string, isDecided bool) {
	switch name {
	case valueFormatKey:
		return v.Topic(overrides).Table.ValueFormat, true
	case partitionByKey:
		return v.Topic(overrides).Table.PartitionBy, true
	case keyFormatKey:
		return v.Topic(overrides).Table.KeyFormat, true
	}
	return "", false
}

// checkTableMode refuses a topic's configs if, though each is valid, they make no sense together.
func checkTableMode(configs map[string]string) error {
	var resolved Topic
	for _, key := range slices.Concat(tableKeys, tableModeKeys) {
		text, isSet := configs[key.name]
		if !isSet {
			text = *key.fallback
		}
		key.apply(&resolved, text)
	}
	t := resolved.Table
	t.resolveDefaults(configs)
	const decoded = "set " + valueFormatKey + " to json, connect or registry"
	switch {
	case t.Mode == DebeziumMode && t.ValueFormat == "raw":
		return errors.New(TableModeKey + "=debezium has to read the values, which are raw: " + decoded)
	case len(t.IDColumns) > 0 && t.Mode == AppendMode:
		return errors.New(idColumnsKey + " has no effect on a table that only appends: set " + TableModeKey + " to upsert or debezium")
	case len(t.IDColumns) > 0 && t.ValueFormat == "raw":
		return errors.New(idColumnsKey + " names fields, which raw values do not have: " + decoded)
	case t.ValueSubject != "" && t.ValueFormat != "json":
		return fmt.Errorf("%s gives the types of plain JSON, so it needs %s=json, not %s", valueSubjectKey, valueFormatKey, t.ValueFormat)
	case t.Retention > 0 && t.Mode != AppendMode:
		return fmt.Errorf("%s needs %s=append: under %s a row stays until its key is deleted", tableRetentionKey, TableModeKey, t.Mode)
	}
	return nil
}

// NewerTableConfig returns one of a topic's table configs that the first release does not know, or "".
func NewerTableConfig(configs map[string]string) string {
	for _, key := range tableModeKeys {
		if _, isSet := configs[key.name]; isSet {
			return key.name
		}
	}
	if strings.TrimSpace(configs[valueFormatKey]) == "connect" {
		return valueFormatKey + "=connect"
	}
	text, isSet := configs[partitionByKey]
	if terms := strings.TrimSpace(text); isSet && terms != unpartitioned && !slices.Contains(timeTransforms, terms) {
		return partitionByKey + "=" + terms
	}
	return ""
}
