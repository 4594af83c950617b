// Package plan turns what a client asks of the cluster into the record that does it. A plan checks the
// request, fills in defaults and places replicas. It changes nothing: the controller proposes the record.
package plan

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Cluster is what plans go by: the metadata, and the settings in force on the node that plans.
type Cluster struct {
	*metadata.Image
	Settings *settings.Values
}

// Claim is a table that a record would give to a topic which does not have it yet.
type Claim struct{ Topic, Table string }

// ClaimOf returns a record's claim, whose Table is empty if it makes none.
func (c Cluster) ClaimOf(record state.Record) Claim {
	switch r := record.(type) {
	case *metadata.CreateTopic:
		return Claim{Topic: r.Name, Table: r.Table}
	case *metadata.SetTopicConfigs:
		if now := c.Topics.Get(r.Topic); now != nil && now.Table != r.Table {
			return Claim{Topic: now.Name, Table: r.Table}
		}
	}
	return Claim{}
}

// table returns the table that a topic's configs ask for, or "". Applying the record checks the rest.
func (c Cluster) table(topic string, configs map[string]string) (string, error) {
	if config := settings.NewerTableConfig(configs); config != "" {
		if err := c.Require(metadata.Format2, config); err != nil {
			return "", err
		}
	}
	wanted := c.Settings.Topic(configs).Table
	switch {
	case !wanted.Enable:
	case settings.TarnIcebergCatalog.Of(c.Settings) == settings.NoCatalog:
		return "", refusal.New(kerr.InvalidConfig, "%s cannot be true: the brokers have tarn.iceberg.catalog=none", settings.TableKey)
	case wanted.ValueFormat == "registry" && settings.TarnSchemaRegistryURL.Of(c.Settings) == "":
		if err := c.Require(metadata.Format2, "iceberg.value.format=registry without tarn.schema.registry.url"); err != nil {
			return "", err
		}
	}
	return wanted.NameFor(topic), nil
}

// checkTableIdentity refuses configs under which a table's new rows would not be told apart as its old ones were.
func (c Cluster) checkTableIdentity(topic *metadata.Topic, next *metadata.SetTopicConfigs) error {
	before, after := c.Settings.Topic(topic.Configs).Table.Identity(), c.Settings.Topic(next.To).Table.Identity()
	if before == after || next.Table != topic.Table || !c.Progress.Get(topic.ID).HasRows {
		return nil
	}
	return refusal.New(kerr.InvalidConfig, "the table %s has rows, so it cannot change from %q to %q: "+
		"set iceberg.table to a new name in the same request, and that table is built from what the topic retains",
		topic.Table, cmp.Or(before, settings.AppendMode), cmp.Or(after, settings.AppendMode))
}
