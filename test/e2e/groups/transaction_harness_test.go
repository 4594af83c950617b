package groups

import (
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

// batchesIn splits what a fetch has brought, which must be something.
func batchesIn(t require.TestingT, fetched []byte) (batches []batch.Batch) {
	for len(batches) == 0 || len(fetched) > 0 {
		b, rest, err := batch.Next(fetched)
		require.NoError(t, err)
		batches, fetched = append(batches, b), rest
	}
	return batches
}
