package lab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// changeTimeout outlasts any pause. A request that the lab had given up on would be served when its node
// woke, and could undo a later change.
const changeTimeout = 3 * Patience

// roster is what the operator knows of the quorum. Nodes' settings follow it when they next start, so
// those that run often name voters that have gone, and lack new ones.
type roster struct {
	// gates has the address at which a node dials a controller that its settings name, and recorded that
	// which AddVoter puts in raft's log for the others. Neither changes once a node has started.
	gates    map[*Node]map[*Node]string
	recorded map[*Node]string
	// changing is held by the one fault that may change the voters.
	changing chan struct{}

	mu     sync.Mutex
	voters []*Node
	plain  *Node // Has a controller's address, but is to start as a broker alone.
}

// connect gives each node a gate of its own to each other controller, which tells the network who calls.
func (l *Lab) connect() {
	r := &roster{
		gates: map[*Node]map[*Node]string{}, recorded: map[*Node]string{}, changing: make(chan struct{}, 1),
		voters: slices.Clone(l.Nodes[:Voters]),
	}
	l.roster = r
	for _, n := range l.Members() {
		r.gates[n] = map[*Node]string{}
	}
	for _, controller := range l.Nodes {
		if controller.controller == "" {
			continue
		}
		for _, n := range l.Members() {
			address := controller.controller
			if n != controller {
				address = l.world.front(controller, QuorumLink, address, knownCaller(n.Party()))
			}
			r.gates[n][controller] = address
		}
		r.recorded[controller] = l.world.front(controller, QuorumLink, controller.controller, l.quorumCaller)
	}
}

// quorumCaller knows who has dialled a recorded address. Only Linux can tell, so elsewhere the network's
// faults spare such a link.
func (l *Lab) quorumCaller(conn net.Conn, greeting *bufio.Reader) Party {
	if runtime.GOOS != "linux" {
		return Stranger
	}
	return l.processCaller(conn, greeting)
}

// configure writes the voters into the settings of a node that is about to start, and its own part.
func (r *roster) configure(n *Node) {
	if r.gates[n] == nil {
		return // It is of another cluster.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	listed := slices.Clone(r.voters)
	if n.controller != "" {
		n.settings["process.roles"] = "broker"
		n.settings["listeners"], _, _ = strings.Cut(n.settings["listeners"], ",CONTROLLER:")
	}
	if n.controller != "" && n != r.plain {
		n.settings["process.roles"] += ",controller"
		n.settings["listeners"] += ",CONTROLLER://" + n.controller
		if !slices.Contains(listed, n) {
			listed = append(listed, n)
		}
	}
	var voters []string
	for _, voter := range listed {
		voters = append(voters, fmt.Sprintf("%d@%s", voter.ID, r.gates[n][voter]))
	}
	n.settings["controller.quorum.voters"] = strings.Join(voters, ",")
}

// ClaimVoters must come before a fault changes the voters. It waits until no other does, or ctx ends.
// The fault must leave as many voters as it found, and then call release.
func (l *Lab) ClaimVoters(ctx context.Context) (release func(), err error) {
	select {
	case l.roster.changing <- struct{}{}:
		return func() { <-l.roster.changing }, nil
	case <-ctx.Done():
		return nil, errors.New("the voters are being changed already")
	}
}

// Votes reports whether a node is a voter, by the changes that have been acknowledged.
func (n *Node) Votes() bool {
	r := n.lab.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Contains(r.voters, n)
}

// SetPlainBroker names the node that starts without the role of a controller from now on, or with nil none.
// It must not vote.
func (l *Lab) SetPlainBroker(n *Node) {
	l.roster.mu.Lock()
	defer l.roster.mu.Unlock()
	l.roster.plain = n
}

// AddVoter asks, as `kafka-metadata-quorum.sh add-controller` does, until a node is a voter or ctx ends.
func (l *Lab) AddVoter(ctx context.Context, n *Node) error {
	at, err := netip.ParseAddrPort(l.roster.recorded[n])
	if err != nil {
		return err
	}
	listener := kmsg.AddRaftVoterRequestListener{Name: "CONTROLLER", Host: at.Addr().String(), Port: at.Port()}
	request := &kmsg.AddRaftVoterRequest{
		TimeoutMillis: 10_000, VoterID: int32(n.ID), Listeners: []kmsg.AddRaftVoterRequestListener{listener},
	}
	err = l.changeVoters(ctx, request, func(response kmsg.Response) error {
		answer := response.(*kmsg.AddRaftVoterResponse)
		return refusalOf(answer.ErrorCode, answer.ErrorMessage, kerr.DuplicateVoter)
	})
	if err != nil {
		return fmt.Errorf("add %s to the voters: %w", n, err)
	}
	l.roster.mu.Lock()
	defer l.roster.mu.Unlock()
	l.roster.voters = append(l.roster.voters, n)
	return nil
}

// RemoveVoter asks, as `kafka-metadata-quorum.sh remove-controller` does, until a node is no voter or ctx ends.
func (l *Lab) RemoveVoter(ctx context.Context, n *Node) error {
	err := l.changeVoters(ctx, &kmsg.RemoveRaftVoterRequest{VoterID: int32(n.ID)}, func(response kmsg.Response) error {
		answer := response.(*kmsg.RemoveRaftVoterResponse)
		return refusalOf(answer.ErrorCode, answer.ErrorMessage, kerr.VoterNotFound)
	})
	if err != nil {
		return fmt.Errorf("remove %s from the voters: %w", n, err)
	}
	l.roster.mu.Lock()
	defer l.roster.mu.Unlock()
	l.roster.voters = slices.DeleteFunc(l.roster.voters, func(voter *Node) bool { return voter == n })
	return nil
}

// refusalOf returns an answer's error, unless that only says that an earlier attempt has made the change.
func refusalOf(code int16, message *string, done *kerr.Error) error {
	if code == 0 || code == done.Code {
		return nil
	}
	if message == nil {
		return kerr.ErrorForCode(code)
	}
	return fmt.Errorf("%w (%s)", kerr.ErrorForCode(code), *message)
}

// changeVoters sends a request to one broker after another, until one has made the change.
func (l *Lab) changeVoters(ctx context.Context, request kmsg.Request, outcome func(kmsg.Response) error) error {
	// What a broker has passed on to the leader may be held up in the network, and must not arrive after
	// the next change.
	var unsure []Party
	defer l.Network.closeWhere(func(f flow) bool {
		return f.link == QuorumLink && (slices.Contains(unsure, f.from) || slices.Contains(unsure, f.to))
	})
	attempt := func(broker *Node) error {
		conn, err := l.dial(broker.direct, "lab", adminUser, askTimeout)
		if err != nil {
			return err
		}
		defer conn.Close()
		conn.Timeout = changeTimeout
		response, err := conn.Do(request)
		if err == nil {
			err = outcome(response)
		}
		if err != nil {
			unsure = append(unsure, broker.Party())
		}
		return err
	}
	for {
		err := attempt(l.Nodes[rand.IntN(len(l.Nodes))])
		if err == nil || !Sleep(ctx, l.Scaled(100*time.Millisecond)) {
			return err
		}
	}
}

// describeVoters returns the ids of the voters, in order, as the quorum's leader has them.
func (l *Lab) describeVoters() (ids []int, err error) {
	topic := kmsg.DescribeQuorumRequestTopic{
		Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1),
	}
	request := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{topic}}
	response, err := l.Nodes[0].ask(adminUser, request)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.(*kmsg.DescribeQuorumResponse).Topics {
		for _, partition := range topic.Partitions {
			for _, voter := range partition.CurrentVoters {
				ids = append(ids, int(voter.ReplicaID))
			}
		}
	}
	return ids, nil
}

// hasAllVoters returns nil if the voters are those that the operator has made. A recovered quorum
// begins with one of them.
func (l *Lab) hasAllVoters() error {
	var want []int
	for _, n := range l.Nodes {
		if n.Votes() {
			want = append(want, n.ID)
		}
	}
	got, err := l.describeVoters()
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("the voters are %v, and should be %v", got, want)
	}
	return err
}

// AuditVoters records an anomaly unless a healed cluster has kept every acknowledged change to its voters.
func (l *Lab) AuditVoters(ctx context.Context) {
	if err := Await(ctx, l.hasAllVoters); err != nil {
		l.History.Trouble("cluster", "wrong-voters", "%v", err)
	}
}
