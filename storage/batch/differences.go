package batch

import "bytes"

// Parts is a set of the parts of a batch.
type Parts uint8

// The parts of a batch, in order. The checksum covers only the last.
const (
	InBaseOffset Parts = 1 << iota
	InLength
	InLeaderEpoch
	InMagic
	InChecksum
	InContent
)

// Differences returns the parts in which b differs from other bytes of the same length.
func (b Batch) Differences(other []byte) (differing Parts) {
	borders := []int{baseOffsetAt, lengthAt, leaderEpochAt, magicAt, checksumAt, attributesAt, len(b)}
	for i, from := range borders[:len(borders)-1] {
		if to := borders[i+1]; !bytes.Equal(b[from:to], other[from:to]) {
			differing |= 1 << i
		}
	}
	return differing
}
