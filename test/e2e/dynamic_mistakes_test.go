package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/test/tarntest"
)

func TestADynamicConfigThatWouldBeIgnoredIsRefused(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	conn := dial(t, c.Addr())
	for _, broker := range []string{"", "1"} {
		for _, mistake := range []string{
			"log.retention.msec=-1", "retention.ms=-1", "listener.name.extrenal.ssl.client.auth=required",
			"listener.name.extrenal." + quotaPrefix + "produce=1000", "listener.name.ssl." + quotaPrefix + "produce=1000",
		} {
			requireCode(t, kerr.InvalidRequest, adminCode(t, conn, adminEdit(brokerResource, broker, mistake)))
			requireCode(t, kerr.InvalidRequest, adminCode(t, conn, adminReplace(brokerResource, broker, mistake)))
		}
		adminDo(t, conn, adminEdit(brokerResource, broker, "acme.owner=ada", "log.retention.msec",
			"listener.name.plaintext."+quotaPrefix+"produce=1000000"))
	}
}
