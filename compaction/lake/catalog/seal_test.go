package catalog

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAValueInTheFooterThatLooksLikeASealDoesNotMakeAFileDamaged(t *testing.T) {
	const footer = 100
	file := slices.Concat(make([]byte, footer), parquetSealHead(footer), make([]byte, 50))
	sealParquet(file, footer)
	require.NoError(t, checkSeal("sound.parquet", file))
	file[0] ^= 1
	require.ErrorIs(t, checkSeal("flipped.parquet", file), ErrDamaged)
}
