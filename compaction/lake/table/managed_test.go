package table

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
	"github.com/tarnlog/tarn/storage/object"
)

type managedFiles struct {
	object.Store
	root string
}

func (m managedFiles) Size(_ context.Context, key string) (int64, error) {
	info, err := os.Stat(filepath.Join(m.root, key))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, object.ErrNotFound
	}
	return info.Size(), err
}

// bucketPerTable chooses locations as S3 Tables does.
type bucketPerTable struct{ catalog.Catalog }

func (b bucketPerTable) Create(ctx context.Context, name catalog.Name, d catalog.Definition) (*catalog.Table, error) {
	d.Location = "s3://" + name[len(name)-1] + "--table-s3"
	return b.Catalog.Create(ctx, name, d)
}

func newManagedRig(t *testing.T) *rig {
	r := newRig(t, "json")
	warehouse := catalog.NewManagedWarehouse(managedFiles{object.NewDir(r.dir), r.dir}, time.Minute)
	r.builtin = catalogtest.In(warehouse)
	r.Lake = Lake{Catalog: bucketPerTable{r.builtin}, Warehouse: warehouse}
	return r
}

// losing is a catalog in which another writer always commits first.
type losing struct{ catalog.Catalog }

func (losing) Commit(context.Context, catalog.Change) (*catalog.Table, error) {
	return nil, catalog.ErrConflict
}

func TestAManagedTablesWideningKeepsItsWorkWhenItsCommitLoses(t *testing.T) {
	r := newManagedRig(t)
	r.commitEach(`{"price":10}`, `{"price":11}`)
	r.produce(0, `{"price":2.5}`)
	r.stepUntil(1)
	usual := r.Catalog
	r.Catalog = losing{usual}
	_, err := r.Append(t.Context(), r.now())
	require.ErrorIs(t, err, catalog.ErrConflict)
	files := len(r.files(".parquet"))

	r.Catalog = usual
	r.catchUp()
	require.Len(t, r.files(".parquet"), files+1, "only the new record's is written")
	r.requireValues("price float64", `[{"price":10},{"price":11},{"price":2.5}]`)
}

func TestATableIsWrittenWidenedAndTidiedWhereNothingCanBeListedOrDeleted(t *testing.T) {
	r := newManagedRig(t)
	r.commitEach(`{"price":10}`, `{"price":11}`, `not JSON`, `{"price":12}`)
	r.produce(0, `{"price":2.5}`)
	r.stepUntil(1)
	r.restart()
	r.catchUp()
	require.NoError(t, r.Tidy(t.Context(), keeping(1)))

	r.Warehouse = catalog.NewManagedWarehouse(managedFiles{object.NewDir(r.dir), r.dir}, time.Minute) // It knows no sizes.
	r.requireValues("price float64", `[{"price":10},{"price":11},{"price":12},{"price":2.5}]`)
	r.requireEachOnce()
	_, err := r.Warehouse.Path("s3://another-bucket/f")
	require.ErrorIs(t, err, catalog.ErrOutside)
}
