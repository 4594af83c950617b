package lab

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/tarnlog/tarn/test/chaos/skew"
)

// machine is the world of real processes, real time and TCP on loopback. A proxy, called a gate,
// stands before each listener to apply the Network's rules.
type machine struct {
	network *Network
	ports   ports
	gates   map[*Node][]*gate // Complete before the first node starts.
}

func newMachine(network *Network) *machine {
	return &machine{network: network, gates: map[*Node][]*gate{}}
}

func (m *machine) address() string { return m.ports.take() }

func (m *machine) front(n *Node, link Link, target string, caller identifier) string {
	g := &gate{network: m.network, link: link, node: n.Party(), address: m.address(), target: target, caller: caller}
	m.gates[n] = append(m.gates[n], g)
	return g.address
}

func (m *machine) failure() error { return m.ports.err }

func (m *machine) listen() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

func (m *machine) dialer(Party) dialFunc { return new(net.Dialer).DialContext }

func (m *machine) close() { m.ports.release() }

func (m *machine) launch(n *Node, log *os.File) (_ process, err error) {
	defer log.Close()
	p := &child{cmd: exec.Command(n.binary(), n.command, "--config", n.propertiesPath()), gates: m.gates[n]}
	p.cmd.Env = environment()
	if n.clock != nil {
		p.cmd.Env = append(p.cmd.Env, skew.Variable+"="+n.clockPath())
	}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = log, log, DieWithParent()
	for _, g := range p.gates {
		err = errors.Join(err, g.open())
	}
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		p.shutGates()
		return nil, err
	}
	n.pid.Store(int64(p.cmd.Process.Pid))
	return p, nil
}

// environment returns the harness's own, without the variables that Tarn would take for settings.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "KAFKA_") })
}

// child is a tarn process.
type child struct {
	cmd   *exec.Cmd
	gates []*gate
}

func (c *child) signal(signal syscall.Signal) {
	_ = c.cmd.Process.Signal(signal) // If it has ended, that has been recorded.
}

func (c *child) wait() error {
	defer c.shutGates()
	err := c.cmd.Wait()
	if status, _ := c.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() == syscall.SIGTERM {
		return nil // A process that has only just started has not yet asked for the signal.
	}
	return err
}

// shutGates makes the node's addresses refuse connections, as they would without a proxy.
func (c *child) shutGates() {
	for _, g := range c.gates {
		g.shut()
	}
}
