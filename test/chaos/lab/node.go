package lab

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tarnlog/tarn/test/chaos/skew"
)

// stopTimeout is twice what a node allows itself for handing over and draining.
const stopTimeout = 30 * time.Second

// Node is one member of the cluster. One goroutine at a time may start, stop or pause it.
type Node struct {
	ID, Zone int
	// Addr is where clients reach it, through the network.
	Addr string

	lab                      *Lab
	command                  string
	settings                 map[string]string
	volume, data             string
	kills                    int // In a simulation, where each moves its data.
	mounted                  bool
	direct, controller, http string
	build                    build
	clock                    *skew.Clock  // Nil unless the lab has Config.Clocks.
	run                      *run         // Nil while it is meant to be down.
	pid                      atomic.Int64 // Of its latest process on the machine. Any goroutine may read it.
}

// run is a process, and what the lab knows of its end.
type run struct {
	process
	doomed atomic.Bool   // The harness is ending it.
	exited chan struct{} // Closed once err is set.
	err    error
}

func (l *Lab) newNode(id int, command string) *Node {
	volume := filepath.Join(l.config.Dir, fmt.Sprint("node-", id))
	return &Node{
		ID: id, command: command, lab: l, volume: volume, data: filepath.Join(volume, "data"), http: l.world.address(),
	}
}

func (n *Node) String() string { return fmt.Sprint("node-", n.ID) }

// Party is the node as the network knows it.
func (n *Node) Party() Party { return Party(n.ID) }

// DataDir returns the first of the node's log.dirs, which also holds its raft state and any second one.
// In a simulation it changes with each kill.
func (n *Node) DataDir() string { return n.data }

func (n *Node) logPath() string { return n.volume + ".log" }

func (n *Node) propertiesPath() string { return n.volume + ".properties" }

// Start launches a node that is down. It does not wait until the node serves.
func (n *Node) Start() error {
	n.settings["log.dirs"] = strings.Join(n.LogDirs(), ",")
	n.lab.roster.configure(n)
	var properties strings.Builder
	for _, key := range slices.Sorted(maps.Keys(n.settings)) {
		fmt.Fprintf(&properties, "%s=%s\n", key, n.settings[key])
	}
	if err := os.WriteFile(n.propertiesPath(), []byte(properties.String()), 0o644); err != nil {
		return err
	}
	log, err := os.OpenFile(n.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	fmt.Fprintf(log, "--- started %.1f s into the run\n", n.lab.History.Now().Seconds())

	launched, err := n.lab.world.launch(n, log)
	if err != nil {
		return fmt.Errorf("start %s: %w", n, err)
	}
	r := &run{process: launched, exited: make(chan struct{})}
	n.run = r
	go func() {
		defer close(r.exited)
		r.err = r.wait()
		if !r.doomed.Load() {
			log := filepath.Base(n.logPath())
			n.lab.History.Trouble(n.String(), "crash", "it ended by itself (%v); see %s", r.err, log)
		}
	}()
	return nil
}

// Kill ends nodes with SIGKILL, all at once.
func Kill(nodes ...*Node) {
	for _, n := range nodes {
		if n.run != nil {
			n.run.doomed.Store(true)
			n.run.signal(syscall.SIGKILL)
		}
	}
	for _, n := range nodes {
		if n.run != nil {
			<-n.run.exited
			n.run = nil
		}
	}
}

// Stop ends a node with SIGTERM. It is an anomaly if the node then hangs or fails.
func (n *Node) Stop() {
	p := n.run
	p.doomed.Store(true)
	n.run.signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		if p.err != nil {
			n.lab.History.Trouble(n.String(), "bad-stop", "after SIGTERM it ended with %v", p.err)
		}
	case <-time.After(stopTimeout):
		n.lab.History.Trouble(n.String(), "bad-stop", "it was still running %v after SIGTERM; its log has the goroutines", stopTimeout)
		n.run.signal(syscall.SIGQUIT)
		<-p.exited
	}
	n.run = nil
}

// ReviveCrashed starts the nodes that ended by themselves. That is an anomaly already, but their
// data can still be checked.
func (l *Lab) ReviveCrashed() (err error) {
	defer l.claimSource()()
	for _, n := range l.processes() {
		select {
		case <-n.run.exited:
			err = errors.Join(err, n.Start())
		default:
		}
	}
	return err
}

// Pause freezes a node. Its connections stay open.
func (n *Node) Pause() { n.run.signal(syscall.SIGSTOP) }

// Resume lets a paused node go on.
func (n *Node) Resume() { n.run.signal(syscall.SIGCONT) }

func (n *Node) searchLog() error {
	log, err := os.Open(n.logPath())
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer log.Close()
	bug := regexp.MustCompile(` panicked: |^panic: |^fatal error: |^WARNING: DATA RACE`)
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, 16<<20)
	for number := 1; lines.Scan(); number++ {
		if bug.Match(lines.Bytes()) {
			n.lab.History.Trouble(n.String(), "panic", "%s:%d: %.300s", filepath.Base(n.logPath()), number, lines.Text())
		}
		if line := lines.Text(); strings.Contains(line, "denied by the ACLs") && !strings.Contains(line, "User:"+strangerUser) {
			n.lab.History.Trouble(n.String(), "denied", "%s:%d: %.300s", filepath.Base(n.logPath()), number, line)
		}
	}
	return lines.Err()
}
