package settings_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/settings"
)

func TestAMisspeltDynamicKeyIsRefusedOnlyWhenItIsSet(t *testing.T) {
	v := load(t)
	for _, key := range []string{"log.retention.msec", "retention.ms", "log.retention.ms\u00a0"} {
		_, err := v.EditBroker(nil, change(key, settings.Set, "-1"), false)
		require.ErrorIs(t, err, kerr.InvalidRequest)
		require.ErrorContains(t, err, "log.retention.ms")

		stored := configs{key: "-1"}
		for _, other := range []string{"acme.log.retention.ms", "num.io.threads", "log.retention.ms"} {
			_, err = v.EditBroker(stored, change(other, settings.Set, "8"), false)
			require.NoError(t, err)
		}
		edited, err := v.EditBroker(stored, []settings.Change{{Key: key, Op: settings.Delete}}, false)
		require.NoError(t, err)
		require.Empty(t, edited)
	}
}

func TestAQuotaOfAListenerThatIsGoneCanBeDeleted(t *testing.T) {
	key, listeners := "listener.name.gone."+static+"produce", []string{"PLAINTEXT"}
	require.ErrorContains(t, settings.CheckListenersExist(change(key, settings.Set, "1"), listeners), "are PLAINTEXT")
	require.NoError(t, settings.CheckListenersExist([]settings.Change{{Key: key, Op: settings.Delete}}, listeners))
}
