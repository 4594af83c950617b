package batch

import "hash/crc32"

// Below shortcutBytes, reading a batch is quicker than the arithmetic that avoids it.
const shortcutBytes = 4 << 10

// ExtendCRC returns the CRC-32C of some bytes followed by b, given theirs. It takes a long batch's own
// checksum on trust, and reads only the header. So the result holds only while that checksum does.
func (b Batch) ExtendCRC(crc uint32) uint32 {
	if len(b) < shortcutBytes {
		return crc32.Update(crc, castagnoli, b)
	}
	// A CRC is a remainder of polynomials, so crc(A B) = crc(A)·x^(bits of B) + crc(B).
	crc = crc32.Update(crc, castagnoli, b[:attributesAt])
	for i, length := 0, len(b)-attributesAt; length > 0; i, length = i+1, length>>1 {
		if length&1 == 1 {
			crc = multiply(crc, shifts[i])
		}
	}
	return crc ^ uint32(b.int32At(checksumAt))
}

// shifts[i] is x to the power of the bits in 2^i bytes.
var shifts = func() (powers [32]uint32) {
	powers[0] = 1 << (31 - 8)
	for i := 1; i < len(powers); i++ {
		powers[i] = multiply(powers[i-1], powers[i-1])
	}
	return powers
}()

// multiply works modulo the Castagnoli polynomial. As in package crc32, the highest bit is x^0.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.Castagnoli*(b&1)
	}
	return product
}
