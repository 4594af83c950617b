package plan

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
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
