package schemas

import "math/big"

const (
	maxDecimalBytes = 1024 // Printing one takes more than linear time.
	maxDecimalScale = 1000
)

// twosComplement reads a big-endian signed integer.
func twosComplement(raw []byte) *big.Int {
	value := new(big.Int).SetBytes(raw)
	if len(raw) > 0 && raw[0] >= 0x80 {
		value.Sub(value, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	return value
}

// decimalText spells out a decimal. It reports false for one that has thousands of digits.
func decimalText(raw []byte, scale int32) ([]byte, bool) {
	if len(raw) > maxDecimalBytes || scale > maxDecimalScale || scale < -maxDecimalScale {
		return nil, false
	}
	value := new(big.Rat).SetInt(twosComplement(raw))
	unit := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(scale, -scale))), nil))
	if scale > 0 {
		unit.Inv(unit)
	}
	return []byte(value.Mul(value, unit).FloatString(int(max(scale, 0)))), true
}
