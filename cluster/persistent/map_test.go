package persistent_test

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tarnlog/tarn/cluster/persistent"
)

type version struct {
	shared persistent.ByName[int]
	plain  map[string]int
}

func numbered(count int) version {
	plain := map[string]int{}
	for i := range count {
		plain[strconv.Itoa(i)] = i
	}
	return version{persistent.Collect[persistent.Alphabetical](maps.All(plain)), plain}
}

func (v version) check(t require.TestingT) {
	require.Equal(t, len(v.plain), v.shared.Len())
	require.True(t, maps.Equal(v.plain, maps.Collect(v.shared.All())))
	require.True(t, slices.IsSorted(slices.Collect(v.shared.Keys())))
}

func TestEveryVersionKeepsItsEntries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{0, 3, 31, 600}).Draw(t, "size")
		versions := []version{numbered(size)}
		for step := range 40 {
			from := rapid.SampledFrom(versions).Draw(t, "from")
			key := strconv.Itoa(rapid.IntRange(0, size+5).Draw(t, "key"))
			next := version{from.shared.With(key, step), maps.Clone(from.plain)}
			next.plain[key] = step
			if rapid.Bool().Draw(t, "remove") {
				next.shared = from.shared.Without(key)
				delete(next.plain, key)
			}
			value, found := next.shared.Lookup(key)
			wanted, present := next.plain[key]
			require.Equal(t, present, found)
			require.Equal(t, wanted, value)
			versions = append(versions, next)
		}
		for _, v := range versions {
			v.check(t)
		}
	})
}

func TestASnapshotOutlivesTheEditorsChanges(t *testing.T) {
	var editor persistent.Editor[string, int, persistent.Alphabetical]
	plain := map[string]int{}
	var versions []version
	for i := range 3000 {
		added, removed := strconv.Itoa(i*7%1000), strconv.Itoa(i*13%1500)
		editor.Set(added, i)
		plain[added] = i
		editor.Delete(removed)
		delete(plain, removed)
		if i%100 == 0 {
			versions = append(versions, version{editor.Snapshot(), maps.Clone(plain)})
		}
	}
	for _, v := range versions {
		v.check(t)
	}
}

func TestGoroutinesMayDeriveFromOneVersionAtOnce(t *testing.T) {
	base := numbered(500)
	var derived sync.WaitGroup
	for i := range 4 {
		derived.Go(func() {
			own := base.shared.With("7", -i).Without("8")
			assert.Equal(t, -i, own.Get("7"))
		})
	}
	derived.Wait()
	base.check(t)
}
