package settings_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/quota"
)

const static = "client.quota.callback.static."

func TestThePluginsSettingsAreRead(t *testing.T) {
	values, notices, err := settings.Load(settings.Sources{Flags: []string{
		"client.quota.callback.class=io.strimzi.kafka.quotas.StaticQuotaCallback", static + "kafka.admin.bootstrap.servers=localhost:9092",
		static + "produce=1.0E6", static + "request=50", "listener.name.plaintext." + static + "fetch=7",
		static + "excluded.principal.name.list=User:CN=a,O=b; User:c;", static + "storage.soft=10", static + "storage.hard=20",
		static + "storage.per.volume.limit.min.available.ratio=0.1", static + "throttle.factor.validity.duration=P1DT2M0.5S",
	}})
	require.NoError(t, err)
	require.Len(t, notices, 2)
	assert.False(t, notices[0].Warning || notices[1].Warning)
	require.Equal(t, settings.Quotas{
		Rules: quota.Rules{
			Broker: quota.Rates{1e6, 0, 5e8}, Listeners: map[string]quota.Rates{"PLAINTEXT": {0, 7, 0}}, Excluded: []string{"User:CN=a,O=b", "User:c"},
		},
		Storage:       quota.StorageLimits{SoftBytes: 10, HardBytes: 20, MinAvailableRatio: 0.1},
		CheckInterval: time.Second, Validity: 24*time.Hour + 120500*time.Millisecond, FallbackFactor: 1,
	}, values.Quotas())

	name := "listener.name.plaintext." + static + "fetch"
	assert.Equal(t, "7", *byName(values.DescribeBroker())[name].Value)
	changed := values.WithDynamic(configs{name: "8"}, configs{name: "9"})
	assert.Equal(t, "9", *byName(changed.DescribeBroker())[name].Value)
	assert.Equal(t, quota.Rates{0, 9, 0}, changed.Quotas().Rules.Listeners["PLAINTEXT"])
	assert.False(t, load(t).Quotas().Storage.Any())
}

func TestBadAndContradictoryQuotasAreRefusedAtStartAndAtRunTime(t *testing.T) {
	for reason, given := range map[string]configs{
		"must not exceed":               {static + "storage.soft": "3", static + "storage.hard": "2"},
		"needs":                         {static + "storage.soft": "3"},
		"only one of":                   {static + "storage.per.volume.limit.min.available.bytes": "3", static + "storage.per.volume.limit.min.available.ratio": "0.1"},
		"turns checks off":              {static + "storage.hard": "3", static + "storage.check-interval": "0"},
		"above 0":                       {"listener.name.a." + static + "produce": "0"},
		"User:a;User:b":                 {static + "excluded.principal.name.list": "alice"},
		"ISO 8601":                      {static + "throttle.factor.validity.duration": "PT"},
		"only produce, fetch and reque": {"listener.name.a." + static + "storage.hard": "1"},
	} {
		_, _, err := settings.Load(settings.Sources{Defaults: given})
		assert.ErrorContains(t, err, reason)
		var changes []settings.Change
		for key, value := range given {
			changes = append(changes, settings.Change{Key: key, Value: &value})
		}
		_, err = load(t).EditBroker(nil, changes, true)
		assert.ErrorContains(t, err, reason)
	}
}

func TestAQuotaForAnotherNodesListenerIsWarnedOf(t *testing.T) {
	_, notices, err := settings.Load(settings.Sources{Flags: []string{"listener.name.ssl." + static + "produce=1"}})
	require.NoError(t, err)
	require.Len(t, notices, 1)
	require.True(t, notices[0].Warning)
}
