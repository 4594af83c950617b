package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestConfigsAreDescribedAlteredAndListedAtEveryVersion(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := tarntest.Start(t)
		createTopic(t, c, m, "t", 1, "retention.ms=1000000")
		conn := dial(t, c.Addr())
		value := func(key string) string { return adminConfig(t, conn, topicResource, "t", key) }

		adminVersions(t, conn, kmsg.DescribeConfigs, 4, func(version int16) {
			request := withVersion(version, adminDescribe(topicResource, "t", "retention.ms", "cleanup.policy", "colour"))
			request.IncludeSynonyms, request.IncludeDocumentation = true, true
			configs := ask[*kmsg.DescribeConfigsResponse](t, conn, request).Resources[0].Configs
			require.Len(t, configs, 2)
			inherited, own := configs[0], configs[1]
			require.Equal(t, []string{"delete", "1000000"}, []string{*inherited.Value, *own.Value})
			require.Equal(t, version == 0, inherited.IsDefault && !own.IsDefault)
			require.Equal(t, version >= 1, own.Source == kmsg.ConfigSourceDynamicTopicConfig && len(own.ConfigSynonyms) == 1 && inherited.ConfigSynonyms[0].Name == "log.cleanup.policy")
			require.Equal(t, version >= 3, own.ConfigType == kmsg.ConfigTypeLong && own.Documentation != nil)
		})
		adminVersions(t, conn, kmsg.IncrementalAlterConfigs, 1, func(version int16) {
			adminDo(t, conn, withVersion(version, adminEdit(topicResource, "t", "cleanup.policy+=compact", "retention.bytes=5000")))
			require.Equal(t, []string{"delete,compact", "5000"}, []string{value("cleanup.policy"), value("retention.bytes")})
			adminDo(t, conn, withVersion(version, adminEdit(topicResource, "t", "cleanup.policy-=compact", "retention.bytes")))
			require.Equal(t, []string{"delete", "-1", "1000000"}, []string{value("cleanup.policy"), value("retention.bytes"), value("retention.ms")})
		})
		adminVersions(t, conn, kmsg.AlterConfigs, 2, func(version int16) {
			adminDo(t, conn, withVersion(version, adminReplace(topicResource, "t", fmt.Sprint("retention.bytes=", version))))
			require.Equal(t, []string{fmt.Sprint(version), "604800000"}, []string{value("retention.bytes"), value("retention.ms")})
		})
		adminVersions(t, conn, kmsg.ListConfigResources, 1, func(version int16) {
			var listed []string
			for _, r := range ask[*kmsg.ListConfigResourcesResponse](t, conn, &kmsg.ListConfigResourcesRequest{Version: version}).ConfigResources {
				listed = append(listed, fmt.Sprint(kmsg.ConfigResourceType(r.Type), " ", r.Name))
				adminDo(t, conn, adminDescribe(kmsg.ConfigResourceType(r.Type), r.Name))
			}
			require.Equal(t, [][]string{nil, {"TOPIC t", "BROKER 1", "BROKER_LOGGER 1"}}[version], listed)
		})
	})
}

func TestATopicsModeIsFixedAtCreation(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := tarntest.Start(t)
		createTopic(t, c, m, "t", 1)
		conn := dial(t, c.Addr())
		same, other := fmt.Sprint(modeKey, "=", m == diskless), fmt.Sprint(modeKey, "=", m != diskless)
		requireCode(t, kerr.InvalidConfig, adminCode(t, conn, adminEdit(topicResource, "t", other)))
		requireCode(t, kerr.InvalidConfig, adminCode(t, conn, adminReplace(topicResource, "t", other)))
		adminDo(t, conn, adminEdit(topicResource, "t", same))
		adminDo(t, conn, adminReplace(topicResource, "t", same))
		adminDo(t, conn, adminReplace(topicResource, "t", "retention.ms=1000000"))
		requireCode(t, map[mode]*kerr.Error{diskless: kerr.InvalidConfig}[m], adminCode(t, conn, adminEdit(topicResource, "t", modeKey)))
		require.Equal(t, fmt.Sprint(m == diskless), adminConfig(t, conn, topicResource, "t", modeKey))
	})
}

func TestAlteredConfigsTakeEffectInOrderOfStrengthAndSurviveARestart(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := tarntest.Start(t)
		createTopic(t, c, m, "t", 1)
		conn := dial(t, c.Addr())
		requireLimit := func(bytes int) {
			t.Helper()
			require.Equal(t, fmt.Sprint(bytes), adminConfig(t, conn, topicResource, "t", "max.message.bytes"))
			requireCode(t, nil, produceBatch(t, conn, "t", batchOf(t, nil, strings.Repeat("x", bytes-200))).ErrorCode)
			requireCode(t, kerr.MessageTooLarge, produceBatch(t, conn, "t", batchOf(t, nil, strings.Repeat("x", bytes))).ErrorCode)
		}
		adminDo(t, conn, adminEdit(brokerResource, "", "message.max.bytes=1000"))
		requireLimit(1000)
		adminDo(t, conn, adminEdit(brokerResource, "1", "message.max.bytes=2000"))
		requireLimit(2000)
		adminDo(t, conn, adminEdit(topicResource, "t", "max.message.bytes=3000"))
		requireLimit(3000)

		c.Restart(1)
		conn = dial(t, c.Addr())
		requireLimit(3000)
		adminDo(t, conn, adminEdit(topicResource, "t", "max.message.bytes"))
		requireLimit(2000)
		adminDo(t, conn, adminReplace(brokerResource, "1"))
		requireLimit(1000)
		require.Equal(t, "1000", adminConfig(t, conn, brokerResource, "", "message.max.bytes"))
	})
}

func TestDescribeConfigsHidesSecrets(t *testing.T) {
	t.Parallel()
	const key = "ursa.storage.s3.secret.key"
	c := tarntest.Start(t, tarntest.Set(key, "hunter2"), tarntest.Set("ursa.storage.s3.access.key", "hunter2"),
		tarntest.Set("ursa.storage.backend.type", "LOCAL"))
	request := adminDescribe(brokerResource, "1")
	request.IncludeSynonyms = true
	encoded := string(ask[kmsg.Response](t, dial(t, c.Addr()), request).AppendTo(nil))
	require.Contains(t, encoded, key)
	require.NotContains(t, encoded, "hunter2")
}

func TestAResourceIsDescribedInFullOnlyOnceInAReply(t *testing.T) {
	t.Parallel()
	request := adminDescribe(brokerResource, "1")
	request.Resources = slices.Repeat(request.Resources, 10_000)
	require.Len(t, ask[*kmsg.DescribeConfigsResponse](t, dial(t, tarntest.Start(t).Addr()), request).Resources, 1)
}

func TestConfigEditsThatRaceOnSeveralBrokersAllApply(t *testing.T) {
	t.Parallel()
	const key = "leader.replication.throttled.replicas"
	c := tarntest.Start(t, tarntest.Brokers(3))
	createTopic(t, c, classic, "t", 1)
	var items []string
	sent := map[*wire.Conn]kmsg.Request{}
	for i := range 12 {
		items = append(items, fmt.Sprintf("0:%d", i))
		sent[dial(t, c.BrokerAddr(i%3+1))] = adminEdit(topicResource, "t", key+"+="+items[i])
	}
	for conn, request := range sent {
		require.NoError(t, conn.Send(request))
	}
	for conn, request := range sent {
		requireCode(t, nil, reply[*kmsg.IncrementalAlterConfigsResponse](t, conn, request).Resources[0].ErrorCode)
	}
	for _, address := range c.Addrs() {
		require.ElementsMatch(t, items, strings.Split(adminConfig(t, dial(t, address), topicResource, "t", key), ","))
	}
}
