package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/tarnlog/tarn/protocol/web"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/s3"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/wal"
	"github.com/tarnlog/tarn/test/chaos/history"
)

const ledgerInterval = 100 * time.Millisecond

// Ledger is what a node believes to be in the bucket.
type Ledger web.Ledger

// Keys returns, in order, the keys of the objects that are wanted.
func (l Ledger) Keys(wanted func(web.LedgerObject) bool) (keys []string) {
	for _, o := range l.Objects {
		if wanted(o) {
			keys = append(keys, o.Key)
		}
	}
	return keys
}

// Indexed returns the keys that some partition points to.
func (l Ledger) Indexed() []string { return l.Keys(func(o web.LedgerObject) bool { return o.Indexed }) }

// Lists reports whether an object has been committed, and not yet deleted.
func (l Ledger) Lists(key string) bool {
	return slices.ContainsFunc(l.Objects, func(o web.LedgerObject) bool { return o.Key == key })
}

func (n *Node) ledger() (ledger Ledger, err error) {
	body, err := n.get(adminUser, "/api/v1/objects")
	if err == nil {
		err = json.Unmarshal(body, &ledger)
	}
	return ledger, err
}

// AwaitLedger returns the first ledger of any broker that meets a condition, or false if ctx ends.
func (l *Lab) AwaitLedger(ctx context.Context, condition func(Ledger) bool) (Ledger, bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan Ledger)
	for _, n := range l.Nodes {
		go func() {
			for more := true; more; more = Sleep(ctx, l.Scaled(ledgerInterval)) {
				if ledger, err := n.ledger(); err == nil {
					select {
					case answers <- ledger:
					case <-ctx.Done():
					}
				}
			}
		}()
	}
	for {
		select {
		case ledger := <-answers:
			if condition(ledger) {
				return ledger, true
			}
		case <-ctx.Done():
			return Ledger{}, false
		}
	}
}

func (s *Store) bucket() (object.Store, error) {
	if s.memory != nil {
		return s.memory, nil
	}
	if s.emulator != nil {
		return s.emulator.Open()
	}
	if s.config.Endpoint != "" {
		return s3.New(s.config)
	}
	return object.NewDir(filepath.Join(s.dir, s.config.Bucket)), nil
}

// Keys lists the bucket under some prefixes, past the proxies and their faults.
func (s *Store) Keys(ctx context.Context, prefixes ...string) (keys []string, err error) {
	bucket, err := s.bucket()
	if err != nil {
		return nil, err
	}
	for _, prefix := range prefixes {
		err = errors.Join(err, bucket.List(ctx, prefix, func(info object.Info) error {
			keys = append(keys, info.Key)
			return nil
		}))
	}
	slices.Sort(keys)
	return keys, err
}

// TakeInventory records, for each cluster, what its indexes point to and what its prefixes hold.
func (l *Lab) TakeInventory(ctx context.Context) error {
	err := l.AwaitUpkeep(ctx, func() error { return l.inventory(ctx, "cluster") })
	if err == nil && l.Neighbour != nil {
		err = l.AwaitUpkeep(ctx, func() error { return l.Neighbour.inventory(ctx, "neighbour") })
	}
	return err
}

// inventory records nothing unless the indexes stood still during the listing, and the cluster has
// shown that it compacts and sweeps.
func (l *Lab) inventory(ctx context.Context, name string) error {
	start := l.History.Now()
	before, err := l.Nodes[0].ledger()
	if err != nil {
		return err
	}
	stored, err := l.Store.Keys(ctx, wal.Prefix(before.Cluster), packed.Prefix(before.Cluster))
	if err != nil {
		return err
	}
	indexed := before.Indexed()
	for _, n := range l.Nodes {
		if after, err := n.ledger(); err != nil {
			return err
		} else if !slices.Equal(indexed, after.Indexed()) {
			return fmt.Errorf("the indexes of %s keep changing", n)
		}
	}
	if len(indexed) > 0 && before.Floor == 0 {
		return fmt.Errorf("the %s has not swept twice", name)
	}
	l.History.Add(history.Op{Kind: history.Inventory, Client: name, Start: start, Outcome: history.OK, Indexed: indexed, Stored: stored})
	return nil
}

// SweepOvernight lets a long night pass in a healthy simulation, and waits until each cluster has begun
// the sweep that is then due.
func (l *Lab) SweepOvernight(ctx context.Context, length time.Duration) error {
	floors := map[*Node]uint64{l.Nodes[0]: 0}
	if l.Neighbour != nil {
		floors[l.Neighbour.Nodes[0]] = 0
	}
	for n := range floors {
		ledger, err := n.ledger()
		if err != nil {
			return err
		}
		floors[n] = ledger.Floor
		if len(ledger.Objects) == 0 && ledger.Floor == 0 {
			delete(floors, n) // A cluster that has never used the bucket does not sweep it.
		}
	}
	if err := l.passLongNight(length); err != nil {
		return err
	}
	Sleep(ctx, Dawn)
	return l.AwaitUpkeep(ctx, func() error {
		for n, before := range floors {
			ledger, err := n.ledger()
			if err != nil {
				return err
			}
			if ledger.Floor <= before {
				return fmt.Errorf("the cluster of %s has not swept since the night", n)
			}
		}
		return nil
	})
}
