//go:build differential

package differential

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

const patience = 2 * time.Minute

const allModes = classic + "," + diskless + "," + tiered

var (
	runningKafka = flag.String("kafka", "", "the address of a Kafka that has one deployment's settings, to use instead of starting one")
	modes        = flag.String("modes", allModes, "the modes of topic in which Tarn is compared")
)

// deployment is how all the brokers are set up and reached.
type deployment struct {
	name                    string
	settings, kafkaSettings map[string]string
	user                    string     // Whom the scenarios log in as, if anyone.
	scenarios               []scenario // Besides the common ones.
	modes                   []string   // A Tarn is started for each.
	kafkaTiers              bool       // Whether Kafka has tiered storage. Then the common scenarios are left out.
}

func plaintext() deployment {
	return deployment{
		name: "plaintext", modes: strings.Split(*modes, ","), scenarios: []scenario{{"open", noAuthorizerScenario}, {"login", noSASLScenario}},
		settings: map[string]string{
			"offsets.topic.num.partitions": "2", "offsets.topic.replication.factor": "1",
			"transaction.state.log.num.partitions": "2", "transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1",
			"group.initial.rebalance.delay.ms": "0", "group.consumer.assignment.interval.ms": "0",
			"share.coordinator.state.topic.num.partitions": "1", "share.coordinator.state.topic.replication.factor": "1",
			"share.coordinator.state.topic.min.isr": "1", "group.share.assignment.interval.ms": "0",
			"producer.id.expiration.check.interval.ms": "500",
			"group.consumer.session.timeout.ms":        "900000", "group.consumer.max.session.timeout.ms": "900000",
			"group.streams.initial.rebalance.delay.ms": "0", "group.streams.assignment.interval.ms": "0",
			"group.streams.session.timeout.ms": "900000", "group.streams.max.session.timeout.ms": "900000",
			"log.index.size.max.bytes": "65536", "broker.session.timeout.ms": "120000",
			// What retention and cleaning have removed at a given moment cannot be compared.
			"log.retention.check.interval.ms": "86400000", "log.cleaner.enable": "false",
			"offsets.retention.check.interval.ms": "315360000000", // Tarn checks when the clock shows a multiple of this.
		},
		kafkaSettings: map[string]string{
			"transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
			"log.initial.task.delay.ms":                                   "86400000", "group.coordinator.append.linger.ms": "0",
			"group.consumer.assignor.offload.enable": "false", // Or the heartbeat that brings an assignment is a matter of timing.
		},
	}
}

// withACLs has SASL PLAIN, where each user's password is the name. The controller's listener is anonymous.
func withACLs() deployment {
	d := plaintext()
	d.name, d.user = "acls", allowedUser
	d.scenarios = []scenario{{"login", loginScenario}, {"acls", aclsScenario}, {"denied", deniedScenario}, {"partial", partialScenario}}
	d.scenarios = append(d.scenarios, scenario{"share-acls", sharesDeniedScenario}, scenario{"creators", creatorsScenario})
	login := fmt.Sprintf(`org.apache.kafka.common.security.plain.PlainLoginModule required username="%s" password="%[1]s"`, superUser)
	for _, user := range []string{superUser, allowedUser, deniedUser, partialUser, sharingUser, creatorUser} {
		login += fmt.Sprintf(` user_%s="%[1]s"`, user)
	}
	maps.Copy(d.settings, map[string]string{
		"authorizer.class.name": settings.StandardAuthorizer, "super.users": "User:ANONYMOUS;User:" + superUser,
		"listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT", "inter.broker.listener.name": "PLAINTEXT",
		"sasl.enabled.mechanisms": "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"listener.name.plaintext.plain.sasl.jaas.config": login + ";",
	})
	return d
}

// withTieredKafka gives Kafka tiered storage too. Topics ask for it one by one, as Kafka has no default for it.
func withTieredKafka() deployment {
	d := plaintext()
	d.name, d.modes, d.kafkaTiers = "tiers", []string{classic}, true
	d.scenarios = []scenario{{"refusals", tierConfigsScenario}, {"bounds", tierBoundsScenario}}
	maps.Copy(d.settings, map[string]string{"remote.log.storage.system.enable": "true", "log.retention.check.interval.ms": "200"})
	maps.Copy(d.kafkaSettings, map[string]string{
		"remote.log.storage.manager.class.name": peers.LocalTieredStorage, "remote.log.metadata.manager.listener.name": "PLAINTEXT",
		"remote.log.manager.task.interval.ms": "200", "log.initial.task.delay.ms": "0",
		"rlmm.config.remote.log.metadata.topic.num.partitions": "1", "rlmm.config.remote.log.metadata.topic.replication.factor": "1",
		"rlmm.config.remote.log.metadata.topic.min.isr": "1",
	})
	return d
}

// broker is one of those that are compared. Kafka comes first.
type broker struct {
	name, address string
	user          string
}

func (b broker) dial() (*wire.Conn, error) {
	conn, err := wire.Dial(b.address, "differential")
	if err != nil {
		return nil, err
	}
	conn.Timeout = patience
	if b.user == "" {
		return conn, nil
	}
	if err := conn.LogIn(b.user, b.user); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (d deployment) start(t *testing.T) []broker {
	brokers := []broker{{"Kafka", *runningKafka, d.user}}
	if *runningKafka == "" {
		brokers[0].address = d.startKafka(t)
	}
	for _, mode := range d.modes {
		require.Contains(t, strings.Split(allModes, ","), mode, "-modes")
		options := []tarntest.Option{
			tarntest.Set("ursa.storage.topic.default.enable", fmt.Sprint(mode == diskless)),
			tarntest.Set("ursa.storage.write.buffer.flush.interval.ms", "1"),
			tarntest.Set("tarn.compaction.interval.ms", "500"), // So that reads meet both kinds of object.
			tarntest.Set("tarn.compaction.purge.deadline.ms", "1000"),
		}
		if mode == tiered {
			options = append(options, tarntest.Set("tarn.tiered.topic.default.enable", "true"),
				tarntest.Set("log.local.retention.ms", "1"), tarntest.Set("tarn.compaction.interval.ms", "100"))
		}
		for key, value := range d.settings {
			options = append(options, tarntest.Set(key, value))
		}
		brokers = append(brokers, broker{mode, tarntest.Start(t, options...).Addr(), d.user})
	}
	return brokers
}

func (d deployment) startKafka(t *testing.T) string {
	addresses, err := peers.FreeAddresses(2)
	require.NoError(t, err)
	dir := t.TempDir()
	given := map[string]string{
		"process.roles": "broker,controller", "node.id": "1", "broker.rack": "z1", "log.dirs": filepath.Join(dir, "data"),
		"listeners":                 "PLAINTEXT://" + addresses[0] + ",CONTROLLER://" + addresses[1],
		"controller.listener.names": "CONTROLLER", "controller.quorum.bootstrap.servers": addresses[1],
	}
	maps.Copy(given, d.settings)
	maps.Copy(given, d.kafkaSettings)
	if d.kafkaTiers {
		given["rsm.config.dir"] = t.TempDir()
	}
	var text strings.Builder
	for key, value := range given {
		fmt.Fprintf(&text, "%s=%s\n", key, value)
	}
	file := filepath.Join(dir, "server.properties")
	require.NoError(t, os.WriteFile(file, []byte(text.String()), 0o600))
	require.NoError(t, peers.FormatKafka(t.Context(), file, "--standalone"))

	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	kafka := peers.Java(t.Context(), "kafka.Kafka", file)
	if d.kafkaTiers {
		kafka = peers.WithTieredStorage(kafka)
	}
	kafka.Stdout, kafka.Stderr = log, log
	require.NoError(t, kafka.Start())
	t.Cleanup(func() {
		_ = kafka.Wait() // The test's context has killed it.
		log.Close()
	})
	for deadline := time.Now().Add(2 * patience); ; time.Sleep(100 * time.Millisecond) {
		conn, err := wire.Dial(addresses[0], "")
		if err == nil {
			conn.Close()
			return addresses[0]
		}
		if time.Now().After(deadline) {
			output, _ := os.ReadFile(log.Name())
			t.Fatalf("Kafka did not start: %v\n%s", err, output)
		}
	}
}
