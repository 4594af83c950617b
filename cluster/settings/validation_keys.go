package settings

const strategyPackage = "io.confluent.kafka.serializers.subject."

// The ways in which serializers name subjects.
const (
	TopicNameStrategy       = strategyPackage + "TopicNameStrategy"
	RecordNameStrategy      = strategyPackage + "RecordNameStrategy"
	TopicRecordNameStrategy = strategyPackage + "TopicRecordNameStrategy"
)

// Validation is what a topic's settings demand of the schema ids in its records.
type Validation struct{ Key, Value SchemaCheck }

// SchemaCheck is the demand on records' keys, or on their values.
type SchemaCheck struct {
	On       bool
	Strategy string
}

// IsOn reports whether anything is checked.
func (v *Validation) IsOn() bool { return v.Key.On || v.Value.On }

var subjectNameStrategy = oneOf(TopicNameStrategy, RecordNameStrategy, TopicRecordNameStrategy)

var validationKeys = []*topicKey{
	topic("confluent.key.schema.validation", boolean, "false",
		"Whether a record is [refused](../guides/schema-registry.md#refusing-records-without-a-schema) unless its key is null, or names a schema that is registered for the topic.",
		func(t *Topic, on bool) { t.Validation.Key.On = on }),
	topic("confluent.value.schema.validation", boolean, "false",
		"The same for its value.",
		func(t *Topic, on bool) { t.Validation.Value.On = on }),
	topic("confluent.key.subject.name.strategy", subjectNameStrategy, TopicNameStrategy,
		"Under which subjects the schema of a key must be registered.",
		func(t *Topic, strategy string) { t.Validation.Key.Strategy = strategy }),
	topic("confluent.value.subject.name.strategy", subjectNameStrategy, TopicNameStrategy,
		"The same for a value.",
		func(t *Topic, strategy string) { t.Validation.Value.Strategy = strategy }),
}
