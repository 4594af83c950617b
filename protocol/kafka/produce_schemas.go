package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/registrar"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

var (
	// The ids in such a broker's records mean nothing to the built-in registry, and to let them all pass would
	// break the topic's promise.
	errOutsideRegistry = refusal.New(kerr.InvalidRecord,
		"the topic validates schemas against the built-in registry, but this broker has tarn.schema.registry.url")
	// Producers retry this one, and know that nothing was written.
	errRegistryInDoubt = refusal.New(kerr.NotEnoughReplicas,
		"this broker does not know a record's schema, and cannot ask the metadata quorum whether it is new")
)

// admitValidated is Workspace.Admit for a topic that validates schema ids. Before it refuses an id, it makes
// sure that no other broker had registered it by the time the request came.
func (p *producing) admitValidated(topic *supervisor.Topic, records []byte) (batch.Batch, error) {
	if settings.TarnSchemaRegistryURL.Of(p.system.Settings()) != "" {
		return nil, errOutsideRegistry
	}
	attempt := func() (admitted batch.Batch, missed bool, err error) {
		validator := registrar.NewValidator(p.system.Registrar.Known(), topic.Name, topic.Settings.Validation)
		rules := topic.Rules
		rules.CheckRecord = validator.Check
		admitted, err = p.peer.server.workspace.Admit(records, rules, p.wire.Received.UnixMilli())
		return admitted, validator.Missed, err
	}
	admitted, missed, err := attempt()
	if !missed {
		return admitted, err
	}
	if p.registryInDoubt || !p.system.CaughtUpSince(p.ctx, p.wire.Received) {
		p.registryInDoubt = true
		return nil, errRegistryInDoubt
	}
	admitted, _, err = attempt()
	return admitted, err
}
