package controller

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/quorum/liveness"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

const (
	maxTickInterval = 100 * time.Millisecond
	probeTimeout    = 500 * time.Millisecond
)

// dutyState is for the work that falls to the quorum's leader.
type dutyState struct {
	alarm *shell.Alarm
	watch *liveness.Watch // Nil while another node leads.

	// What a follower has seen, which helps it find dead nodes quickly once it leads.
	lastLeader   metadata.NodeID
	disconnected map[metadata.NodeID]time.Time

	fencing       map[liveness.Run]bool
	stale         bool // The metadata has changed since the last upkeep.
	upkeep        int  // Records that are out.
	nextRebalance time.Time
	nextExpiry    time.Time
}

func (c *controller) leaderChanged() {
	d, now := &c.duties, time.Now()
	id, known := c.Quorum.Leader()
	leader := metadata.NodeID(id)
	d.watch = nil
	if !known {
		return
	}
	if leader == c.Membership.node.ID {
		d.watch, d.fencing, d.stale = liveness.NewWatch(now, c.timing), map[liveness.Run]bool{}, true
		d.nextRebalance = now.Add(settings.LeaderImbalanceCheckInterval.Of(c.settings()))
		d.nextExpiry = now.Add(settings.FirstCheck(settings.ProducerIDExpirationCheckInterval.Of(c.settings())))
		for _, run := range c.otherLiveRuns() {
			if run.Node == d.lastLeader {
				d.watch.Succeeded(now, run)
			}
			if now.Sub(d.disconnected[run.Node]) < c.timing.Session {
				d.watch.Disconnected(now, run)
			}
		}
		c.tick()
	}
	d.lastLeader = leader
	c.beat()
}

func (c *controller) disconnected(id metadata.NodeID) {
	d, now := &c.duties, time.Now()
	node := c.State.Image().Nodes[id]
	if node == nil {
		return
	}
	if d.disconnected[id] = now; d.watch != nil {
		d.watch.Disconnected(now, liveness.Run{Node: id, Epoch: node.Epoch})
		c.tick()
	}
}

func (c *controller) heard(m Heartbeat) {
	answer := []byte{0}
	if d := &c.duties; d.watch != nil && len(m.Payload) >= heartbeatBytes {
		run := liveness.Run{Node: m.From, Epoch: metadata.NodeEpoch(binary.BigEndian.Uint64(m.Payload))}
		if node := c.State.Image().Nodes[m.From]; node != nil && node.Epoch == run.Epoch && !node.Fenced && !d.fencing[run] {
			d.watch.Heard(time.Now(), run)
			answer[0] = 1
		}
	}
	m.Reply(answer)
}

// otherLiveRuns leaves out this run, which is plainly alive, but not an earlier run of this node.
func (c *controller) otherLiveRuns() (runs []liveness.Run) {
	for _, node := range c.State.Image().Nodes {
		if !node.Fenced && node.Process != c.Membership.node.Process {
			runs = append(runs, liveness.Run{Node: node.ID, Epoch: node.Epoch})
		}
	}
	return runs
}

func (c *controller) tick() {
	d, now := &c.duties, time.Now()
	if d.watch == nil {
		return
	}
	d.alarm.RingIn(min(c.timing.Heartbeat, maxTickInterval))
	probe, dead := d.watch.Check(now, c.otherLiveRuns())
	for _, run := range probe {
		c.probe(now, run)
	}
	if !c.Quorum.Answering() {
		d.watch.Deaf(now)
	}
	for _, run := range d.watch.DueCalls(now) {
		c.call(run)
	}
	for _, run := range dead {
		c.fence(run, "it has sent no heartbeat for broker.session.timeout.ms")
	}
	if d.upkeep == 0 {
		c.keepUp(now)
	}
}

// probe finds out whether anything listens at a node's address.
func (c *controller) probe(began time.Time, run liveness.Run) {
	node, watch := c.State.Image().Nodes[run.Node], c.duties.watch
	if node == nil || len(node.Endpoints) == 0 {
		return
	}
	c.self.Go(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		conn, err := c.Dial(ctx, "tcp", node.Endpoints[0].Address())
		if err == nil {
			conn.Close()
		}
		return func() {
			if watch == c.duties.watch && watch.Probed(began, run, errors.Is(err, syscall.ECONNREFUSED)) {
				c.fence(run, "it has gone quiet and refuses connections")
			}
		}
	})
}

// call finds out whether a run answers on its link. The answer of a node's next run does not count.
func (c *controller) call(run liveness.Run) {
	node, watch := c.State.Image().Nodes[run.Node], c.duties.watch
	c.self.Go(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, c.timing.Session)
		defer cancel()
		process, err := c.Quorum.ProcessOf(ctx, quorum.NodeID(run.Node))
		answered := err == nil && node != nil && node.Epoch == run.Epoch && node.Process == process
		return func() { watch.Called(time.Now(), run, answered) }
	})
}

func (c *controller) fence(run liveness.Run, reason string) {
	fencing := c.duties.fencing
	if fencing[run] || !c.Quorum.IsLeader() {
		return
	}
	fencing[run] = true
	c.Log.Warn().Int32("peer", int32(run.Node)).Msg("fencing a node: " + reason)
	c.proposeThen(&metadata.FenceNode{Node: run.Node, Epoch: run.Epoch, Fenced: true}, func(any, error) { delete(fencing, run) })
}

// keepUp proposes the work that is due: a newer format, unclean elections, more replicas for internal
// topics and their copying, replicas for topics that become classic, preferred leaders and the expiry of producers.
func (c *controller) keepUp(now time.Time) {
	d, image, settled := &c.duties, c.State.Image(), c.Views.Settled()
	values := settled.Settings
	var records []state.Record
	if d.stale && settled.Image == image { // Otherwise the settings may be older than the image.
		d.stale = false
		if raise := image.DueRaise(); raise != nil {
			records = append(records, raise)
		}
		allowed := func(topic *metadata.Topic) bool { return values.Topic(topic.Configs).UncleanLeaderElection }
		stranded := image.Stranded(allowed)
		if c.State.Summary().Held { // The first broker back is often a wiped one. Confirming elects for these.
			waiting := map[metadata.PartitionID]bool{}
			for _, id := range image.AwaitingTheLost() {
				waiting[id] = true
			}
			stranded = slices.DeleteFunc(stranded, func(id metadata.PartitionID) bool { return waiting[id] })
		}
		if len(stranded) > 0 {
			records = append(records, &metadata.ElectLeaders{Partitions: stranded, Unclean: true})
		}
		if moves := image.Growth(); len(moves) > 0 {
			records = append(records, &metadata.Reassign{Moves: moves})
		}
		for _, backup := range image.DueBackups() {
			records = append(records, backup)
		}
		for _, placement := range settled.DuePlacements() {
			if len(c.State.Inheritance().Open) > 0 { // It would do nothing yet, and the end of that wait changes no metadata.
				d.stale = true
				break
			}
			records = append(records, placement)
		}
	}
	if !now.Before(d.nextRebalance) && settings.AutoLeaderRebalanceEnable.Of(values) {
		d.nextRebalance = now.Add(settings.LeaderImbalanceCheckInterval.Of(values))
		if imbalanced := image.Imbalanced(); len(imbalanced) > 0 {
			records = append(records, &metadata.ElectLeaders{Partitions: imbalanced})
		}
	}
	if !now.Before(d.nextExpiry) {
		d.nextExpiry = now.Add(settings.ProducerIDExpirationCheckInterval.Of(values))
		c.expireProducers(now)
	}
	for _, record := range records {
		d.upkeep++
		c.proposeThen(record, func(_ any, err error) {
			d.upkeep--
			d.stale = d.stale || err != nil
		})
	}
}

// expireProducers forgets the diskless producers that have been idle for too long. This node's clock alone
// must not decide that: if it is ahead, every producer would be forgotten, and its retries stored twice.
func (c *controller) expireProducers(now time.Time) {
	age := settings.ProducerIDExpiration.Of(c.settings())
	if !c.State.HasIdleProducers(now.Add(-age).UnixMilli()) {
		return
	}
	c.self.Go(func(ctx context.Context) func() {
		agreed, known := c.Quorum.AgreedTime(ctx)
		return func() {
			if before := agreed.Add(-age).UnixMilli(); known && c.State.HasIdleProducers(before) {
				c.proposeThen(&sequencer.ExpireProducers{BeforeMs: before}, func(any, error) {}) // The next check tries again.
			}
		}
	})
}

func (c *controller) logUncleanElections(election *metadata.ElectLeaders, errs []error) {
	image := c.State.Image()
	for i, id := range election.Partitions {
		if p := image.Partition(id); p != nil && errs[i] == nil {
			c.Log.Warn().Str("topic", image.Topics.Get(id.Topic).Name).Int32("partition", id.Index).Int32("leader", int32(p.Leader)).
				Msg("unclean leader election: acknowledged records may have been lost")
		}
	}
}
