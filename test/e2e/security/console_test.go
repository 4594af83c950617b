package security

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAnyBrokersAPIShowsTheWholeCluster(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), tarntest.Set("offsets.topic.num.partitions", "3"),
		tarntest.Set("client.quota.callback.static.storage.per.volume.limit.min.available.bytes", "4096"))
	ctx, producer, on := rig.Patient(t), rig.Client(t, c, kgo.RecordPartitioner(kgo.ManualPartitioner())), new("true")
	adm, offsets := kadm.NewClient(producer), kadm.Offsets{}
	for topic, configs := range map[string]map[string]*string{"classic": nil, "diskless": {"ursa.storage.enable": on, "iceberg.enable": on}} {
		_, err := adm.CreateTopic(ctx, 3, 1, configs, topic)
		require.NoError(t, err)
		var records []*kgo.Record
		for i := range 12 {
			records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % 3), Value: fmt.Append(nil, "v", i)})
		}
		require.NoError(t, producer.ProduceSync(ctx, records...).FirstErr())
		offsets.AddOffset(topic, 0, 1, -1)
		offsets.AddOffset(topic, 1, 4, -1)
	}
	require.NoError(t, adm.CommitAllOffsets(ctx, "a/../b", offsets))

	get := func(t require.TestingT, id int, path string) string {
		status, body := rig.HTTPGet(t, c.URL(id)+"/api/v1/"+path)
		require.Equal(t, http.StatusOK, status, body)
		return body
	}
	for id := 1; id <= 3; id++ {
		rig.Eventually(t, func(t *assert.CollectT) {
			require.Equal(t, []string{`"__consumer_offsets" "classic" 4`, `"classic" "classic" 12`, `"diskless" "diskless" 12`},
				rig.Pick(t, get(t, id, "topics"), "topics", "name", "mode", "records"))
			require.NotContains(t, rig.Pick(t, get(t, id, "topics/classic"), "partitions", "bytes"), "0")
			require.Equal(t, []string{`1 "live"`, `2 "live"`, `3 "live"`}, rig.Pick(t, get(t, id, "cluster"), "nodes", "id", "state"))
			require.Subset(t, rig.Pick(t, get(t, id, "groups"), "groups", "group", "topic", "lag", "retained"), []string{`"a/../b" "classic" 3 8`, `"a/../b" "diskless" 3 8`})
			require.ElementsMatch(t, []string{"0 3", "0 3", "1 0", "1 0"}, rig.Pick(t, get(t, id, "groups?group=a%2F..%2Fb"), "groups", "partition", "lag"))
			require.Equal(t, []string{`"default.diskless" 0 0`}, rig.Pick(t, get(t, id, "tables"), "tables", "name", "pending_offsets", "behind_seconds"))
			volumes := get(t, id, "volumes")
			require.Equal(t, []string{"1", "2", "3"}, rig.Pick(t, volumes, "volumes", "broker"))
			require.NotContains(t, volumes, "null")
		})
		for _, topic := range []string{"classic", "diskless"} {
			records := "topics/" + topic + "/records?partition=2&limit=2"
			require.Equal(t, []string{`2 null {"bytes":2,"text":"v8"}`, `3 null {"bytes":3,"text":"v11"}`}, rig.Pick(t, get(t, id, records), "records", "offset", "key", "value"))
			require.Equal(t, []string{"1", "2"}, rig.Pick(t, get(t, id, records+"&offset=1"), "records", "offset"))
			require.Empty(t, rig.Pick(t, get(t, id, records+"&offset=99"), "records", "offset"))
		}
	}
	for path, want := range map[string]int{"topics/absent": 404, "topics/classic/records?partition=3": 404, "topics/classic/records?limit=101": 400, "nothing": 404} {
		status, body := rig.HTTPGet(t, c.URL(1)+"/api/v1/"+path)
		require.Equal(t, want, status, body)
	}

	c.Stop(3)
	rig.Eventually(t, func(t *assert.CollectT) {
		cluster := get(t, 1, "cluster")
		require.Equal(t, []string{`"live"`, `"live"`, `"fenced"`}, rig.Pick(t, cluster, "nodes", "state"))
		require.Contains(t, cluster, `"under_replicated":3,"offline":1`)
		require.Equal(t, []string{"null", "12"}, rig.Pick(t, get(t, 1, "topics"), "topics", "records")[1:], "what is not known is not 0")
	})
}
