package settings_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

var update = flag.Bool("update", false, "rewrite docs/reference/settings.md")

func TestTheReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/reference/settings.md"
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(settings.Reference()), 0o644))
	}
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, settings.Reference(), string(page), "run: go test ./cluster/settings -update")
	for _, d := range load(t).DescribeBroker() {
		require.True(t, strings.Contains(string(page), "`"+d.Name+"`"), "%s is in no section", d.Name)
	}
}

// kafkaSays returns the rows of a table that was recorded from Kafka.
func kafkaSays(t *testing.T, name string) (rows [][]string) {
	t.Helper()
	table, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	for line := range strings.Lines(string(table)) {
		if !strings.HasPrefix(line, "#") {
			rows = append(rows, strings.Split(strings.TrimSpace(line), "\t"))
		}
	}
	return rows
}

func TestTopicKeysAreKafkas(t *testing.T) {
	ours, rows := byName(load(t).DescribeTopic(nil)), kafkaSays(t, "kafka-topic-keys.tsv")
	for _, row := range rows {
		name, kind, value, synonym := row[0], row[1], row[2], row[3]
		require.Contains(t, ours, name)
		assert.Equal(t, kind, ours[name].Type.String(), name)
		assert.Equal(t, value, *ours[name].Value, name)
		assert.NoError(t, settings.CheckTopic(configs{name: value}))
		if synonym != "-" {
			assert.Equal(t, synonym, ours[name].Synonyms[0].Name)
		}
	}
	require.Len(t, ours, len(rows)+20, "only the two ursa.storage keys, the eleven iceberg keys, the three of a hold and the four confluent keys are ours")
}

func TestEveryKafkaBrokerKeyIsInEffectOrKnowinglyIgnored(t *testing.T) {
	ourOwnDefault := []string{"broker.heartbeat.interval.ms", "broker.session.timeout.ms", "queued.max.request.bytes"}
	// Kafka shows the first as an empty list, and the second in hash order.
	shownOtherwise := []string{"controller.quorum.bootstrap.servers", "listener.security.protocol.map"}

	ours := byName(load(t).DescribeBroker())
	for _, row := range kafkaSays(t, "kafka-broker-keys.tsv") {
		name, kind, value, fixed := row[0], row[1], row[2], row[3] == "fixed"
		if fixed {
			assert.Error(t, settings.CheckDynamic(configs{name: value}, false), name)
		}
		d, inEffect := ours[name]
		if !inEffect {
			_, notices, err := settings.Load(settings.Sources{Flags: []string{name + "=" + strings.TrimPrefix(value, "null")}})
			require.NoError(t, err)
			require.Len(t, notices, 1)
			assert.False(t, notices[0].Warning, name)
			continue
		}
		assert.Equal(t, kind, d.Type.String(), name)
		switch {
		case value == "?" || slices.Contains(ourOwnDefault, name) || slices.Contains(shownOtherwise, name):
		case value == "null":
			assert.Nil(t, d.Value, name)
		default:
			assert.Equal(t, &value, d.Value, name)
		}
	}
}
