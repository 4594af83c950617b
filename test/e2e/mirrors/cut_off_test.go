package mirrors

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// The rest of the cluster may have promoted the topic, and a producer that is told it is read-only gives up.
func TestABrokerThatIsCutOffDoesNotCallACopyReadOnly(t *testing.T) {
	t.Parallel()
	p := startPair(t, rig.Classic, tarntest.Controllers(1))
	rig.CreateTopic(t, p.source, rig.Classic, "t", 1)
	p.start("t")
	conn := rig.Dial(t, p.target.Addr())
	awaitRefusal := func(code *kerr.Error) {
		rig.Eventually(t, func(t *assert.CollectT) {
			rig.RequireCode(t, code, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, "a")).ErrorCode)
		})
	}
	awaitRefusal(kerr.PolicyViolation)
	const controller = 2
	p.target.Stop(controller)
	awaitRefusal(kerr.NotLeaderForPartition)
}
