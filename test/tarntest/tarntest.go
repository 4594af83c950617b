// Package tarntest starts Tarn for a Go test:
//
//	addr := tarntest.Start(t).Addr()
//
// The cluster listens on loopback, has diskless topics on, keeps its data in a temporary folder and
// stops when the test ends. If the test fails, the nodes' logs are printed. Nodes have ids from 1,
// and node i is in rack z<i>.
package tarntest

import (
	"errors"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tarnlog/tarn/cmd/tarn/node"
)

// Cluster is a running cluster. Its methods fail the test on an error, so call them from the
// test's goroutine.
type Cluster struct {
	t       testing.TB
	config  config
	layout  node.Local
	members []*member
}

type member struct {
	id       int
	settings map[string]string
	binary   string // Empty if the node runs in this process.
	log      logBuffer
	running  runner // Nil while the node is down.
}

// runner is a node, in this process or in its own.
type runner interface {
	awaitReady() error
	stop(handOver bool) error
}

// Start starts a cluster, by default of one broker, and returns once it serves.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	c := &Cluster{t: t, config: config{brokers: 1, settings: map[int]map[string]string{}}}
	for _, option := range options {
		option(&c.config)
	}
	c.layout.Dir = t.TempDir()
	for i := range c.config.brokers + c.config.controllers {
		m := node.Member{HTTP: FreeAddr(t)}
		if i < c.config.brokers {
			m.Kafka = FreeAddr(t)
		}
		if i >= c.config.brokers || (c.config.controllers == 0 && i < maxCombinedVoters) {
			m.Controller = FreeAddr(t)
		}
		c.layout.Members = append(c.layout.Members, m)
	}
	var ids []int
	for i := range c.layout.Members {
		ids = append(ids, i+1)
		c.addMember(i + 1)
	}
	t.Cleanup(c.cleanUp)
	c.Restart(ids...)
	return c
}

func (c *Cluster) addMember(id int) {
	m := &member{id: id, settings: c.layout.Settings(id), binary: c.config.binary}
	maps.Copy(m.settings, c.config.settings[everyNode])
	maps.Copy(m.settings, c.config.settings[id])
	c.members = append(c.members, m)
}

// AddBroker starts one more broker, which does not vote, and returns its id.
func (c *Cluster) AddBroker() int {
	c.t.Helper()
	return c.add(node.Member{Kafka: FreeAddr(c.t), HTTP: FreeAddr(c.t)})
}

// AddCompactor starts a dedicated compactor, and returns its id.
func (c *Cluster) AddCompactor() int {
	c.t.Helper()
	return c.add(node.Member{HTTP: FreeAddr(c.t)})
}

func (c *Cluster) add(m node.Member) int {
	c.t.Helper()
	c.layout.Members = append(c.layout.Members, m)
	id := len(c.layout.Members)
	c.addMember(id)
	c.Restart(id)
	return id
}

// Addr returns the bootstrap servers, separated by commas. With one broker, that is its address.
func (c *Cluster) Addr() string { return strings.Join(c.Addrs(), ",") }

// Addrs returns every broker's address. They stay the same across restarts.
func (c *Cluster) Addrs() (addrs []string) {
	for _, m := range c.layout.Members {
		if m.Kafka != "" {
			addrs = append(addrs, m.Kafka)
		}
	}
	return addrs
}

// BrokerAddr returns one broker's address.
func (c *Cluster) BrokerAddr(id int) string { return c.layout.Members[id-1].Kafka }

// ControllerAddr returns the address of a controller's listener for other nodes.
func (c *Cluster) ControllerAddr(id int) string { return c.layout.Members[id-1].Controller }

// URL returns the root of a node's HTTP routes, without a trailing slash.
func (c *Cluster) URL(id int) string {
	if strings.EqualFold(c.members[id-1].settings["tarn.http.tls"], "true") {
		return "https://" + c.layout.Members[id-1].HTTP
	}
	return "http://" + c.layout.Members[id-1].HTTP
}

// DataDir returns a node's log.dirs, unless that was set to something else.
func (c *Cluster) DataDir(id int) string { return c.layout.DataDir(id) }

// StoreDir returns the folder that serves as the bucket, unless another store was set.
func (c *Cluster) StoreDir() string { return c.layout.StoreDir() }

// Log returns what a node has logged, in all its runs.
func (c *Cluster) Log(id int) string { return c.members[id-1].log.String() }

// Settings returns a copy of a node's settings.
func (c *Cluster) Settings(id int) map[string]string { return maps.Clone(c.members[id-1].settings) }

// Set changes one of a node's settings, from its next start.
func (c *Cluster) Set(id int, key, value string) { c.members[id-1].settings[key] = value }

// Unset removes one of a node's settings, from its next start.
func (c *Cluster) Unset(id int, key string) { delete(c.members[id-1].settings, key) }

// SetBinary runs a node as a process of the tarn binary at path, from its next start.
func (c *Cluster) SetBinary(id int, path string) { c.members[id-1].binary = path }

// Stop shuts a node down as SIGTERM does.
func (c *Cluster) Stop(id int) {
	c.t.Helper()
	c.check(c.members[id-1].stop(true))
}

// Wipe deletes the data of a node that is down.
func (c *Cluster) Wipe(id int) {
	c.t.Helper()
	if c.members[id-1].running != nil {
		c.t.Fatalf("tarntest: node %d is running", id)
	}
	c.check(os.RemoveAll(c.DataDir(id)))
}

// Restart starts the given nodes, after stopping those that are up, and waits until they serve.
// A node needs a quorum for that, so name enough of them at once.
func (c *Cluster) Restart(ids ...int) {
	c.t.Helper()
	c.Launch(ids...)
	c.AwaitReady(ids...)
}

// Launch is Restart without the wait.
func (c *Cluster) Launch(ids ...int) {
	c.t.Helper()
	for _, id := range ids {
		c.Stop(id)
	}
	for _, id := range ids {
		var err error
		if m := c.members[id-1]; m.binary == "" {
			m.running, err = startInProcess(m, c.config)
		} else {
			m.running, err = startProcess(m, m.binary, c.URL(id))
		}
		c.check(err)
	}
}

// AwaitReady waits until nodes that were launched serve.
func (c *Cluster) AwaitReady(ids ...int) {
	c.t.Helper()
	for _, id := range ids {
		c.check(c.members[id-1].running.awaitReady())
	}
}

func (m *member) stop(handOver bool) error {
	running := m.running
	if m.running = nil; running == nil {
		return nil
	}
	return running.stop(handOver)
}

func (c *Cluster) cleanUp() {
	errs := make([]error, len(c.members))
	var stopping sync.WaitGroup
	for i, m := range c.members {
		stopping.Go(func() { errs[i] = m.stop(false) })
	}
	stopping.Wait()
	if err := errors.Join(errs...); err != nil {
		c.t.Errorf("tarntest: %v", err)
	}
	for _, m := range c.members {
		if log := m.log.String(); strings.Contains(log, " panicked: ") || strings.Contains(log, "WARNING: DATA RACE") {
			c.t.Errorf("tarntest: node %d ran into a bug", m.id)
		}
	}
	if c.t.Failed() {
		for _, m := range c.members {
			c.t.Logf("log of node %d:\n%s", m.id, m.log.tail())
		}
	}
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("tarntest: %v", err)
	}
}
