package flip

import (
	"bytes"
	"math/rand/v2"

	"github.com/tarnlog/tarn/storage/batch"
)

// field is a range of a batch's bytes. One that ends at 0 ends with the batch.
type field struct {
	name     string
	from, to int
}

// segmentKinds has a kind for each field that the checksum does not cover, as each is checked in another way.
func segmentKinds(pattern string) (kinds []Kind) {
	for _, f := range []field{
		{"base-offset", 0, 8}, {"batch-length", 8, 12}, {"leader-epoch", 12, 16}, {"magic", 16, 17},
		{"batch-header", 17, batch.HeaderBytes}, {"records", batch.HeaderBytes, 0},
	} {
		kinds = append(kinds, Kind{Name: f.name, pattern: pattern, aim: f.aim, holds: bytes.Contains, travels: true})
	}
	return kinds
}

// aim often takes the last batch, which no other follows to show up a wrong header.
func (f field) aim(random *rand.Rand, segment []byte) (spot, bool) {
	var starts []int
	end := 0
	for b, rest, err := batch.Next(segment); err == nil; b, rest, err = batch.Next(rest) {
		starts, end = append(starts, end), end+len(b)
	}
	if len(starts) == 0 {
		return spot{}, false
	}
	chosen := len(starts) - 1
	if random.IntN(3) > 0 {
		chosen = random.IntN(len(starts))
	}
	s := spot{from: starts[chosen], to: append(starts, end)[chosen+1], mask: anyMask(random)}
	first, limit := s.from+f.from, s.from+f.to
	if f.to == 0 {
		limit = s.to
	}
	if first == limit {
		return spot{}, false // Log compaction has left the batch without records.
	}
	s.at = first + random.IntN(limit-first)
	if f.to != 0 && random.IntN(3) == 0 {
		s.at = limit - 1 // A number that is only a little wrong is the hardest to notice.
	}
	return s, true
}
