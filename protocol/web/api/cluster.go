package api

import (
	"context"
	"slices"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

type clusterAnswer struct {
	ID         string          `json:"id"`
	AnsweredBy metadata.NodeID `json:"answered_by"`
	Principal  string          `json:"principal"`
	Nodes      []nodeRow       `json:"nodes"`
	Quorum     *quorumRow      `json:"quorum"` // Nil unless the caller may describe the cluster.
	Topics     int             `json:"topics"`
	Partitions health          `json:"partitions"`
}

type nodeRow struct {
	ID      metadata.NodeID `json:"id"`
	Roles   []string        `json:"roles"`
	Rack    string          `json:"rack"`
	Address string          `json:"address"`
	State   string          `json:"state"`
}

type quorumRow struct {
	Leader       *quorum.NodeID  `json:"leader"`
	Voters       []quorum.NodeID `json:"voters"`
	RecoveryHeld bool            `json:"recovery_held"`
}

// health counts partitions.
type health struct {
	Total           int `json:"total"`
	UnderReplicated int `json:"under_replicated"`
	Offline         int `json:"offline"`
}

func (h *health) add(topic *metadata.Topic) {
	h.Total += len(topic.Partitions)
	for _, p := range topic.Classic() {
		if p.Leader == metadata.NoNode {
			h.Offline++
		} else if len(p.ISR) < p.ReplicationFactor() {
			h.UnderReplicated++
		}
	}
}

func (c call) cluster() (any, error) {
	answer := clusterAnswer{ID: c.system.ClusterID(), AnsweredBy: c.system.ID, Principal: c.caller.Principal, Nodes: []nodeRow{}}
	privileged := c.caller.OnCluster(acl.Describe) == nil
	if privileged {
		answer.Quorum = c.quorum()
	}
	stock := c.stock()
	for _, node := range c.view.SortedNodes() {
		row := nodeRow{ID: node.ID, Roles: []string{}, Rack: node.Rack, State: "live"}
		for role, has := range map[string]bool{"broker": node.Broker, "controller": node.Controller, "compactor": node.Compactor} {
			if has {
				row.Roles = append(row.Roles, role)
			}
		}
		slices.Sort(row.Roles)
		if len(node.Endpoints) > 0 && privileged { // It is the address for other brokers.
			row.Address = node.Endpoints[0].Address()
		}
		if b := stock.brokers[node.ID]; node.Fenced {
			row.State = "fenced"
		} else if b != nil && b.dirs == nil && !isRefusal(b.err) {
			row.State = "unreachable" // Without a quorum, nothing fences a dead broker.
		}
		if privileged || node.Broker { // Any client learns of the brokers.
			answer.Nodes = append(answer.Nodes, row)
		}
	}
	for topic := range c.view.Topics.Values() {
		if c.maySee(topic.Name) {
			answer.Topics++
			answer.Partitions.add(topic)
		}
	}
	return answer, nil
}

func (c call) quorum() *quorumRow {
	ctx, cancel := context.WithTimeout(c.Context(), askTimeout)
	defer cancel()
	row := &quorumRow{Voters: []quorum.NodeID{}, RecoveryHeld: c.system.State.Summary().Held}
	if status, err := c.system.Quorum.Describe(ctx); err == nil {
		row.Leader = &status.Leader
		for _, voter := range status.Voters {
			row.Voters = append(row.Voters, voter.ID)
		}
	}
	return row
}
