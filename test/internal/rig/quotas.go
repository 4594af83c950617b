package rig

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarnlog/tarn/test/tarntest"
)

const QuotaPrefix = "client.quota.callback.static."

// SetQuota changes a setting for the named brokers, or for all. An empty value deletes it.
func SetQuota(t *testing.T, c *tarntest.Cluster, key, value string, brokers ...int32) {
	t.Helper()
	change := kadm.AlterConfig{Name: key, Value: &value}
	if value == "" {
		change.Op = kadm.DeleteConfig
	}
	admin := Admin(t, c)
	var altered kadm.AlterConfigsResponses
	Eventually(t, func(collect *assert.CollectT) { // The others list a broker that has just started a moment after it is ready.
		var err error
		altered, err = admin.AlterBrokerConfigs(Patient(t), []kadm.AlterConfig{change}, brokers...)
		require.NoError(collect, err)
	})
	require.NoError(t, altered[0].Err, altered[0].ErrMessage)
}
