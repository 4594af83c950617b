package bucket

import (
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

const (
	// A damaged object is left alone for a pause that doubles, and then tried again. It may have been mended,
	// or have been damaged only on its way here.
	shortestPause, longestPause = 2 * time.Second, 5 * time.Minute
	// damageMemory is how long after its last failure an object counts as damaged.
	damageMemory = 2 * longestPause
	maxDamaged   = 100_000
	maxNamed     = 100 // In the metric.
)

var damagedObject = prometheus.NewDesc("tarn_damaged_object",
	"1 for each indexed object, up to 100, that this node has lately found damaged or missing.", []string{"key"}, nil)

// Damage is the objects that a node has lately found damaged or missing. It logs them, and is the
// collector of the metric that names them. It is safe for concurrent use.
type Damage struct {
	ClusterID string
	Log       zerolog.Logger
	// Indexed reports whether any index still points to an object. One that was replaced while it
	// was being read is rightly missing.
	Indexed func(sequencer.Object) bool

	mu    sync.Mutex
	found map[sequencer.Object]failure
}

// failure is the start of an object's latest pause.
type failure struct {
	at    time.Time
	pause time.Duration
}

// note records err if it is a DamageError, and returns it.
func (d *Damage) note(err error) error {
	damage, ok := errors.AsType[*DamageError](err)
	if !ok || d == nil || !d.Indexed(damage.Object) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.found == nil || len(d.found) >= maxDamaged {
		d.found = map[sequencer.Object]failure{}
	}
	if last := d.found[damage.Object]; time.Since(last.at) >= last.pause {
		d.found[damage.Object] = failure{at: time.Now(), pause: min(max(2*last.pause, shortestPause), longestPause)}
		d.Log.Error().Err(damage).Msg("the records in a part of the bucket cannot be read")
	}
	return err
}

// Recent returns the objects that are not worth trying yet.
func (d *Damage) Recent() map[sequencer.Object]bool {
	objects := map[sequencer.Object]bool{}
	for o, last := range d.remembered() {
		if time.Since(last.at) < last.pause {
			objects[o] = true
		}
	}
	return objects
}

func (d *Damage) remembered() map[sequencer.Object]failure {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.found, func(o sequencer.Object, last failure) bool {
		return time.Since(last.at) >= damageMemory || !d.Indexed(o)
	})
	return maps.Clone(d.found)
}

// Describe is for Prometheus.
func (d *Damage) Describe(descriptions chan<- *prometheus.Desc) { descriptions <- damagedObject }

// Collect is for Prometheus. An object stays in the metric while its next try is due.
func (d *Damage) Collect(metrics chan<- prometheus.Metric) {
	named := 0
	for o := range d.remembered() {
		if named++; named <= maxNamed {
			metrics <- prometheus.MustNewConstMetric(damagedObject, prometheus.GaugeValue, 1, o.Key(d.ClusterID))
		}
	}
}
