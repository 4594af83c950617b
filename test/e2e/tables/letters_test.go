package tables

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func awaitDeadLetters(t *testing.T, c *tarntest.Cluster, count int64) {
	t.Helper()
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) {
		require.Equal(t, &count, state.DeadLetters)
		require.Zero(t, state.Pending)
	})
}

func askForRetry(topic string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	resource.UnknownTags.Set(tablestate.RetryTag, nil)
	return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

// oneSchemaRegistry serves an Avro record of one long, n, under every id.
func oneSchemaRegistry(t *testing.T, down *atomic.Bool) tarntest.Option {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(w, `{"schema":%q}`, `{"type":"record","name":"R","fields":[{"name":"n","type":"long"}]}`)
	}))
	t.Cleanup(registry.Close)
	return tarntest.Set("tarn.schema.registry.url", registry.URL)
}

func TestDeadLettersShowEverywhereUntilARetryMovesThem(t *testing.T) {
	c := rig.WithTables(t, oneSchemaRegistry(t, new(atomic.Bool)))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, "iceberg.value.format=registry")
	for i, value := range []string{`{"n":1}`, `{"n":2.5}`, "neither"} { // A commit for each.
		rig.ProduceValues(t, rig.Client(t, c), "t", value)
		awaitDeadLetters(t, c, int64(i+1))
	}
	tarn := func(args ...string) string {
		printed, err := rig.RunCommand(t, append(args, "t", "--bootstrap-server", c.Addr())...)
		require.NoError(t, err)
		return printed
	}
	api := func(fields ...string) []string {
		_, body := rig.HTTPGet(t, c.URL(1)+"/api/v1/tables")
		return rig.Pick(t, body, "tables", fields...)
	}
	require.Regexp(t, `Dead letters +3, in default.t_dlt\nLatest reason +\w`, tarn("topic", "describe"))
	require.Equal(t, []string{"3 0"}, api("dead_letters", "rest_values"))
	require.NotEqual(t, []string{""}, api("dead_letter_reason"))
	require.EqualValues(t, 3, rig.Metric(t, c, 1, "tarn_table_waiting_dead_letters"))
	require.Equal(t, 1, strings.Count(c.Log(1), "have gone to the table's dead letters"))
	require.Contains(t, tarn("table", "retry"), "Moved 0 dead letters into default.t, leaving 3.\nLatest reason: ")

	require.NoError(t, alterTopic(t, c, "t", rig.JsonValues))
	require.Contains(t, tarn("table", "retry"), "Moved 2 dead letters into default.t, leaving 1.\n")
	require.Equal(t, []string{"0 1", "1 2.5"}, tableRows(t, catalogAt(c, 1), "default.t", "_offset", "n"))
	require.Equal(t, []string{"2"}, tableRows(t, catalogAt(c, 1), "default.t_dlt", "_offset"))
	require.Equal(t, []string{"1"}, api("dead_letters"))
	require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_table_waiting_dead_letters"))
	require.Contains(t, tarn("table", "retry", "--json"), `"moved": 0`)

	engine, err := rest.NewCatalog(context.Background(), "test", catalogAt(c, 1), rest.WithCustomTransport(http.DefaultTransport))
	require.NoError(t, err)
	require.NoError(t, engine.DropTable(rig.Patient(t), []string{"default", "t_dlt"}))
	awaitDeadLetters(t, c, 0)
	require.NotContains(t, tarn("topic", "describe"), "reason")
}

func TestValuesInRestShowEverywhere(t *testing.T) {
	c := rig.WithTables(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	rig.ProduceValues(t, rig.Client(t, c), "t", fmt.Sprintf(`{"n":1,%q:2}`, strings.Repeat("k", 300)))
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) { require.Equal(t, new(int64(1)), state.RestValues) })
	described, err := rig.RunCommand(t, "topic", "describe", "t", "--bootstrap-server", c.Addr())
	require.NoError(t, err)
	require.Regexp(t, `In _rest +1 value`, described)
	_, body := rig.HTTPGet(t, c.URL(1)+"/api/v1/tables")
	require.Equal(t, []string{"0 1"}, rig.Pick(t, body, "tables", "dead_letters", "rest_values"))
	require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_table_rest_values_total"))
	rig.AwaitLogged(t, c, 1, "have gone to the table's _rest")
}

func TestARetryOutlivesAnOutageAndItsWriter(t *testing.T) {
	var down atomic.Bool
	down.Store(true)
	c := rig.WithTables(t, tarntest.Brokers(3), oneSchemaRegistry(t, &down))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	rig.ProduceValues(t, rig.Client(t, c), "t", "\x00\x00\x00\x00\x01\x0e", "\x00\x00\x00\x00\x01\x10")
	awaitDeadLetters(t, c, 2)
	require.NoError(t, alterTopic(t, c, "t", "iceberg.value.format=registry"))
	rig.AdminDo(t, rig.Dial(t, c.BrokerAddr(1)), askForRetry("t"))
	awaitTableProblem(t, c, "retry the dead letters")
	writer := 1
	for rig.Metric(t, c, writer, "tarn_table_waiting_dead_letters") == 0 {
		writer++
	}
	c.Stop(writer)
	down.Store(false)
	awaitNumbers(t, catalogAt(c, rig.Others(writer)[0]), "0 7", "1 8")
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) {
		require.Equal(t, []any{new(int64(0)), int64(2), false}, []any{state.DeadLetters, state.MovedLetters, state.Retrying})
	})
}

func TestARetryOfADeletedTopicNamesTheCauseAndWorksOnceItIsBack(t *testing.T) {
	var down atomic.Bool
	down.Store(true)
	c := rig.WithTables(t, oneSchemaRegistry(t, &down))
	retry := func() (string, error) {
		return rig.RunCommand(t, "table", "retry", "t", "--bootstrap-server", c.Addr())
	}
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	rig.ProduceValues(t, rig.Client(t, c), "t", "\x00\x00\x00\x00\x01\x0e")
	awaitDeadLetters(t, c, 1)
	require.NoError(t, alterTopic(t, c, "t", "iceberg.value.format=registry"))
	interrupted := make(chan error, 1)
	go func() {
		_, err := retry()
		interrupted <- err
	}()
	awaitTableProblem(t, c, "retry the dead letters")
	_, err := rig.RunCommand(t, "topic", "delete", "t", "--bootstrap-server", c.Addr())
	require.NoError(t, err)
	require.ErrorContains(t, <-interrupted, "has been deleted")
	_, err = retry()
	require.ErrorContains(t, err, "create it again")

	down.Store(false)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, "iceberg.value.format=registry")
	awaitDeadLetters(t, c, 1)
	output, err := retry()
	require.NoError(t, err)
	require.Contains(t, output, "Moved 1 dead letter into default.t, leaving 0.")
}

func TestARetryIsRefusedWithItsCause(t *testing.T) {
	c := rig.WithTables(t, tarntest.Set("tarn.format.max", "1"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	rig.CreateTopic(t, c, rig.Diskless, "plain", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "not JSON")
	for topic, cause := range map[string]string{"t": "needs format 2", "plain": "has no table", "absent": "does not exist"} {
		_, err := rig.RunCommand(t, "table", "retry", topic, "--bootstrap-server", c.Addr())
		require.ErrorContains(t, err, cause)
	}
	rig.RequireCode(t, kerr.UnsupportedVersion, rig.AdminCode(t, rig.Dial(t, c.Addr()), askForRetry("t")))
	rig.Eventually(t, func(t *assert.CollectT) {
		require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_table_waiting_dead_letters"))
	})
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) {
		require.Equal(t, []any{(*int64)(nil), int64(0), ""}, []any{state.DeadLetters, state.Pending, state.Problem})
	})
}

func TestOnlyReadersSeeTheReasonAndOnlyThoseWhoAlterConfigsRetry(t *testing.T) {
	c := rig.WithTables(t, rig.ACLOptions()...)
	root, alice, bob := rig.ACLConn(t, c, "root"), rig.ACLConn(t, c, "alice"), rig.ACLConn(t, c, "bob")
	rig.AdminDo(t, root, rig.ACLCreateTopic(rig.Diskless, "t", rig.TableOn, rig.JsonValues))
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("t"), acl.Read, acl.Write, acl.DescribeConfigs))
	rig.AdminDo(t, root, rig.ACLGrant("bob", acl.Topic("t"), acl.AlterConfigs))
	rig.ProduceValues(t, rig.ACLClient(t, c, "alice"), "t", "not JSON")
	shown := func(t require.TestingT, user string) string {
		_, body := rig.HTTPGet(t, strings.Replace(c.URL(1), "//", "//"+user+":"+user+"@", 1)+"/api/v1/tables")
		return body
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Contains(t, shown(t, "alice"), `"dead_letters":1,"dead_letter_reason"`)
	})
	require.Contains(t, shown(t, "bob"), `"dead_letters":1,"rest_values"`)
	for user, conn := range map[string]*wire.Conn{"alice": alice, "bob": bob} {
		described := rig.Ask[*kmsg.DescribeConfigsResponse](t, conn, &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t", ConfigNames: []string{settings.TableStateKey}},
		}})
		require.Equal(t, user == "alice", strings.Contains(*described.Resources[0].Configs[0].Value, "dead_letter_reason"), user)
	}
	rig.RequireCode(t, kerr.TopicAuthorizationFailed, rig.AdminCode(t, alice, askForRetry("t")))
	rig.AdminDo(t, bob, askForRetry("t"))
}

func TestARetryWidensAColumnAsANewRecordWould(t *testing.T) {
	c := rig.WithTables(t, oneSchemaRegistry(t, new(atomic.Bool)))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(10)...)
	awaitNumbers(t, catalogAt(c, 1), "0 10")
	require.NoError(t, alterTopic(t, c, "t", "iceberg.value.format=registry"))
	rig.ProduceValues(t, rig.Client(t, c), "t", `{"n":2.5}`)
	awaitDeadLetters(t, c, 1)
	require.NoError(t, alterTopic(t, c, "t", rig.JsonValues))
	rig.AdminDo(t, rig.Dial(t, c.Addr()), askForRetry("t"))
	awaitDeadLetters(t, c, 0)
	require.Equal(t, []string{"0 10", "1 2.5"}, tableRows(t, catalogAt(c, 1), "default.t", "_offset", "n"))
}
