package lab

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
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
	volume                   string
	mounted                  bool
	direct, controller, http string
	gates                    []*gate
	process                  *process     // Nil while it is meant to be down.
	pid                      atomic.Int64 // Of its latest process. Any goroutine may read it.
}

type process struct {
	cmd    *exec.Cmd
	doomed atomic.Bool   // The harness is ending it.
	exited chan struct{} // Closed once err is set and the gates are shut.
	err    error
}

func (n *Node) String() string { return fmt.Sprint("node-", n.ID) }

// Party is the node as the network knows it.
func (n *Node) Party() Party { return Party(n.ID) }

// DataDir returns the node's log.dirs, which also holds its raft state.
func (n *Node) DataDir() string { return filepath.Join(n.volume, "data") }

func (n *Node) logPath() string { return n.volume + ".log" }

func (n *Node) propertiesPath() string { return n.volume + ".properties" }

// environment returns the harness's own, without the variables that Tarn would take for settings.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "KAFKA_") })
}

func (n *Node) addGate(link Link, target string, caller identifier) (address string) {
	g := &gate{network: n.lab.Network, link: link, node: n.Party(), address: n.lab.ports.take(), target: target, caller: caller}
	n.gates = append(n.gates, g)
	return g.address
}

// Start launches a node that is down. It does not wait until the node serves.
func (n *Node) Start() error {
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
	defer log.Close()
	fmt.Fprintf(log, "--- started %.1f s into the run\n", n.lab.History.Now().Seconds())

	p := &process{cmd: exec.Command(n.lab.config.Binary, n.command, "--config", n.propertiesPath()), exited: make(chan struct{})}
	p.cmd.Env = environment()
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = log, log, DieWithParent()
	for _, g := range n.gates {
		err = errors.Join(err, g.open())
	}
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		n.shutGates()
		return fmt.Errorf("start %s: %w", n, err)
	}
	n.process = p
	n.pid.Store(int64(p.cmd.Process.Pid))
	go func() {
		defer close(p.exited)
		if p.err = p.cmd.Wait(); !p.doomed.Load() {
			n.lab.History.Trouble(n.String(), "crash", "it ended by itself (%v); see %s", p.cmd.ProcessState, filepath.Base(n.logPath()))
		}
		n.shutGates()
	}()
	return nil
}

// shutGates makes the node's addresses refuse connections, as they would without a proxy.
func (n *Node) shutGates() {
	for _, g := range n.gates {
		g.shut()
	}
}

// Kill ends nodes with SIGKILL, all at once.
func Kill(nodes ...*Node) {
	for _, n := range nodes {
		if n.process != nil {
			n.process.doomed.Store(true)
			n.signal(syscall.SIGKILL)
		}
	}
	for _, n := range nodes {
		if n.process != nil {
			<-n.process.exited
			n.process = nil
		}
	}
}

// Stop ends a node with SIGTERM. It is an anomaly if the node then hangs or fails.
func (n *Node) Stop() {
	p := n.process
	p.doomed.Store(true)
	n.signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		// A process that has only just started has not yet asked for the signal.
		if status, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus); p.err != nil && status.Signal() != syscall.SIGTERM {
			n.lab.History.Trouble(n.String(), "bad-stop", "after SIGTERM it ended with %v", p.err)
		}
	case <-time.After(stopTimeout):
		n.lab.History.Trouble(n.String(), "bad-stop", "it was still running %v after SIGTERM; its log has the goroutines", stopTimeout)
		n.signal(syscall.SIGQUIT)
		<-p.exited
	}
	n.process = nil
}

// ReviveCrashed starts the nodes that ended by themselves. That is an anomaly already, but their
// data can still be checked.
func (l *Lab) ReviveCrashed() (err error) {
	for _, n := range l.processes() {
		select {
		case <-n.process.exited:
			err = errors.Join(err, n.Start())
		default:
		}
	}
	return err
}

// Pause freezes a node. Its connections stay open.
func (n *Node) Pause() { n.signal(syscall.SIGSTOP) }

// Resume lets a paused node go on.
func (n *Node) Resume() { n.signal(syscall.SIGCONT) }

func (n *Node) signal(signal syscall.Signal) {
	_ = n.process.cmd.Process.Signal(signal) // If it has ended, that has been recorded.
}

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
