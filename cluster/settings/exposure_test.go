package settings_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

// verdicts maps a name to some settings and to what their refusal says, or "" if they load.
type verdicts map[string]struct {
	flags   []string
	refusal string
}

func (all verdicts) check(t *testing.T, base ...string) {
	for name, c := range all {
		t.Run(name, func(t *testing.T) {
			_, _, err := settings.Load(settings.Sources{Flags: slices.Concat(base, c.flags)})
			if c.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.refusal)
			}
		})
	}
}

var secureBase = []string{
	"ssl.keystore.location=node.pem", "ssl.truststore.location=ca.pem", "sasl.enabled.mechanisms=SCRAM-SHA-512",
	"sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=node password=p;",
	"controller.listener.names=CONTROLLER", "controller.quorum.voters=1@node1:9093",
}

func TestASecuredClustersControllerListenerIsOpenOnlyIfThatIsWrittenOut(t *testing.T) {
	const (
		mapped = "listener.security.protocol.map=SASL_SSL:SASL_SSL,CONTROLLER:"
		open   = "listeners=PLAINTEXT://:9092,CONTROLLER://:9093"
		acls   = "authorizer.class.name=" + settings.StandardAuthorizer
	)
	verdicts{
		"by default":          {nil, "listener.security.protocol.map"},
		"with ACLs alone":     {[]string{open, acls}, "CONTROLLER:PLAINTEXT"},
		"on a controller":     {[]string{"process.roles=controller", "listeners=CONTROLLER://:9093", acls}, "CONTROLLER:PLAINTEXT"},
		"TLS asks nobody":     {[]string{mapped + "SSL"}, "listener.name.controller.ssl.client.auth=required"},
		"TLS is told not to":  {[]string{mapped + "SSL", "listener.name.controller.ssl.client.auth=none"}, ""},
		"mutual TLS":          {[]string{mapped + "SSL", "ssl.client.auth=required"}, ""},
		"SASL":                {[]string{mapped + "SASL_SSL"}, ""},
		"written out":         {[]string{mapped + "PLAINTEXT"}, ""},
		"on loopback":         {[]string{"listeners=SASL_SSL://:9092,CONTROLLER://localhost:9093"}, ""},
		"nothing is secured":  {[]string{open}, ""},
		"only dials the port": {[]string{"node.id=2", "process.roles=broker", "listeners=SASL_SSL://:9092"}, ""},
	}.check(t, append(secureBase, "listeners=SASL_SSL://:9092,CONTROLLER://:9093")...)
}

func TestAKeyForAMisspeltListenerStopsStartUp(t *testing.T) {
	const quota = ".client.quota.callback.static.produce=1000"
	verdicts{
		"certificates": {[]string{"listener.name.extrenal.ssl.client.auth=required"}, "EXTRENAL is not in"},
		"a mechanism":  {[]string{"listener.name.extrenal.plain.connections.max.reauth.ms=1"}, "EXTRENAL is not in"},
		"a quota":      {[]string{"listener.name.extrenal" + quota}, "EXTRENAL is not in"},
		"the protocol for the name": {
			[]string{"listener.name.ssl.ssl.client.auth=required"}, "listener.name.external.ssl.client.auth",
		},
		"spelt right": {[]string{"listener.name.external.ssl.client.auth=required", "listener.name.external" + quota}, ""},
		"another node's listener": {
			[]string{"listener.name.ssl.ssl.keystore.location=other.pem", "listener.name.ssl" + quota}, "",
		},
		"another node's, with this one's written out": {
			[]string{"listener.name.ssl.ssl.client.auth=required", "listener.name.external.ssl.client.auth=none"}, "",
		},
		"a controller with a broker's file": {
			[]string{"process.roles=controller", "listeners=CONTROLLER://:9093", "listener.name.external.ssl.client.auth=required"}, "",
		},
	}.check(t, append(secureBase, "listeners=EXTERNAL://:9092,CONTROLLER://:9093",
		"listener.security.protocol.map=EXTERNAL:SSL,SSL:SSL,CONTROLLER:PLAINTEXT")...)
}

func TestAControllerThatOthersCanReachMustNameItsQuorum(t *testing.T) {
	verdicts{
		"no quorum":   {nil, "controller.quorum.voters=1@node1:9093"},
		"alone":       {[]string{"controller.quorum.voters=1@node1:9093"}, ""},
		"bootstrap":   {[]string{"controller.quorum.bootstrap.servers=localhost:9093"}, ""},
		"on loopback": {[]string{"listeners=PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093"}, ""},
	}.check(t, "listeners=PLAINTEXT://:9092,CONTROLLER://:9093", "controller.listener.names=CONTROLLER",
		"advertised.listeners=CONTROLLER://node1:9093")
}

func TestCordoningIsRefusedRatherThanIgnored(t *testing.T) {
	verdicts{
		"a directory": {[]string{"cordoned.log.dirs=/data/1"}, "would go on placing"},
		"none":        {[]string{"cordoned.log.dirs="}, ""},
	}.check(t)

	set := func(key, value string) []settings.Change {
		return []settings.Change{{Key: key, Op: settings.Set, Value: &value}}
	}
	_, err := load(t).EditBroker(nil, set("cordoned.log.dirs", "*"), true)
	require.ErrorContains(t, err, "would go on placing")
	stored := map[string]string{"cordoned.log.dirs": "*"}
	for _, changes := range [][]settings.Change{set("cordoned.log.dirs", ""), set("log.retention.ms", "1")} {
		_, err = load(t).EditBroker(stored, changes, true)
		require.NoError(t, err, "a value that is stored already is in nobody's way")
	}
}
