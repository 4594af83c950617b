package bucket

import (
	"slices"
	"sync"
	"time"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
)

const (
	// What is known of an object is forgotten after one or two periods, and sooner if there is this much to remember.
	demandPeriod    = 15 * time.Second
	maxDemandRanges = 1 << 18

	// A WAL object comes whole at its second miss, if one part in wholeShare of it has been wanted by then.
	wholeShare = 8
	// From an object's third miss on, its GETs reach this far round what is wanted, and four times as far each time.
	firstReachBytes = 64 << 10
	// A planned GET is made twice at most, which allows for a failure. After that its bytes evidently do not
	// stay in the cache until they are read, so readers get only what they have asked for since.
	triesPerGet = 2
)

// demand chooses what to download when a reader misses the cache. An object holds many partitions, so a GET for each
// would take too many requests, and a GET of it all too many bytes. Readers therefore say what they are about to
// want, and the first to miss fetches it for all. It is safe for concurrent use, and its zero value is ready.
type demand struct {
	mu                sync.Mutex
	current, previous map[sequencer.Object]*objectDemand
	began             time.Time // The current period.
	ranges            int       // Those added in it.
}

// objectDemand is what is known of the readers of one object.
type objectDemand struct {
	wanted      []object.Range // Those that no planned GET covers.
	planned     []plannedGet
	plans       int   // How often a miss was not foreseen.
	wantedBytes int64 // In all those plans.
}

type plannedGet struct {
	object.Range
	tries int
}

func (g *plannedGet) isSpent() bool { return g.tries == triesPerGet }

// expect notes ranges that will soon be read.
func (d *demand) expect(o sequencer.Object, ranges ...object.Range) {
	d.mu.Lock()
	defer d.mu.Unlock()
	known := d.of(o)
	for _, wanted := range ranges {
		if get := known.getFor(wanted); get == nil || get.isSpent() {
			known.wanted = append(known.wanted, wanted)
			d.ranges++
		}
	}
}

// widen returns the range to download for one that has missed. It is no longer than maxBytes unless that one is.
func (d *demand) widen(o sequencer.Object, missed object.Range, maxBytes int64) object.Range {
	d.mu.Lock()
	defer d.mu.Unlock()
	get := d.choose(o, missed, maxBytes)
	if get == nil {
		return missed
	}
	get.tries++
	return get.Range
}

// foresee returns what widen would, without counting that as a try.
func (d *demand) foresee(o sequencer.Object, missed object.Range, maxBytes int64) object.Range {
	d.mu.Lock()
	defer d.mu.Unlock()
	if get := d.choose(o, missed, maxBytes); get != nil {
		return get.Range
	}
	return missed
}

// choose returns the GET that is to bring a range, or nil if it comes alone. The caller has d.mu.
func (d *demand) choose(o sequencer.Object, missed object.Range, maxBytes int64) *plannedGet {
	known := d.of(o)
	switch get := known.getFor(missed); {
	case get == nil:
		known.plan(o, missed, maxBytes)
	case !get.isSpent():
		return get
	case len(known.wanted) == 0:
		return nil
	default:
		known.add(cover(known.takeWanted(missed), maxBytes)...)
	}
	d.ranges++
	return known.getFor(missed)
}

// of returns what is known of an object. The caller has d.mu.
func (d *demand) of(o sequencer.Object) *objectDemand {
	if age := time.Since(d.began); age >= demandPeriod || d.ranges >= maxDemandRanges {
		d.previous, d.current = d.current, map[sequencer.Object]*objectDemand{}
		if age >= 2*demandPeriod {
			d.previous = nil
		}
		d.began, d.ranges = time.Now(), 0
	}
	if known := d.previous[o]; known != nil {
		return known
	}
	if d.current[o] == nil {
		d.current[o] = &objectDemand{}
	}
	return d.current[o]
}

// getFor returns the latest planned GET that covers a range, or nil.
func (d *objectDemand) getFor(wanted object.Range) *plannedGet {
	for i := range slices.Backward(d.planned) {
		if d.planned[i].Covers(wanted) {
			return &d.planned[i]
		}
	}
	return nil
}

// plan turns all that is wanted into GETs. Each further plan for an object shows that its readers come unannounced,
// so it reaches further round what is wanted.
func (d *objectDemand) plan(o sequencer.Object, missed object.Range, maxBytes int64) {
	wanted := d.takeWanted(missed)
	d.wantedBytes += totalLength(wanted)
	d.plans++

	size := int64(o.Bytes)
	if d.plans > 2 {
		wanted = aligned(wanted, min(firstReachBytes<<min(2*(d.plans-3), 16), maxBytes/2), size)
	}
	gets := cover(wanted, maxBytes)
	mostlyWanted := d.wantedBytes >= size/2 || d.plans > 1 && d.wantedBytes >= size/wholeShare
	nearlyWhole := totalLength(gets) >= size*3/4 // Compaction can use only a whole one.
	if !o.Packed() && size <= maxBytes && (mostlyWanted || nearlyWhole) {
		gets = []object.Range{{Length: size}}
	}
	d.add(gets...)
}

// takeWanted returns, in order, a range that has missed and all that were waiting for a plan.
func (d *objectDemand) takeWanted(missed object.Range) []object.Range {
	wanted := merged(append(d.wanted, missed))
	d.wanted = nil
	return wanted
}

func (d *objectDemand) add(gets ...object.Range) {
	for _, get := range gets {
		d.planned = append(d.planned, plannedGet{Range: get})
	}
}
