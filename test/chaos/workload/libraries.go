package workload

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
	"github.com/tarnlog/tarn/test/internal/peers"
)

const recallInterval = 300 * time.Millisecond

// library is a client library other than franz-go.
type library struct {
	name, summary string
	// source is its driver's file in the folder drivers.
	source string
	run    func(ctx context.Context, source string, args ...string) *exec.Cmd
	// login returns its settings for a secure lab.
	login func(lab.ClientLogin) map[string]string
}

func libraryWorkloads() (workloads []Workload) {
	for _, l := range []library{
		{name: "librdkafka", summary: "librdkafka's", source: "librdkafka.py", run: runPython, login: librdkafkaLogin},
		{name: "java", summary: "Java's", source: "JavaClients.java", run: peers.SmallJava, login: javaLogin},
	} {
		workloads = append(workloads, Workload{
			Name: l.name, Start: l.start, OwnProcess: true,
			Summary: l.summary + " idempotent producer, group member, back-to-back transactions and their reader",
		})
	}
	return workloads
}

func runPython(ctx context.Context, source string, args ...string) *exec.Cmd {
	return peers.Python(ctx, append([]string{source}, args...)...)
}

func librdkafkaLogin(login lab.ClientLogin) map[string]string {
	return map[string]string{
		"security.protocol": "SASL_SSL", "ssl.ca.location": login.AuthorityFile,
		"sasl.mechanism": string(login.Mechanism), "sasl.username": login.User, "sasl.password": login.Password,
	}
}

func javaLogin(login lab.ClientLogin) map[string]string {
	return map[string]string{
		"security.protocol": "SASL_SSL", "ssl.truststore.type": "PEM", "ssl.truststore.location": login.AuthorityFile,
		"sasl.mechanism": string(login.Mechanism), "sasl.jaas.config": login.JAAS,
	}
}

// start runs the library's driver in one zone. A franz-go member shares its group, so that each library
// meets the other's rebalances and offsets.
func (l library) start(e *Env) error {
	root, err := peers.Root()
	if err != nil {
		return err
	}
	plain, transactional, err := l.createTopics(e)
	if err != nil {
		return err
	}
	zone := 1 + e.seeds.IntN(lab.Zones)
	plan := driverPlan{
		Name: l.name, Properties: l.properties(e, zone), Plain: placesOf(plain), Transactional: placesOf(transactional),
		TransactionTimeout: millis(transactionTimeout), Unexcused: millis(transactionTimeout - time.Second),
	}
	source := filepath.Join(root, "test", "chaos", "workload", "drivers", l.source)
	command := func(ctx context.Context, plan string) *exec.Cmd { return l.run(ctx, source, plan) }
	if err := e.startDriver(plan, zone, command); err != nil {
		return err
	}
	e.expect(history.Send, l.name+".idempotent", "", plain)
	e.expect(history.Read, "", l.name, plain)
	e.expect(history.Decide, l.name+".transactor", "", transactional[:1])
	e.expect(history.Observe, l.name+".tailer", "", transactional)
	e.startGroupSeat(l.name+".franz-go", l.name, plain)
	e.startRecaller(l.name+".transactor", transactional[0])
	return nil
}

// createTopics makes a topic of each mode for plain writes, and another for transactions.
func (l library) createTopics(e *Env) (plain, transactional []history.Partition, err error) {
	if err := e.createCoordinators(); err != nil {
		return nil, nil, err
	}
	var topics []Topic
	for _, mode := range []string{"classic", "diskless"} {
		log := Topic{Name: mode + "." + l.name, Partitions: 2, Diskless: mode == "diskless"}
		staged := log
		staged.Name += ".transactions"
		if err := e.CreateTopic(&log); err != nil {
			return nil, nil, err
		}
		if err := e.createTopics(&staged); err != nil {
			return nil, nil, err
		}
		e.AtEnd(func(ctx context.Context) { e.auditCommitted(ctx, staged) })
		topics = append(topics, log, staged)
		plain, transactional = slices.Concat(plain, log.all()), slices.Concat(transactional, staged.all())
	}
	e.startMover(l.name+".mover", topics)
	return plain, transactional, nil
}

// properties has the settings that both libraries spell alike. The client id tells the network the zone.
func (l library) properties(e *Env, zone int) map[string]string {
	properties := map[string]string{
		"bootstrap.servers": strings.Join(e.Addrs(), ","), "client.id": clientID(l.name, zone),
		"retry.backoff.ms": fmt.Sprint(millis(retryPause)), "reconnect.backoff.max.ms": "1000",
		"enable.metrics.push": "false",
	}
	if login, secure := e.ClientLogin(); secure {
		maps.Copy(properties, l.login(login))
	}
	return properties
}

// startRecaller keeps asking for the stable offset that a driver's transactions commit, and does so in the end.
func (e *Env) startRecaller(group string, p history.Partition) {
	k := &keeper{caller: e.newCaller(group, 0), env: e, group: group, partition: p, stable: true}
	e.Write(func(ctx context.Context, _ *rand.Rand) {
		for e.Rest(ctx, recallInterval) {
			_ = k.readBack() // It fails while a transaction is open.
		}
	})
	e.AtEnd(func(ctx context.Context) {
		defer k.close()
		if err := lab.Await(ctx, k.readBack); err != nil {
			e.History.Trouble(group, "unsettled", "its stable offset cannot be read: %v", err)
		}
	})
}
