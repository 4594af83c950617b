package settings_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

func TestRegistrySettingsThatCannotWorkStopStartUp(t *testing.T) {
	const trust = "tarn.schema.registry.ssl.truststore."
	for cause, flags := range map[string][]string{
		"or several with commas": {"tarn.schema.registry.url=http://a:8081,b:8081"},
		"ids or GUIDs":           {"tarn.schema.registry.skip.ids=7,orders-value"},
		"only one of":            {trust + "location=ca.pem", trust + "certificates=x"},
		"must name a file":       {trust + "location=-----BEGIN CERTIFICATE-----"},
	} {
		_, _, err := settings.Load(settings.Sources{Flags: flags})
		require.ErrorContains(t, err, cause)
	}
	_, _, err := settings.Load(settings.Sources{Flags: []string{"tarn.schema.registry.url=http://me:hunter2@a,http://me:hunter2@b"}})
	require.ErrorContains(t, err, "without a user or password")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestNodesAgreeOnAListOfRegistriesInAnyOrder(t *testing.T) {
	difference := func(own, others string) string {
		const key = "tarn.schema.registry.url="
		name, _, _ := load(t, key+own).TableSetup().Difference(load(t, key+others).TableSetup(), true)
		return name
	}
	require.Empty(t, difference("http://a/, http://b,", "http://b/,http://a"))
	require.Equal(t, "tarn.schema.registry.url", difference("http://a,http://b", "http://a,http://c"))
}

func TestSkippedSchemasAreNamedAsTheRegistryNamesThem(t *testing.T) {
	v := load(t, "tarn.schema.registry.skip.ids=007, 123E4567-E89B-12D3-A456-426614174000")
	require.Equal(t, []string{"7", "123e4567-e89b-12d3-a456-426614174000"}, settings.TarnSchemaRegistrySkipIDs.Of(v))
}
