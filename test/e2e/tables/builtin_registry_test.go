package tables

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestACompactorsTableReadsSchemasFromTheBuiltInRegistry(t *testing.T) {
	c := rig.WithTables(t)
	compactor := c.AddCompactor()
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, "iceberg.value.format=registry")
	registry, err := sr.NewClient(sr.URLs(c.URL(1) + "/registry"))
	require.NoError(t, err)
	_, err = registry.CreateSchema(t.Context(), "types/number", sr.Schema{Schema: `{"type":"record","name":"N","fields":[]}`})
	require.NoError(t, err)
	made, err := registry.CreateSchema(t.Context(), "t-value", sr.Schema{
		Schema:     `{"type":"record","name":"R","fields":[{"name":"n","type":"long"},{"name":"more","type":["null","N"]}]}`,
		References: []sr.SchemaReference{{Name: "N", Subject: "types/number", Version: 1}},
	})
	require.NoError(t, err)

	rig.ProduceValues(t, rig.Client(t, c), "t", string([]byte{0, 0, 0, 0, byte(made.ID), 14, 0}))
	awaitNumbers(t, catalogAt(c, 1), "0 7")
	require.Zero(t, rig.Metric(t, c, 1, "tarn_table_rows_total"), "node %d wrote the table", compactor)
}

func TestUnderACLsATableDoesNotShowAnotherTopicsSchema(t *testing.T) {
	c := rig.WithTables(t, rig.ACLOptions(tarntest.Set("tarn.http.allow.anonymous", "true"))...)
	rig.AdminDo(t, rig.ACLConn(t, c, "root"), rig.ACLGrant("alice", acl.Topic("t"), acl.Create, acl.Write, acl.AlterConfigs))
	registry, err := sr.NewClient(sr.URLs(c.URL(1)+"/registry"), sr.BasicAuth("root", "root"))
	require.NoError(t, err)
	schema := sr.Schema{Schema: `{"type":"record","name":"R","fields":[{"name":"n","type":"long"}]}`}
	_, err = registry.CreateSchema(t.Context(), "pay-value", schema)
	require.NoError(t, err)

	alice := rig.ACLConn(t, c, "alice")
	peeking := rig.ACLCreateTopic(rig.Diskless, "t", rig.TableOn, rig.JsonValues, "iceberg.value.subject=pay-value")
	rig.RequireCode(t, kerr.TopicAuthorizationFailed, rig.AdminCode(t, alice, peeking))
	rig.AdminDo(t, alice, rig.ACLCreateTopic(rig.Diskless, "t", rig.TableOn, "iceberg.value.format=registry"))
	rig.ProduceValues(t, rig.ACLClient(t, c, "alice"), "t", string([]byte{0, 0, 0, 0, 1, 14}))
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Contains(t, rig.AdminConfig(t, alice, rig.TopicResource, "t", settings.TableStateKey), "under other topics' ACLs")
	})

	_, err = registry.CreateSchema(t.Context(), "t-value", schema)
	require.NoError(t, err)
	awaitNumbers(t, catalogAt(c, 1), "0 7")
}
