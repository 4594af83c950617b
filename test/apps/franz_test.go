//go:build apps

package apps

import (
	"bytes"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

// excuses are the reasons for which franz-go's tests may skip, and how many do so for each.
var excuses = []struct {
	name   string
	reason *regexp.Regexp
	count  int
}{
	{"Produce v2", regexp.MustCompile(`still takes produce v2`), 1},
}

// brokerless are unit tests that ignore KGO_SEEDS and point their clients at port 1, which is not ours.
const brokerless = `^Test(OptValues(TxnIDAndShare|CoversEveryOption)|RackAwarePartitioning|Merge(Backlog.*|StagesOnFreshSink|SpanSwept|UnsupportedWaitsForInflight)|` +
	`UndoStagedBatches(WithInflight|AfterFailAllRecords)|CreateReqSkipsPendingSeqResetWithInflight|` +
	`Audit(FullPromiseRingBoundAndConvergence|FlushNotStarvedByPromiseChain|PurgeVsProduceUnknownTopicNoOrphan|` +
	`FailedRecordSentinels|FlushWokenByBlockedProduceCancel|TxnRecheckRewindUnmarksAddedToTxn))$`

// oneBrokerOnly stops reading when it has seen any two topics, though it subscribes to three, and
// then expects a certain two. That holds only if one fetch brings both.
const oneBrokerOnly = `^Test848RegexBrokerResolves$`

// scramOnly and oauthOnly need a listener with SASL, which the others cannot use.
const scramOnly, oauthOnly = `^TestSCRAMAuth`, `^TestOAuthAuth$`

// patientDelivery is for TestShareGroupETL, which expects every record although one of its consumers releases all that it
// gets. With few records, that one gets the same ones again, and can use up the usual five deliveries.
var patientDelivery = tarntest.Set("group.share.delivery.count.limit", "10")

// TestFranzGo runs the tests of franz-go's package kgo, at the version in go.mod.
func TestFranzGo(t *testing.T) {
	want := map[string]int{}
	for _, excuse := range excuses {
		want[excuse.name] = excuse.count
	}
	inEachMode(t, func(t *testing.T, c cluster) {
		assert.Equal(t, want, runFranzGo(t, c.Addrs(), "-skip="+brokerless+"|"+oneBrokerOnly+"|"+scramOnly+"|"+oauthOnly))
		single := tarntest.Start(t, c.mode.options()...)
		assert.Empty(t, runFranzGo(t, single.Addrs(), "-run="+oneBrokerOnly))
	}, patientDelivery)
}

func TestFranzGoOverSCRAM(t *testing.T) {
	c := tarntest.Start(t, tarntest.Brokers(3),
		tarntest.Set("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"),
		tarntest.Set("inter.broker.listener.name", "PLAINTEXT"), tarntest.Set("sasl.enabled.mechanisms", "SCRAM-SHA-256,SCRAM-SHA-512"),
		tarntest.Set("sasl.jaas.config", `org.apache.kafka.common.security.scram.ScramLoginModule required username="node" password="node-secret";`),
		tarntest.Set("tarn.scram.initial.users", "SCRAM-SHA-256=[name=node,password=node-secret],"+
			"SCRAM-SHA-256=[name=alice,password=alice-secret],SCRAM-SHA-512=[name=bob,password=bob-secret]"))
	for _, login := range []string{"alice:alice-secret:256", "bob:bob-secret:512"} {
		assert.Empty(t, runFranzGo(t, c.Addrs(), "-run="+scramOnly, "KGO_TEST_SCRAM_SEEDS="+c.Addr(), "KGO_TEST_SCRAM="+login))
	}
}

// runFranzGo requires the selected tests not to fail, and counts those that skip by their excuse.
func runFranzGo(t *testing.T, brokers []string, selection string, variables ...string) (skipped map[string]int) {
	cmd := peers.Command(t.Context(), "go", "test", "-json", "-count=1", "-timeout=20m", selection, "github.com/twmb/franz-go/pkg/kgo")
	cmd.Env = append(os.Environ(), "KGO_SEEDS="+strings.Join(brokers, ","), "KGO_TEST_RF="+strconv.Itoa(len(brokers)),
		"KGO_TEST_RECORDS=2000", "KGO_LOG_LEVEL=none")
	cmd.Env = append(cmd.Env, variables...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	events, err := cmd.Output()

	passed, skipped, printed := 0, map[string]int{}, map[string]string{}
	for _, event := range jsonLines[struct{ Action, Test, Output string }](string(events)) {
		printed[event.Test] += event.Output
		switch {
		case event.Action == "fail":
			t.Errorf("%s failed:\n%s", event.Test, printed[event.Test])
		case event.Action == "pass" && event.Test != "" && !strings.Contains(event.Test, "/"):
			passed++
		case event.Action == "skip":
			skipped[excuseIn(printed[event.Test])]++
		}
	}
	t.Logf("on %d brokers, %d tests passed; skipped: %v", len(brokers), passed, skipped)
	require.NoError(t, err, "%s", &stderr)
	require.Positive(t, passed)
	return skipped
}

// excuseIn names the excuse in a skipped test's output. If there is none, it returns the output.
func excuseIn(output string) string {
	for _, excuse := range excuses {
		if excuse.reason.MatchString(output) {
			return excuse.name
		}
	}
	return output
}
