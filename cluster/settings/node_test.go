package settings_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

func TestNoSettingsMakeASingleNode(t *testing.T) {
	host, err := os.Hostname()
	require.NoError(t, err)
	require.Equal(t, settings.Node{
		ID: 1, Broker: true, Controller: true,
		Listeners:           []settings.Listener{{Name: "PLAINTEXT", Address: ":9092", AdvertisedHost: host, AdvertisedPort: 9092}},
		InterBrokerListener: "PLAINTEXT",
		Voters:              map[int32]string{1: ""},
		LogDirs:             []string{"/tmp/kafka-logs"},
		MetadataDir:         "/tmp/kafka-logs",
		DirIsDefault:        true,
	}, load(t).Node())
	require.Equal(t, host, load(t, "listeners=PLAINTEXT://[::]:0", "advertised.listeners=PLAINTEXT://0.0.0.0:1").Node().Listeners[0].AdvertisedHost)
}

func TestTheShapesOfKafkasSampleFilesLoad(t *testing.T) {
	node := func(own string) settings.Node {
		return load(t, strings.Fields(own+`
			controller.quorum.bootstrap.servers=localhost:9093
			controller.listener.names=CONTROLLER
			listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
			num.network.threads=3 transaction.state.log.load.buffer.size=1 log.retention.hours=168`)...).Node()
	}

	combined := node(`process.roles=broker,controller node.id=1 listeners=PLAINTEXT://:9092,CONTROLLER://:9093
		inter.broker.listener.name=PLAINTEXT advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093`)
	require.Equal(t, map[int32]string{1: "localhost:9093"}, combined.Voters)
	require.Equal(t, settings.Listener{Name: "CONTROLLER", Address: ":9093", AdvertisedHost: "localhost", AdvertisedPort: 9093, Controller: true}, combined.Listeners[1])

	controller := node(`process.roles=controller node.id=1 listeners=CONTROLLER://:9093`)
	require.Equal(t, map[int32]string{1: "localhost:9093"}, controller.Voters)
	require.False(t, controller.Broker)

	broker := node(`process.roles=broker node.id=2 listeners=PLAINTEXT://localhost:9092`)
	require.Empty(t, broker.Voters)
	require.Equal(t, []string{"localhost:9093"}, broker.Bootstrap)

	for _, listener := range []string{":9193", "127.0.0.2:9093"} {
		require.Empty(t, node(`process.roles=controller node.id=3 listeners=CONTROLLER://`+listener).Voters,
			"a controller that is pointed at another must join it, not found a cluster of its own")
	}
}

func TestAClusterMemberKnowsItsPeersAndAddresses(t *testing.T) {
	n := load(t, "node.id=2", "controller.quorum.voters=1@a:9093, 2@[::1]:9093,",
		"listeners=outside://0.0.0.0:0,inside://[::1]:0,ctl://:9093", "advertised.listeners=OUTSIDE://example.test:19092",
		"listener.security.protocol.map=outside:plaintext,INSIDE:PLAINTEXT,CTL:PLAINTEXT",
		"controller.listener.names=ctl", "inter.broker.listener.name=inside", "log.dirs=/a, /b", "metadata.log.dir=/m").Node()
	require.Equal(t, map[int32]string{1: "a:9093", 2: "[::1]:9093"}, n.Voters)
	require.Equal(t, []settings.Listener{
		{Name: "OUTSIDE", Address: "0.0.0.0:0", AdvertisedHost: "example.test", AdvertisedPort: 19092},
		{Name: "INSIDE", Address: "[::1]:0", AdvertisedHost: "::1"},
	}, n.Listeners[:2])
	require.Equal(t, "INSIDE", n.InterBrokerListener)
	require.Equal(t, []string{"/a", "/b"}, n.LogDirs)
	require.Equal(t, "/m", n.MetadataDir)

	compactor := load(t, "process.roles=compactor", "node.id=9", "ursa.storage.enable=true", "ursa.storage.path=/bucket",
		"log.dirs=/data", "controller.quorum.voters=1@a:9093").Node()
	require.True(t, compactor.Compactor)
	require.Empty(t, compactor.Listeners)
}

func TestANodeThatCannotWorkIsRefused(t *testing.T) {
	for flags, want := range map[string]string{
		"process.roles=":       "process.roles must name",
		"process.roles=broker": "controller.quorum.voters or controller.quorum.bootstrap.servers must be set",
		"process.roles=broker controller.quorum.voters=1@a:1": "node.id 1 is one of controller.quorum.voters",
		"process.roles=controller":                            "process.roles lacks broker",
		"controller.quorum.voters=2@a:1":                      "must include node.id 1",
		"controller.quorum.voters=1@a:1,2@b:1":                "controller.listener.names must name one of listeners",
		"controller.quorum.voters=1@a:1,1@b:1":                "lists node 1 twice",
		"controller.quorum.voters=a:1":                        "id@host:port",
		"controller.quorum.bootstrap.servers=1@a:1":           "host:port",
		"listeners=localhost:9092":                            "NAME://host:port",
		"listeners=PLAINTEXT://:70000":                        "port from 0 to 65535",
		"listeners=PLAINTEXT://:1,plaintext://:2":             "two listeners named PLAINTEXT",
		"listeners=INSIDE://:1":                               "as in INSIDE:PLAINTEXT",
		"listeners=C://:1 controller.listener.names=C":        "listeners must have one that is not",
		"listeners=PLAINTEXT://:1,C://a:1":                    "port 1 to both PLAINTEXT and C",
		"advertised.listeners=OTHER://a:1":                    "OTHER, which is not one of listeners",
		"inter.broker.listener.name=OTHER":                    "must be one of PLAINTEXT",
		"listener.security.protocol.map=PLAINTEXT":            "NAME:PROTOCOL",
		"log.dirs=/a,/a/":                                     "twice",
		"log.dirs=":                                           "at least one directory",
	} {
		_, _, err := settings.Load(settings.Sources{Flags: strings.Fields(flags)})
		require.ErrorContains(t, err, want, flags)
	}
}
