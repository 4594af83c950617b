package quorum

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tarnlog/tarn/cluster/quorum/peer"
)

const (
	surveyInterval       = 40 * time.Millisecond
	outageSurveyInterval = 250 * time.Millisecond

	// duplicateGrace is how long a running node puts up with being called a duplicate. A second
	// process that slipped in at one controller is refused by the others, and is gone by then.
	duplicateGrace = 5 * time.Second
)

// keeper keeps the node linked to the voters. While the node has no leader, it surveys them and
// acts on the answers: it founds the cluster, joins it, or calls an election.
type keeper struct {
	q       *Quorum
	seeds   []string
	hearsay map[NodeID]string // voters that others named; our own log may not know them yet
	targets []string
	consent consent
}

func newKeeper(q *Quorum) *keeper { return &keeper{q: q, seeds: q.config.seeds()} }

func (k *keeper) run() {
	q, timeout := k.q, k.q.config.ElectionTimeout
	lastLed := time.Now()
	for {
		changed := q.changed.next()
		current := q.reign()
		k.keepLinks(current)
		err := k.refused()
		if err == nil && current == nil && q.broken.Err() == nil {
			err = k.act(k.survey())
		}
		if err != nil && q.ctx.Err() == nil {
			q.fail(err)
		}
		delay := min(timeout/8, surveyInterval)
		if current != nil {
			lastLed, delay = time.Now(), timeout
		} else if time.Since(lastLed) > 5*timeout {
			delay = min(timeout/4, outageSurveyInterval)
		}
		if !q.pause(changed, delay) {
			return
		}
	}
}

func (k *keeper) keepLinks(current *reign) {
	voters := k.q.voters()
	if current != nil && k.q.isReady() && voters[current.leader] != "" {
		k.hearsay = nil
	}
	k.targets = slices.Clone(k.seeds)
	for _, known := range []map[NodeID]string{voters, k.hearsay} {
		for id, recorded := range known {
			if address := k.q.config.dialAddress(id, recorded); id != k.q.config.Node && address != "" {
				k.targets = append(k.targets, address)
			}
		}
	}
	slices.Sort(k.targets)
	k.targets = slices.Compact(k.targets)
	k.q.mesh.Keep(k.targets)
}

// refused returns the fatal cause, if the controllers will not have this node. One stranger at a
// controller's address is not enough: it must be impossible to reach a majority of our own.
func (k *keeper) refused() error {
	var foreign []error
	welcome := false
	for _, address := range k.targets {
		switch contact := k.q.mesh.Contact(address); {
		case contact.Answered:
			welcome = welcome || contact.Node != k.q.config.Node && k.q.isReady()
		case errors.Is(contact.Err, peer.ErrDuplicate):
			if !k.q.isReady() || time.Since(contact.DuplicateSince) > duplicateGrace {
				return contact.Err
			}
		case errors.Is(contact.Err, peer.ErrOtherCluster) && slices.Contains(k.seeds, address):
			foreign = append(foreign, contact.Err)
		}
	}
	named := max(len(k.q.config.Voters), len(k.seeds))
	if !welcome && len(foreign) > 0 && named-len(foreign) < majority(named) {
		return foreign[0]
	}
	return nil
}

// survey asks every controller within reach for its standing, and does not wait long for any.
func (k *keeper) survey() survey {
	q, self := k.q, k.q.config.Node
	asked := q.voters()
	for _, address := range k.targets {
		if contact := q.mesh.Contact(address); contact.Answered {
			asked[contact.Node] = address
		}
	}
	patience := q.config.ElectionTimeout
	if q.isReady() {
		patience /= 5 // A silent leader is among those asked, and the election is waiting.
	}
	ctx, cancel := context.WithTimeout(q.ctx, patience)
	defer cancel()
	var mu sync.Mutex
	var calls sync.WaitGroup
	answers := survey{}
	for id := range asked {
		if id == self || !q.mesh.Linked(id) {
			continue
		}
		calls.Go(func() {
			var answer standing
			if q.call(ctx, id, callStanding, nothing{}, &answer) == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[id] = answer
			}
		})
	}
	calls.Wait()
	answers[self] = q.standing(self)
	return answers
}

func (k *keeper) act(s survey) error {
	q, self := k.q, k.q.config.Node
	k.hearsay = s.newestVoters()
	if own := s[self]; !own.Complete {
		if slices.Equal(own.Electorate, []NodeID{self}) && !own.empty() && len(s) == 1 && len(q.config.Voters) == 0 {
			return lostLogError(q.config)
		}
		if founded := s.charterOf(self); founded != nil {
			return k.sign(founded)
		}
		objection := k.consent.objection(q, s)
		if errors.Is(objection, ErrMustNotForm) && s.electorateIsEmpty(self) {
			return objection
		}
		if objection != nil {
			q.waitingFor.Store(new(k.explainObjection(s, objection)))
			return nil
		}
		if founded := s.found(self, newClusterID()); founded != nil {
			return k.sign(founded)
		}
	}
	leader, led := s.leader()
	if led && !q.membership.admitted() {
		if err := k.admit(s[leader].Cluster, s.termFloor(self, leader)); err != nil {
			return err
		}
	}
	q.waitingFor.Store(new(k.explain(s)))
	switch {
	case led && !s[leader].KnowsAsker && q.membership.admitted():
		ctx, cancel := context.WithTimeout(q.ctx, 2*q.config.ElectionTimeout)
		defer cancel()
		if err := q.call(ctx, leader, callJoin, nothing{}, new(nothing)); err != nil {
			q.config.Log.Debug().Err(err).Msg("Could not join the quorum as an observer yet")
		}
	case len(s[self].Voters) > 1 && s.shouldStand(self): // A sole voter needs no prompting.
		q.stand(s[self].Term)
	}
	return nil
}

// sign makes this node one of the cluster's first voters.
func (k *keeper) sign(founded *charter) error {
	q := k.q
	err := q.membership.update(func(own *identity) {
		own.Cluster, own.Charter, own.Complete = founded.Cluster, founded, true
	})
	if err != nil {
		return err
	}
	q.mesh.SetCluster(founded.Cluster)
	// Raft refuses if a leader has reached us first; then the entry comes from that leader.
	if err := q.raft.BootstrapCluster(founded.configuration()).Error(); err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return fmt.Errorf("writing the first entry of the metadata log: %w", err)
	}
	q.config.Log.Info().Str("cluster", founded.Cluster).Int("voters", len(founded.Founders)).Msg("Formed a new cluster")
	q.startElectionTimers()
	return nil
}

// admit lets an empty node follow the leaders of a cluster, from the given term on.
func (k *keeper) admit(cluster string, termFloor uint64) error {
	q := k.q
	if own := q.ClusterID(); termFloor == 0 || own != "" && own != cluster {
		return nil
	}
	if err := q.membership.update(func(own *identity) { own.Cluster = cluster }); err != nil {
		return err
	}
	q.mesh.SetCluster(cluster)
	q.membership.termFloor.Store(termFloor)
	return nil
}

// explain says what a node without a leader is waiting for.
func (k *keeper) explain(s survey) string {
	var absent []string
	for _, address := range k.targets {
		if contact := k.q.mesh.Contact(address); contact.Err != nil {
			absent = append(absent, fmt.Sprintf("%s (%v)", address, contact.Err))
		}
	}
	awaited := "the controllers to elect a leader"
	_, led := s.leader()
	_, votes := k.hearsay[k.q.config.Node]
	switch {
	case s.allEmpty():
		awaited = "the controllers: a new cluster forms once all its voters are up and name the same voters"
	case !k.q.membership.admitted() && votes:
		awaited = "the other voters and their leader: this voter's metadata log is gone, and it may not vote until it has caught up"
	case led:
		awaited = "the leader to reach this node"
	}
	if len(absent) > 0 {
		awaited += "; no link to " + strings.Join(absent, ", ")
	}
	return awaited
}

// standing gives this node's account of itself.
func (q *Quorum) standing(asker NodeID) standing {
	own := q.membership.identity()
	_, knowsAsker := q.member(asker)
	return standing{
		Cluster: own.Cluster, Disk: own.Disk, Complete: own.Complete, Charter: own.Charter,
		Controller: q.config.Controller, Address: q.config.Advertised, Electorate: q.electorate(),
		Term: q.raft.CurrentTerm(), End: q.store.end(), Voters: q.voters(),
		Leading: q.raft.State() == raft.Leader, Leaderless: q.leaderless(), KnowsAsker: knowsAsker,
		NowMs: time.Now().UnixMilli(),
	}
}

// electorate returns the first voters that the settings name, in order, or nil if it is not yet
// known who is at each bootstrap address.
func (q *Quorum) electorate() []NodeID {
	if len(q.config.Voters) > 0 {
		return slices.Sorted(maps.Keys(q.config.Voters))
	}
	var ids []NodeID
	for _, address := range q.config.Bootstrap {
		contact := q.mesh.Contact(address)
		if !contact.Answered {
			return nil
		}
		ids = append(ids, contact.Node)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
