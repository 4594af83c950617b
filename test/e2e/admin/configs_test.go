package admin

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestConfigsAreDescribedAlteredAndListedAtEveryVersion(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1, "retention.ms=1000000")
		conn := rig.Dial(t, c.Addr())
		value := func(key string) string { return rig.AdminConfig(t, conn, rig.TopicResource, "t", key) }

		adminVersions(t, conn, kmsg.DescribeConfigs, 4, func(version int16) {
			request := withVersion(version, rig.AdminDescribe(rig.TopicResource, "t", "retention.ms", "cleanup.policy", "colour"))
			request.IncludeSynonyms, request.IncludeDocumentation = true, true
			configs := rig.Ask[*kmsg.DescribeConfigsResponse](t, conn, request).Resources[0].Configs
			require.Len(t, configs, 2)
			inherited, own := configs[0], configs[1]
			require.Equal(t, []string{"delete", "1000000"}, []string{*inherited.Value, *own.Value})
			require.Equal(t, version == 0, inherited.IsDefault && !own.IsDefault)
			require.Equal(t, version >= 1, own.Source == kmsg.ConfigSourceDynamicTopicConfig && len(own.ConfigSynonyms) == 1 && inherited.ConfigSynonyms[0].Name == "log.cleanup.policy")
			require.Equal(t, version >= 3, own.ConfigType == kmsg.ConfigTypeLong && own.Documentation != nil)
		})
		adminVersions(t, conn, kmsg.IncrementalAlterConfigs, 1, func(version int16) {
			rig.AdminDo(t, conn, withVersion(version, rig.AdminEdit(rig.TopicResource, "t", "cleanup.policy+=compact", "retention.bytes=5000")))
			require.Equal(t, []string{"delete,compact", "5000"}, []string{value("cleanup.policy"), value("retention.bytes")})
			rig.AdminDo(t, conn, withVersion(version, rig.AdminEdit(rig.TopicResource, "t", "cleanup.policy-=compact", "retention.bytes")))
			require.Equal(t, []string{"delete", "-1", "1000000"}, []string{value("cleanup.policy"), value("retention.bytes"), value("retention.ms")})
		})
		adminVersions(t, conn, kmsg.AlterConfigs, 2, func(version int16) {
			rig.AdminDo(t, conn, withVersion(version, rig.AdminReplace(rig.TopicResource, "t", fmt.Sprint("retention.bytes=", version))))
			require.Equal(t, []string{fmt.Sprint(version), "604800000"}, []string{value("retention.bytes"), value("retention.ms")})
		})
		adminVersions(t, conn, kmsg.ListConfigResources, 1, func(version int16) {
			var listed []string
			for _, r := range rig.Ask[*kmsg.ListConfigResourcesResponse](t, conn, &kmsg.ListConfigResourcesRequest{Version: version}).ConfigResources {
				listed = append(listed, fmt.Sprint(kmsg.ConfigResourceType(r.Type), " ", r.Name))
				rig.AdminDo(t, conn, rig.AdminDescribe(kmsg.ConfigResourceType(r.Type), r.Name))
			}
			require.Equal(t, [][]string{nil, {"TOPIC t", "BROKER 1", "BROKER_LOGGER 1"}}[version], listed)
		})
	})
}

func TestATopicsModeChangesOnlyWhenItsKeyIsSet(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1)
		conn := rig.Dial(t, c.Addr())
		same, other := fmt.Sprint(modeKey, "=", m == rig.Diskless), fmt.Sprint(modeKey, "=", m != rig.Diskless)
		rig.AdminDo(t, conn, rig.AdminEdit(rig.TopicResource, "t", same))
		rig.AdminDo(t, conn, rig.AdminReplace(rig.TopicResource, "t", same))
		rig.AdminDo(t, conn, rig.AdminReplace(rig.TopicResource, "t", "retention.ms=1000000"))
		rig.RequireCode(t, map[rig.Mode]*kerr.Error{rig.Diskless: kerr.InvalidConfig}[m], rig.AdminCode(t, conn, rig.AdminEdit(rig.TopicResource, "t", modeKey)))
		require.Equal(t, fmt.Sprint(m == rig.Diskless), rig.AdminConfig(t, conn, rig.TopicResource, "t", modeKey))
		rig.AdminDo(t, conn, rig.AdminReplace(rig.TopicResource, "t", other))
		rig.AwaitModes(t, c, 1)
		require.Equal(t, fmt.Sprint(m != rig.Diskless), rig.AdminConfig(t, conn, rig.TopicResource, "t", modeKey))
	})
}

func TestAlteredConfigsTakeEffectInOrderOfStrengthAndSurviveARestart(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1)
		conn := rig.Dial(t, c.Addr())
		requireLimit := func(bytes int) {
			t.Helper()
			require.Equal(t, fmt.Sprint(bytes), rig.AdminConfig(t, conn, rig.TopicResource, "t", "max.message.bytes"))
			rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, strings.Repeat("x", bytes-200))).ErrorCode)
			rig.RequireCode(t, kerr.MessageTooLarge, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, strings.Repeat("x", bytes))).ErrorCode)
		}
		rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, "", "message.max.bytes=1000"))
		requireLimit(1000)
		rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, "1", "message.max.bytes=2000"))
		requireLimit(2000)
		rig.AdminDo(t, conn, rig.AdminEdit(rig.TopicResource, "t", "max.message.bytes=3000"))
		requireLimit(3000)

		c.Restart(1)
		conn = rig.Dial(t, c.Addr())
		requireLimit(3000)
		rig.AdminDo(t, conn, rig.AdminEdit(rig.TopicResource, "t", "max.message.bytes"))
		requireLimit(2000)
		rig.AdminDo(t, conn, rig.AdminReplace(rig.BrokerResource, "1"))
		requireLimit(1000)
		require.Equal(t, "1000", rig.AdminConfig(t, conn, rig.BrokerResource, "", "message.max.bytes"))
	})
}

func TestDescribeConfigsHidesSecrets(t *testing.T) {
	t.Parallel()
	const key = "ursa.storage.s3.secret.key"
	c := tarntest.Start(t, tarntest.Set(key, "hunter2"), tarntest.Set("ursa.storage.s3.access.key", "hunter2"),
		tarntest.Set("ursa.storage.backend.type", "LOCAL"))
	request := rig.AdminDescribe(rig.BrokerResource, "1")
	request.IncludeSynonyms = true
	encoded := string(rig.Ask[kmsg.Response](t, rig.Dial(t, c.Addr()), request).AppendTo(nil))
	require.Contains(t, encoded, key)
	require.NotContains(t, encoded, "hunter2")
}

func TestAResourceIsDescribedInFullOnlyOnceInAReply(t *testing.T) {
	t.Parallel()
	request := rig.AdminDescribe(rig.BrokerResource, "1")
	request.Resources = slices.Repeat(request.Resources, 10_000)
	require.Len(t, rig.Ask[*kmsg.DescribeConfigsResponse](t, rig.Dial(t, tarntest.Start(t).Addr()), request).Resources, 1)
}

func TestConfigEditsThatRaceOnSeveralBrokersAllApply(t *testing.T) {
	t.Parallel()
	const key = "leader.replication.throttled.replicas"
	c := tarntest.Start(t, tarntest.Brokers(3))
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	var items []string
	sent := map[*wire.Conn]kmsg.Request{}
	for i := range 12 {
		items = append(items, fmt.Sprintf("0:%d", i))
		sent[rig.Dial(t, c.BrokerAddr(i%3+1))] = rig.AdminEdit(rig.TopicResource, "t", key+"+="+items[i])
	}
	for conn, request := range sent {
		require.NoError(t, conn.Send(request))
	}
	for conn, request := range sent {
		rig.RequireCode(t, nil, rig.Reply[*kmsg.IncrementalAlterConfigsResponse](t, conn, request).Resources[0].ErrorCode)
	}
	for _, address := range c.Addrs() {
		require.ElementsMatch(t, items, strings.Split(rig.AdminConfig(t, rig.Dial(t, address), rig.TopicResource, "t", key), ","))
	}
}
