package commands

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/auth/certstest"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestTopicsAreCreatedListedAlteredDescribedAndDeleted(t *testing.T) {
	sh, _ := newShell(t)
	require.JSONEq(t, "[]", sh.run("topic list --json"))
	require.Equal(t, "Created diskless topic d with 2 partitions.\n", sh.run("topic create d --diskless --partitions 2 --config retention.ms=1000000"))
	require.Equal(t, "Created classic topic c with 1 partition.\n", sh.run("topic create --topic c --replication-factor 1"))
	sh.pipe("1\n2\n", "produce d --partition 1")
	sh.run("consume d --group g --from-beginning -e")
	require.JSONEq(t, `[
		{"name": "c", "mode": "classic", "partitions": 1, "replication_factor": 1},
		{"name": "d", "mode": "diskless", "partitions": 2, "replication_factor": 1}]`, sh.run("topic list --json"))
	require.Regexp(t, `__consumer_offsets +classic +50`, sh.run("topic list --internal"))

	sh.fails("", "topic alter d --partitions 9 --delete-config ursa.storage.enable", "set it to false")
	sh.fails("", "topic alter d --partitions 1 --config retention.bytes=1", "already has 2 partitions")
	sh.run("topic alter d --partitions 3 --config cleanup.policy=compact,delete --delete-config retention.ms")
	var described struct {
		Configs    map[string]string
		Partitions []struct {
			End int64 `json:"end_offset"`
		}
	}
	sh.decode("topic describe d", &described)
	require.Equal(t, "{map[cleanup.policy:compact,delete ursa.storage.enable:true] [{0} {2} {0}]}", fmt.Sprint(described))
	require.Regexp(t, `(?s)Mode +diskless\n.*\n1 +1 +1 +1 +0 +2\n`, sh.run("topic describe --topic d"))

	sh.run("topic delete d")
	for _, line := range []string{"topic describe d", "topic delete d", "topic alter d --partitions 9", "consume d"} {
		sh.fails("", line, `topic "d" does not exist`)
	}
	sh.fails("", "topic create c", "already exists")
	sh.fails("", "topic create d --diskless --replication-factor 3", "replication factor 1 or -1")
}

func TestMistakesAreNamedWithoutABroker(t *testing.T) {
	t.Parallel()
	sh := shell{t, tarntest.FreeAddr(t)}
	unreachable := "cannot reach a broker at " + sh.servers + ": connect: connection refused"
	for line, cause := range map[string]string{
		"status": unreachable, "topic list": unreachable, "produce t": unreachable, "consume t": unreachable,

		"topic craete t --partitions 3":      `did you mean "create"?`,
		"topic --list":                       "needs a command",
		"topic create":                       "name a topic",
		"topic create a/b":                   "may hold only",
		"topic delete a --topic b":           `unexpected argument "a"`,
		"topic create t --config retention":  "takes key=value",
		"topic create t --partition 3":       "unknown flag",
		"topic alter t":                      "nothing to alter",
		"produce t a --file b":               "not both",
		"consume t --group g --partition 0":  "--group cannot be used with --partition",
		"consume t --max-messages 0":         "at least 1",
		"status --command-config missing.ps": "missing.ps",

		"topic create t --diskless --config ursa.storage.enable=false": "contradicts",
	} {
		sh.fails("", line, cause)
	}
	for setting, cause := range map[string]string{
		"security.protocol=SSL\nssl.truststore.location=x": "no such file",
		"ssl.truststore.location=x":                        "would be in plain text",
		"sasl.mechanism=GSSAPI":                            "are implemented",
	} {
		sh.fails("", "status --command-config "+sh.file(setting), cause)
	}
	sh.fails("", "status --command-config "+sh.file("acks=most"), `"most" is not one of`)
}

func TestACommandConfigNamesTheBrokersAndTheClient(t *testing.T) {
	sh, c := newShell(t, tarntest.Brokers(2))
	sh.run("topic create t --diskless --partitions 8")
	sh.servers = ""
	for id := 1; id <= 2; id++ {
		config := fmt.Sprintf("bootstrap.servers=%s,%s\nclient.id=me,zone_id=z%d\nsecurity.protocol=PLAINTEXT", tarntest.FreeAddr(t), c.Addr(), id)
		var described struct{ Partitions []struct{ Leader int } }
		sh.decode("topic describe t --command-config "+sh.file(config), &described)
		require.Len(t, described.Partitions, 8)
		for _, p := range described.Partitions {
			require.Equal(t, id, p.Leader)
		}
	}
	sh.servers = c.Addr()
	require.Regexp(t, "^tarn: colour in .* has no effect\n$", sh.pipe("x", "produce t --command-config "+sh.file("colour=red\nacks=1\ncompression.type=zstd")))
	require.Equal(t, "x\n", sh.run("consume t -e --command-config "+sh.file("auto.offset.reset=earliest")))
}

func TestStatusShowsWhatIsWrongEvenWithoutAQuorum(t *testing.T) {
	sh, c := newShell(t, tarntest.Brokers(3))
	sh.run("topic create copied --replication-factor 3")
	sh.run("topic create single --partitions 3")
	healthy := sh.run("status")
	require.Contains(t, healthy, "4 in 2 topics: 0 under-replicated, 0 offline")
	require.Regexp(t, `(?s)Cluster +[\w-]{22}\n.*\n3 +`+c.BrokerAddr(3)+` +z3 +live\n.*\n\d +leader +0\n`, healthy)

	c.Stop(3)
	var status struct {
		Brokers []struct{ Fenced, Reachable bool }
		Quorum  struct {
			Leader int
			Voters []struct{ ID int }
		}
		UnderReplicated []struct{ Topic string } `json:"under_replicated"`
		Offline         []struct{ Topic string }
	}
	require.Eventually(t, func() bool {
		sh.decode("status", &status)
		return status.Brokers[2].Fenced && status.Quorum.Leader > 0 && len(status.Offline) > 0
	}, patience, 20*time.Millisecond)
	require.Equal(t, "[{false true} {false true} {true false}] [{1} {2} {3}] [{copied}] [{single}]",
		fmt.Sprint(status.Brokers, status.Quorum.Voters, status.UnderReplicated, status.Offline))
	require.Regexp(t, `\n\d +- +3 +- +- +-\n`, sh.run("topic describe single"))

	c.Stop(2)
	var report string
	require.Eventually(t, func() bool {
		report = sh.run("status")
		return strings.Contains(report, "NO LEADER")
	}, patience, 20*time.Millisecond)
	require.Regexp(t, `(?s)z1 +live\n.*z2 +(fenced|unreachable)\n.*z3 +fenced\n.*OFFLINE.*single-`, report)
}

func TestStatusDoesNotTakeAHiddenQuorumForALeaderlessOne(t *testing.T) {
	sh, _ := newShell(t, tarntest.Set("authorizer.class.name", settings.StandardAuthorizer))
	report := sh.run("status")
	require.Regexp(t, `Quorum +could not be shown: it takes Describe on the cluster`, report)
	require.NotContains(t, report, "NO LEADER")
	require.NotContains(t, report, "out of date")
	require.Contains(t, sh.run("status --json"), `"unknown": true`)
}

func TestDescribeNamesTheCatalogByTheHostThatWasConfigured(t *testing.T) {
	address := strings.Replace(tarntest.FreeAddr(t), "127.0.0.1", "localhost", 1)
	keys := shell{t: t}.file(string(certstest.NewAuthority().Issue("node").PEM()))
	sh, _ := newShell(t, tarntest.Set("tarn.http.listen", address), tarntest.Set("tarn.http.tls", "true"),
		tarntest.Set("listener.name.http.ssl.keystore.location", keys))
	sh.run("topic create t --diskless --config iceberg.enable=true")
	require.Contains(t, sh.run("topic describe t"), "ENDPOINT 'https://"+address+"/iceberg'")
}
