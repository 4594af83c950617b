package retention_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/retention"
)

const nowMs = 1000

// units returns one unit of 10 offsets and 100 bytes for each age.
func units(divisible bool, agesMs ...int64) (all []retention.Unit) {
	for i, age := range agesMs {
		all = append(all, retention.Unit{
			End: batch.Offset(10 * (i + 1)), LatestMs: nowMs - age, BytesAfter: int64(100 * (len(agesMs) - i - 1)),
			Divisible: divisible,
		})
	}
	return all
}

func byAge(ms int64) retention.Limits     { return retention.Limits{Ms: ms, Bytes: -1} }
func bySize(bytes int64) retention.Limits { return retention.Limits{Ms: -1, Bytes: bytes} }

func TestTheFloorOfAPartition(t *testing.T) {
	type hold = retention.Hold
	none := retention.Unlimited
	for name, c := range map[string]struct {
		limits         retention.Limits
		hold           *hold
		whole, divided batch.Offset
	}{
		"no limits":                 {none, nil, 0, 0},
		"the largest limit":         {byAge(math.MaxInt64), nil, 0, 0},
		"age":                       {byAge(299), nil, 20, 20},
		"exactly the age":           {byAge(300), nil, 10, 10},
		"all too old":               {byAge(0), nil, 40, 40},
		"size":                      {bySize(200), nil, 20, 20},
		"never less than the size":  {bySize(201), nil, 10, 10},
		"whichever goes further":    {retention.Limits{Ms: 350, Bytes: 100}, nil, 30, 30},
		"held":                      {byAge(0), &hold{From: 15, Caps: none}, 10, 15},
		"held from the beginning":   {byAge(0), &hold{Caps: none}, 0, 0},
		"read, but not expired":     {byAge(350), &hold{From: 35, Caps: none}, 10, 10},
		"past the cap on size":      {byAge(0), &hold{From: 5, Caps: bySize(200)}, 20, 20},
		"past a cap and no limit":   {none, &hold{Caps: bySize(0)}, 0, 0},
		"old, but only lately held": {byAge(0), &hold{From: 5, Caps: byAge(150)}, 0, 5},
		"old, and held for long":    {byAge(0), &hold{From: 5, Caps: byAge(150), ServedTo: 25}, 20, 25},
		"held for long, but young":  {byAge(0), &hold{From: 5, Caps: byAge(350), ServedTo: 40}, 10, 10},
		"yielding one unit":         {byAge(0), &hold{From: 15, Caps: none, Yield: true}, 20, 20},
		"yielding only the expired": {byAge(350), &hold{From: 15, Caps: none, Yield: true}, 10, 10},
	} {
		for divisible, want := range map[bool]batch.Offset{false: c.whole, true: c.divided} {
			all := slices.Values(units(divisible, 400, 300, 200, 100))
			assert.Equal(t, want, retention.Floor(all, c.limits, c.hold, nowMs), "%s, divisible: %v", name, divisible)
		}
	}
}

func TestAYoungUnitKeepsTheOldOnesAfterIt(t *testing.T) {
	assert.EqualValues(t, 10, retention.Floor(slices.Values(units(false, 400, 100, 400)), byAge(200), nil, nowMs))
}
