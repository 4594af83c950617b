package plan

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/storage/refusal"
)

// checkValidation refuses to turn schema validation on where some broker could not carry it out.
func (c Cluster) checkValidation(before, after map[string]string) error {
	if !c.Settings.Topic(after).Validation.IsOn() || c.Settings.Topic(before).Validation.IsOn() {
		return nil
	}
	if settings.TarnSchemaRegistryURL.Of(c.Settings) != "" {
		return refusal.New(kerr.InvalidConfig,
			"schema validation checks ids against the built-in registry, and the brokers use another: unset tarn.schema.registry.url")
	}
	return c.Require(metadata.Format2, "schema validation")
}

// NewValueSubject returns the subject of the built-in registry that a record would newly give a topic's table, or "".
func (c Cluster) NewValueSubject(record state.Record) string {
	var before, after map[string]string
	switch r := record.(type) {
	case *metadata.CreateTopic:
		after = r.Configs
	case *metadata.SetTopicConfigs:
		before, after = r.From, r.To
	}
	subject := c.Settings.Topic(after).Table.ValueSubject
	if subject == c.Settings.Topic(before).Table.ValueSubject || settings.TarnSchemaRegistryURL.Of(c.Settings) != "" {
		return ""
	}
	return strings.TrimPrefix(subject, registry.DefaultContext)
}
