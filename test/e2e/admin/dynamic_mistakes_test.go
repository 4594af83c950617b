package admin

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestADynamicConfigThatWouldBeIgnoredIsRefused(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	conn := rig.Dial(t, c.Addr())
	for _, broker := range []string{"", "1"} {
		for _, mistake := range []string{
			"log.retention.msec=-1", "retention.ms=-1", "listener.name.extrenal.ssl.client.auth=required",
			"listener.name.extrenal." + rig.QuotaPrefix + "produce=1000", "listener.name.ssl." + rig.QuotaPrefix + "produce=1000",
		} {
			rig.RequireCode(t, kerr.InvalidRequest, rig.AdminCode(t, conn, rig.AdminEdit(rig.BrokerResource, broker, mistake)))
			rig.RequireCode(t, kerr.InvalidRequest, rig.AdminCode(t, conn, rig.AdminReplace(rig.BrokerResource, broker, mistake)))
		}
		rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, broker, "acme.owner=ada", "log.retention.msec",
			"listener.name.plaintext."+rig.QuotaPrefix+"produce=1000000"))
	}
}
