package commands

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// config returns the flag for a client's file.
func (sh shell) config(content string) string { return " --command-config " + sh.file(content) }

func (sh shell) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(sh.servers))...)
	require.NoError(sh.t, err)
	sh.t.Cleanup(client.Close)
	return client
}

// committed returns a group's offset in partition 0 of topic t.
func (sh shell) committed(group string) int64 {
	fetched, err := kadm.NewClient(sh.client()).FetchOffsets(sh.t.Context(), group)
	require.NoError(sh.t, err)
	return fetched["t"][0].At
}

func TestAnApplicationsFileDoesNotMoveItsGroup(t *testing.T) {
	sh, _ := newShell(t)
	sh.pipe("1\n2\n3\n", "produce t")
	sh.run("consume t --group app --from-beginning --max-messages 1")
	manual := sh.config("group.id=app\nenable.auto.commit=false")
	for _, line := range []string{"consume t -e", "consume t --max-messages 2", "consume t --group app -e"} {
		require.Equal(t, "2\n3\n", sh.run(line+manual), line)
		require.EqualValues(t, 1, sh.committed("app"), line)
	}

	automatic := sh.config("group.id=app\nenable.auto.commit=TRUE")
	require.Equal(t, "1\n2\n3\n", sh.run("consume t -e --offset earliest"+automatic), "an offset beats the file's group")
	require.EqualValues(t, 1, sh.committed("app"))
	require.Equal(t, "2\n3\n", sh.run("consume t -e"+automatic))
	require.EqualValues(t, 3, sh.committed("app"))
	sh.fails("", "consume t"+sh.config("enable.auto.commit=no"), `"no" is not one of false, true`)
}

func TestAnApplicationsFileTakesNoPartitionsFromItsGroup(t *testing.T) {
	sh, _ := newShell(t)
	sh.pipe("1\n2\n", "produce t")
	sh.run("consume t --group app --from-beginning --max-messages 1")
	admin := kadm.NewClient(sh.client())
	reader := sh.start("consume t"+sh.config("group.id=app\nenable.auto.commit=false"), nil)
	reader.await("2\n")
	groups, err := admin.DescribeGroups(t.Context(), "app")
	require.NoError(t, err)
	require.Equal(t, "Empty", groups["app"].State)

	_, err = admin.CreatePartitions(t.Context(), 1, "t")
	require.NoError(t, err)
	writer := sh.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	added := &kgo.Record{Topic: "t", Partition: 1, Value: []byte("3")}
	require.NoError(t, writer.ProduceSync(t.Context(), added).FirstErr())
	reader.await("2\n3\n")
}

func TestFilesThatJavaTakesAreTaken(t *testing.T) {
	sh, c := newShell(t)
	sh.run("topic create t")
	sh.servers = "PLAINTEXT://" + c.Addr()
	require.Contains(t, sh.run("topic list"), "classic")
	sh.servers = ""
	for _, setting := range []string{
		"bootstrap.servers=PLAINTEXT://" + c.Addr(),
		"bootstrap.servers=inside_1://" + c.Addr() + " ,\tplaintext://" + c.Addr() + ",",
		"auto.offset.reset=none", "auto.offset.reset=by_duration:PT1H", "auto.offset.reset=by_duration:P2DT3H4M0.5S",
		"request.timeout.ms=3600000", "linger.ms=120000\ndelivery.timeout.ms=2147483647", "acks=all \t",
		"enable.idempotence=false", "enable.idempotence=false\nacks=1", "group.protocol=CONSUMER",
		"key.serializer=org.apache.kafka.common.serialization.StringSerializer",
	} {
		require.Empty(t, sh.pipe("x\n", "produce t"+sh.config("bootstrap.servers="+c.Addr()+"\n"+setting)), setting)
	}
	sh.servers = c.Addr()
	require.Contains(t, sh.run("topic list"+sh.config("delivery.timeout.ms=500")), "classic")
	for _, span := range []string{"", "1h", "P", "PT", "P1M", "-PT1H", "P99999999999D"} {
		sh.fails("", "consume t"+sh.config("auto.offset.reset=by_duration:"+span), "such as PT1H")
	}
}

func TestASlipInAKeyThatDecidesWhatIsCommittedIsRefused(t *testing.T) {
	sh, _ := newShell(t)
	for _, key := range []string{"enable.auto.comit", "enable_auto_commit", "auto.commit.enable"} {
		sh.fails("", "consume t"+sh.config("group.id=g\n"+key+"=false"), "did you mean enable.auto.commit?")
	}
}

func TestAFileChoosesTheGroupsProtocol(t *testing.T) {
	sh, _ := newShell(t)
	sh.pipe("1\n", "produce t")
	require.Equal(t, "1\n", sh.run(consumeAll+sh.config("group.id=g\ngroup.protocol=consumer")))
	listed, err := kadm.NewClient(sh.client()).ListGroupsByType(t.Context(), []string{"consumer"})
	require.NoError(t, err)
	require.Equal(t, []string{"g"}, listed.Groups())
	require.EqualValues(t, 1, sh.committed("g"))
}

func TestAResetByDurationStartsThatLongAgo(t *testing.T) {
	inBothModes(t, "", func(t *testing.T, sh shell) {
		producer := sh.client()
		for _, age := range []time.Duration{3 * time.Hour, 30 * time.Minute} {
			record := &kgo.Record{Topic: "t", Value: fmt.Append(nil, age), Timestamp: time.Now().Add(-age)}
			require.NoError(t, producer.ProduceSync(t.Context(), record).FirstErr())
		}
		for span, want := range map[string]string{"P1D": "3h0m0s\n30m0s\n", "PT1H": "30m0s\n", "pt90s": ""} {
			config := sh.config("auto.offset.reset=by_duration:" + span)
			require.Equal(t, want, sh.run("consume t -e"+config), span)
			require.Equal(t, want, sh.run("consume t -e --group "+span+config), span)
		}
	})
}

func TestWithoutAResetAConsumerStopsRatherThanSkip(t *testing.T) {
	sh, _ := newShell(t)
	sh.pipe("1\n2\n3\n4\n", "produce t")
	none := sh.config("auto.offset.reset=none")
	sh.fails("", "consume t"+none, "auto.offset.reset is none")
	sh.fails("", "consume t --group g"+none, `group "g" has no offset in t-0`)
	require.Equal(t, "1\n", sh.run("consume t --group g --from-beginning --max-messages 1"+none))
	require.Equal(t, "2\n", sh.run("consume t --group g --max-messages 1"+none))
	sh.deleteBefore(3)
	sh.fails("", "consume t --group g"+none, "offsets 2 to 2 of t-0 were deleted before they were read")
	require.EqualValues(t, 2, sh.committed("g"))
}
