package catalog_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
)

func TestADataFileOfAnySizeCanBeRead(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, warehouse := catalogtest.New(dir)
	sparse, err := os.Create(filepath.Join(dir, "large.parquet"))
	require.NoError(t, err)
	_, err = sparse.WriteAt([]byte("PAR1"), catalog.MaxFileBytes)
	require.NoError(t, err)
	require.NoError(t, sparse.Close())

	file, err := warehouse.Files(t.Context(), warehouse.URL()).Open(warehouse.URL() + "/large.parquet")
	require.NoError(t, err)
	end := make([]byte, 4)
	_, err = file.ReadAt(end, catalog.MaxFileBytes)
	require.NoError(t, err)
	require.Equal(t, "PAR1", string(end))
}
