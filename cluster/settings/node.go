package settings

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Node is who a node is, where it listens and how it finds the quorum.
type Node struct {
	ID                            int32
	Broker, Controller, Compactor bool
	Rack                          string

	Listeners           []Listener // None on a node that is only a compactor.
	InterBrokerListener string     // The name of one of Listeners, on a broker.

	// Voters maps the founding controllers to their addresses. A sole voter is always listed, with an
	// empty address if it has no controller listener. Without Voters, the node joins through Bootstrap.
	Voters    map[int32]string
	Bootstrap []string

	LogDirs     []string
	MetadataDir string
	// DirIsDefault says that no setting chose MetadataDir, which then lies in the temporary folder.
	DirIsDefault bool
	// Deployed says that the node has a settings file or a place in a cluster, and so is no quick trial.
	Deployed bool
}

func nodeOf(v *Values) (Node, error) {
	roles := ProcessRoles.Of(v)
	if len(roles) == 0 {
		return Node{}, errors.New("process.roles must name at least one of broker, controller and compactor")
	}
	n := Node{
		ID:         NodeID.Of(v),
		Broker:     slices.Contains(roles, "broker"),
		Controller: slices.Contains(roles, "controller"),
		Compactor:  slices.Contains(roles, "compactor"),
		Rack:       BrokerRack.Of(v),
	}
	for _, read := range []func(*Values) error{n.readListeners, n.readQuorum, n.readDirectories} {
		if err := read(v); err != nil {
			return Node{}, err
		}
	}
	return n, nil
}

func (n *Node) readQuorum(v *Values) (err error) {
	if n.Voters, err = parseVoters(ControllerQuorumVoters.Of(v)); err != nil {
		return err
	}
	n.Bootstrap = ControllerQuorumBootstrapServers.Of(v)
	for _, address := range n.Bootstrap {
		if _, _, err := splitAddress(address); err != nil {
			return fmt.Errorf("controller.quorum.bootstrap.servers has %q, but each server %w", address, err)
		}
	}

	own := slices.IndexFunc(n.Listeners, func(l Listener) bool { return l.Controller })
	if n.Controller && len(n.Voters) == 0 {
		// Kafka is told this by its format step, which Tarn does not have.
		switch {
		case len(n.Bootstrap) == 0 && own < 0:
			n.Voters[n.ID] = ""
		case len(n.Bootstrap) == 0:
			l := n.Listeners[own]
			address := joinAddress(l.AdvertisedHost, l.AdvertisedPort)
			if !isLoopback(l.Address) {
				return fmt.Errorf("controller.quorum.voters is not set, so each node with the listener %s would found a cluster "+
					"of its own: list every controller, or write controller.quorum.voters=%d@%s if this is the only one",
					l.Name, n.ID, address)
			}
			n.Voters[n.ID] = address
		case len(n.Bootstrap) == 1 && own >= 0 && n.Listeners[own].answersAt(n.Bootstrap[0]):
			n.Voters[n.ID] = n.Bootstrap[0]
		}
	}

	_, votes := n.Voters[n.ID]
	switch {
	case len(n.Voters) == 0 && len(n.Bootstrap) == 0:
		return errors.New("controller.quorum.voters or controller.quorum.bootstrap.servers must be set, since process.roles lacks controller")
	case votes && !n.Controller:
		return fmt.Errorf("node.id %d is one of controller.quorum.voters, but process.roles lacks controller", n.ID)
	case n.Controller && !votes && len(n.Voters) > 0:
		return fmt.Errorf("controller.quorum.voters must include node.id %d, since process.roles has controller", n.ID)
	case n.Controller && own < 0 && (len(n.Voters) != 1 || !n.Broker):
		return errors.New("controller.listener.names must name one of listeners, or other nodes cannot reach this controller")
	}
	return nil
}

func parseVoters(items []string) (map[int32]string, error) {
	voters := map[int32]string{}
	for _, item := range items {
		idText, address, _ := strings.Cut(item, "@")
		id, idErr := strconv.ParseUint(idText, 10, 31)
		if host, _, err := splitAddress(address); idErr != nil || err != nil || host == "" {
			return nil, fmt.Errorf("controller.quorum.voters has %q, but each voter must have the form id@host:port", item)
		}
		if _, taken := voters[int32(id)]; taken {
			return nil, fmt.Errorf("controller.quorum.voters lists node %d twice", id)
		}
		voters[int32(id)] = address
	}
	return voters, nil
}

func (n *Node) readDirectories(v *Values) error {
	n.LogDirs = LogDirs.Of(v)
	if len(n.LogDirs) == 0 {
		return errors.New("log.dirs must name at least one directory")
	}
	seen := map[string]bool{}
	for _, dir := range n.LogDirs {
		if seen[filepath.Clean(dir)] {
			return fmt.Errorf("log.dirs lists %s twice", dir)
		}
		seen[filepath.Clean(dir)] = true
	}
	n.MetadataDir = cmp.Or(MetadataLogDir.Of(v), n.LogDirs[0])
	return nil
}
