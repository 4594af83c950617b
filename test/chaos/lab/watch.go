package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// The lab asks nodes directly, so what it learns does not depend on the network's faults.
const (
	askTimeout    = 2 * time.Second
	watchInterval = time.Second
	pollInterval  = 200 * time.Millisecond
	// Patience is how long a healthy cluster may take over anything.
	Patience = time.Minute
)

// Await polls until condition returns nil. If ctx or Patience ends first, it returns the last error.
func Await(ctx context.Context, condition func() error) error {
	return await(ctx, Patience, pollInterval, condition)
}

func await(ctx context.Context, patience, interval time.Duration, condition func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if err := condition(); err == nil || !Sleep(ctx, interval) {
			return err
		}
	}
}

// Sleep waits, and reports false if ctx ended first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return ctx.Err() == nil
	}
}

func (n *Node) get(user, path string) ([]byte, error) {
	response, err := n.lab.httpGet(n.http, user, path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", n, path, strings.TrimSpace(string(body)))
	}
	return body, err
}

func (n *Node) ask(user string, request kmsg.Request) (kmsg.Response, error) {
	conn, err := n.lab.dial(n.direct, "lab", user, askTimeout)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Do(request)
}

// Ready returns nil if the node is registered and in touch with the quorum.
func (n *Node) Ready() error {
	_, err := n.get(adminUser, "/readyz")
	return err
}

// Metric returns the sum of a metric's series.
func (n *Node) Metric(name string) (sum float64, err error) {
	text, err := n.get(adminUser, "/metrics")
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum += value
		}
	}
	return sum, err
}

// QuorumLeader returns a node that takes itself for the quorum's leader, or nil.
func (l *Lab) QuorumLeader() *Node {
	found := make(chan *Node, len(l.Nodes))
	for _, n := range l.Nodes {
		go func() {
			if id, _ := n.Metric("tarn_raft_leader"); int(id) == n.ID {
				found <- n
			} else {
				found <- nil
			}
		}()
	}
	for range l.Nodes {
		if n := <-found; n != nil {
			return n
		}
	}
	return nil
}

// AwaitWhole waits until every node is ready, and sees all brokers alive and all replicas in sync.
func (l *Lab) AwaitWhole(ctx context.Context) error {
	return Await(ctx, func() error {
		for _, n := range l.Nodes {
			if err := n.seesWhole(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (n *Node) seesWhole() error {
	if err := n.Ready(); err != nil {
		return err
	}
	response, err := n.ask(adminUser, &kmsg.MetadataRequest{Version: 12})
	if err != nil {
		return fmt.Errorf("%s: %w", n, err)
	}
	metadata := response.(*kmsg.MetadataResponse)
	if len(metadata.Brokers) < Brokers {
		return fmt.Errorf("%s sees only %d brokers", n, len(metadata.Brokers))
	}
	for _, topic := range metadata.Topics {
		for _, p := range topic.Partitions {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				return fmt.Errorf("%s sees %s/%d with leader %d, replicas %v and ISR %v", n, *topic.Topic, p.Partition, p.Leader, p.Replicas, p.ISR)
			}
		}
	}
	return nil
}

// AwaitAgreement waits until all nodes are at one raft index, so that their hashes can be compared.
func (l *Lab) AwaitAgreement(ctx context.Context) error {
	return Await(ctx, func() error {
		indexes, err := l.sample()
		if err == nil && slices.Min(indexes) != slices.Max(indexes) {
			return fmt.Errorf("the nodes are at raft indexes %v", indexes)
		}
		return err
	})
}

func (l *Lab) watch(ctx context.Context) {
	for l.Rest(ctx, watchInterval) {
		_, _ = l.sample() // Some nodes are down.
	}
}

// sample records each node's metadata hash, and any restart of an actor.
func (l *Lab) sample() (indexes []int64, err error) {
	members := l.Members()
	indexes, errs := make([]int64, len(members)), make([]error, len(members))
	var asking sync.WaitGroup
	for i, n := range members {
		asking.Go(func() { indexes[i], errs[i] = n.sample() })
	}
	asking.Wait()
	return indexes, errors.Join(errs...)
}

func (n *Node) sample() (index int64, err error) {
	var state struct {
		Index  int64  `json:"index"`
		SHA256 string `json:"sha256"`
	}
	body, err := n.get(adminUser, "/api/v1/state")
	if err == nil {
		err = json.Unmarshal(body, &state)
	}
	if err != nil {
		return 0, err
	}
	n.lab.History.Add(history.Op{Kind: history.State, Client: n.String(), Offset: state.Index, Value: state.SHA256})
	restarts, err := n.Metric("tarn_actor_restarts_total")
	if restarts > 0 {
		n.lab.History.Trouble(n.String(), "actor-restart", "tarn_actor_restarts_total is %v", restarts)
	}
	return state.Index, err
}
