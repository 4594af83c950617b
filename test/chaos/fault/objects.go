package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// tailChance is the share of requests in a slow tail.
const tailChance = 0.04

func objectFaults() []Fault {
	return []Fault{
		{
			Name: "flip-records", Lane: StoreLane, Inject: flipRecords,
			Summary: "GETs of WAL objects, of compacted ones or of both have a byte flipped",
		},
		{
			Name: "flip-table", Lane: StoreLane, Inject: flipTable,
			Summary: "GETs of tables' metadata, manifest lists, manifests or data files have a byte flipped",
		},
		{
			Name: "flip-copy", Lane: StoreLane, Inject: flipCopies,
			Summary: "the bucket's copy of the metadata is read with a byte flipped",
		},
		{
			Name: "store-slow-tail", Lane: StoreLane, Inject: slowTail,
			Summary: "most requests are quick, and one in 25 takes seconds or outlasts its timeout",
		},
	}
}

func flipRecords(t *Turn) error {
	return t.flipObjects(lab.WALObject, lab.CompactedObject)
}

func flipTable(t *Turn) error {
	return t.flipObjects(lab.TableMetadata, lab.ManifestList, lab.Manifest, lab.DataFile)
}

// flipObjects damages every read of one of the kinds, as if the objects themselves were damaged, or else
// some reads of them all, so that work gets further before it meets one. The hold begins with the first.
func (t *Turn) flipObjects(kinds ...lab.ObjectKind) error {
	// A recovery leaves out for good what it cannot read.
	t.processes.RLock()
	defer t.processes.RUnlock()

	rule := lab.StoreRule{Nodes: t.Members(), Chance: 0.3}
	if t.Rand.IntN(3) > 0 {
		rule.Chance, kinds = 1, kinds[t.Rand.IntN(len(kinds)):][:1]
	}
	t.Notef("%.0f%% of %v", 100*rule.Chance, kinds)
	patience, flipped := context.WithTimeout(t.ctx, t.Scaled(stepPatience))
	defer flipped()
	rule.FlipGet = func(key string) bool {
		if !slices.Contains(kinds, lab.KindOf(key)) {
			return false
		}
		t.noteFlipped(key)
		flipped()
		return true
	}
	defer t.Store.Impose(rule)()
	t.Stir()
	<-patience.Done()
	if !errors.Is(patience.Err(), context.Canceled) {
		return fmt.Errorf("%w: no node read any of %v", errWithheld, kinds)
	}
	t.Hold()
	return nil
}

func (t *Turn) noteFlipped(key string) {
	t.History.Add(history.Op{Kind: history.Hit, Client: "store", Value: "flip-" + string(lab.KindOf(key)), Note: key})
}

func flipCopies(t *Turn) error {
	keys, err := t.ReadDamagedCopies(t.ctx)
	for _, key := range keys {
		t.noteFlipped(key)
	}
	if len(keys) == 0 {
		return errors.Join(fmt.Errorf("%w: no copy was damaged", errWithheld), err)
	}
	return nil
}

// slowTail lasts for two holds, as few requests meet it. Its delays straddle tarn.object.timeout.ms.
func slowTail(t *Turn) error {
	delay := time.Duration(2000+t.Rand.IntN(10000)) * time.Millisecond
	t.Notef("%v", delay)
	lift := t.Store.Impose(lab.StoreRule{Nodes: t.Members(), Chance: tailChance, Delay: delay})
	t.Stir()
	t.Hold()
	t.Stir()
	return t.During(lift)
}
