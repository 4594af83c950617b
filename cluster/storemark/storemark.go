// Package storemark keeps a node from writing to an object store that the other nodes do not see.
//
// The first node to write leaves a mark in its store, two empty objects with a random name, and puts
// that name in raft. Every node must find the mark before it writes. Where there is none to find, as
// in a cluster of format 1, the objects that other nodes have committed serve instead.
package storemark

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
)

// maxWitnesses is how many committed objects are looked for, of which one must be there.
const maxWitnesses = 16

// operatorsToken is that of the mark by which an operator vouches for a store, where the cluster has none.
const operatorsToken = "by-hand"

// ErrOtherStore means that the node's store works, and is not the cluster's.
var ErrOtherStore = errors.New("this node's object store is not the cluster's")

// place is a part of the store that settings can put elsewhere than the rest.
type place struct {
	name   string
	packed bool
}

var (
	walPlace       = place{name: "wal"}
	compactedPlace = place{name: "compacted", packed: true}
	places         = []place{walPlace, compactedPlace}
)

func (p place) key(clusterID, token string) string {
	return clusterID + "/mark/" + p.name + "-" + token
}

// IsBesideCompacted reports whether a key is that of the mark which belongs with the compacted objects.
func IsBesideCompacted(key string) bool {
	clusterID, _, _ := strings.Cut(key, "/")
	return strings.HasPrefix(key, compactedPlace.key(clusterID, ""))
}

// Config is what a Checker works with.
type Config struct {
	Node      metadata.NodeID
	ClusterID string
	Store     object.Store
	// Location is what this node's settings call the store.
	Location string
	State    *state.State
	Propose  func(context.Context, state.Record) (any, error)
	// Barrier returns once State holds every change made before the call.
	Barrier func(context.Context) error
}

// Checker proves that a node sees its cluster's store. It is safe for concurrent use.
type Checker struct {
	config Config
	turn   chan struct{}
	// sawMark and sawObjects say by what the store has been recognised.
	sawMark, sawObjects atomic.Bool
}

// New returns a checker that has yet to touch the store.
func New(config Config) *Checker { return &Checker{config: config, turn: make(chan struct{}, 1)} }

// Proven reports whether the node may write without a further check.
func (c *Checker) Proven() bool {
	return c.sawMark.Load() || c.sawObjects.Load() && c.config.State.Image().Format() < metadata.Format2
}

// Due reports whether the cluster has a store that Check has yet to recognise.
func (c *Checker) Due() bool {
	if c.config.State.Image().Store.Token != "" {
		return !c.sawMark.Load()
	}
	summary := c.config.State.Summary()
	return !c.sawObjects.Load() && summary.Objects > summary.DeadObjects
}

// Check returns ErrOtherStore if the cluster has a store, and it is not this node's.
func (c *Checker) Check(ctx context.Context) error { return c.inTurn(ctx, c.check) }

// Claim is Check for a node that is about to write. If the cluster has no store yet, this node's becomes it.
func (c *Checker) Claim(ctx context.Context) error {
	if c.Proven() {
		return nil
	}
	return c.inTurn(ctx, func(ctx context.Context) error {
		if err := c.check(ctx); err != nil || c.Proven() || c.config.State.Image().Format() < metadata.Format2 {
			return err
		}
		if err := c.leaveMark(ctx); err != nil {
			return err
		}
		return c.check(ctx)
	})
}

func (c *Checker) inTurn(ctx context.Context, work func(context.Context) error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
		return work(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Checker) leaveMark(ctx context.Context) error {
	if c.config.State.Image().Store.Token != "" {
		return nil
	}
	mark := metadata.StoreMark{Token: rand.Text(), Node: c.config.Node, Location: c.config.Location}
	for _, p := range places {
		if err := c.config.Store.Put(ctx, p.key(c.config.ClusterID, mark.Token), nil); err != nil {
			return err
		}
	}
	_, err := c.config.Propose(ctx, &metadata.MarkStore{Mark: mark})
	return err
}

func (c *Checker) check(ctx context.Context) error {
	if !c.Due() {
		return nil
	}
	mark := c.config.State.Image().Store
	for _, p := range places {
		if err := c.checkPlace(ctx, p, mark); err != nil {
			return err
		}
	}
	c.sawObjects.Store(true)
	c.sawMark.Store(mark.Token != "")
	return nil
}

func (c *Checker) checkPlace(ctx context.Context, p place, mark metadata.StoreMark) error {
	key := p.key(c.config.ClusterID, cmp.Or(mark.Token, operatorsToken))
	if found, err := object.Exists(ctx, c.config.Store, key); found || err != nil {
		return err
	}
	witnesses := c.witnesses(p)
	for _, o := range witnesses {
		found, err := object.Exists(ctx, c.config.Store, o.Key(c.config.ClusterID))
		switch {
		case err != nil:
			return err
		case found && mark.Token != "": // The mark was deleted, or was left behind when the objects were moved.
			return c.config.Store.Put(ctx, key, nil)
		case found:
			return nil
		}
	}

	if err := c.config.Barrier(ctx); err != nil {
		return err
	}
	// Those that have died meanwhile may have been deleted in the ordinary way.
	if len(witnesses) > 0 && !slices.ContainsFunc(witnesses, c.config.State.Indexed) {
		return c.checkPlace(ctx, p, mark)
	}
	const remedy = "Give every node the same ursa.storage.* settings; a LOCAL folder must be one that they all share"
	switch {
	case mark.Token != "":
		return fmt.Errorf("%w: %s lacks the empty object %s, which node %d put in %s. %s. If that store is gone for good, "+
			"with its records, create that object in this one", ErrOtherStore, c.config.Location, key, mark.Node, mark.Location, remedy)
	case len(witnesses) > 0:
		return fmt.Errorf("%w: %s lacks the object %s, which node %d wrote, and others like it. %s. If they are gone for good, "+
			"create the empty object %s", ErrOtherStore, c.config.Location, witnesses[0].Key(c.config.ClusterID), witnesses[0].Node, remedy, key)
	}
	return nil
}

// witnesses returns the oldest live objects in a place, which stay the same while the cluster writes, and
// the newest, which no lifecycle rule has taken. Those of other nodes prove more, so the node's own serve
// only where there is no other.
func (c *Checker) witnesses(p place) []sequencer.Object {
	ledger := c.config.State.Survey().Ledger
	var objects []sequencer.Object
	for o, entry := range ledger.All() {
		if !entry.Dead() && o.Packed() == p.packed {
			objects = append(objects, o)
		}
	}
	slices.SortFunc(objects, func(a, b sequencer.Object) int {
		return cmp.Compare(ledger.Get(a).Added, ledger.Get(b).Added)
	})
	isOwn := func(o sequencer.Object) bool { return o.Node == int32(c.config.Node) }
	if others := slices.DeleteFunc(slices.Clone(objects), isOwn); len(others) > 0 {
		objects = others
	}
	if len(objects) > maxWitnesses {
		objects = slices.Delete(objects, maxWitnesses/2, len(objects)-maxWitnesses/2)
	}
	return objects
}
