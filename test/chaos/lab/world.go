package lab

import (
	"context"
	"net"
	"os"
	"syscall"
)

// world is where a lab's nodes run and its connections go: the machine, or a simulation. Faults,
// workloads and checks are the same in both.
type world interface {
	// address reserves an address for a node to listen at.
	address() string
	// front returns the address at which others reach a node's listener through the Network's rules.
	// caller tells who has dialled, in a world that cannot see that.
	front(n *Node, link Link, target string, caller identifier) string
	// failure says why address or front has returned nothing, if one has.
	failure() error
	// listen listens at a free address, for the lab's own servers.
	listen() (net.Listener, error)
	// dialer returns how a party that is no node opens connections.
	dialer(Party) dialFunc
	// launch starts a node from its properties file. The process closes the log.
	launch(n *Node, log *os.File) (process, error)
	close()
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// process is one run of a node.
type process interface {
	// signal sends SIGKILL, SIGTERM, SIGQUIT, SIGSTOP or SIGCONT. It does nothing to one that has ended.
	signal(syscall.Signal)
	// wait returns once it has ended and its addresses refuse connections: nil after an orderly stop.
	wait() error
}
