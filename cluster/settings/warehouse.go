package settings

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/storage/object/s3"
)

// clusterFolder matches a path in the store that lies under a cluster's id, and captures the folder there.
var clusterFolder = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]{20}[AQgw]/([^/]*)`)

// warehouseIsApart reports whether the catalog can reach nothing but tables through the warehouse.
func warehouseIsApart(v *Values) bool {
	warehouse := TarnIcebergWarehouse.Of(v)
	if folder, local := strings.CutPrefix(warehouse, "file://"); local {
		warehouse = folderURL(folder)
	} else if key, inBucket := strings.CutPrefix(warehouse, "s3://"); inBucket {
		warehouse = bucketURL(key, "")
	} else {
		return true
	}
	bucket, wal := UrsaStorageS3Bucket.Of(v), UrsaStoragePath.Of(v)
	compacted := cmp.Or(UrsaStorageCompactionPrefix.Of(v), wal)
	var stores []string
	if UrsaStorageBackendType.Of(v) == "S3" {
		stores = []string{bucketURL(bucket, wal), bucketURL(cmp.Or(UrsaStorageCompactionBucket.Of(v), bucket), compacted)}
	} else if wal != "" {
		stores = []string{folderURL(wal), folderURL(compacted)}
	}
	return !slices.ContainsFunc(stores, func(store string) bool {
		rest, inside := strings.CutPrefix(warehouse, store)
		under := clusterFolder.FindStringSubmatch(rest)
		return strings.HasPrefix(store, warehouse) || (inside && under != nil && under[1] != "tables")
	}) && !slices.ContainsFunc(append([]string{v.node.MetadataDir}, v.node.LogDirs...), func(dir string) bool {
		return dir != "" && (strings.HasPrefix(folderURL(dir), warehouse) || strings.HasPrefix(warehouse, folderURL(dir)))
	})
}

func bucketURL(bucket, prefix string) string { return "s3://" + path.Join(bucket, prefix) + "/" }

// folderURL spells a directory in one way, through the links in as much of its path as exists.
func folderURL(folder string) string {
	existing, _ := filepath.Abs(folder) // Without a working directory, the folder cannot be opened either.
	for rest := ""; ; existing, rest = filepath.Dir(existing), filepath.Join(filepath.Base(existing), rest) {
		resolved, err := filepath.EvalSymlinks(existing)
		if err == nil || existing == filepath.Dir(existing) {
			return "file://" + strings.TrimSuffix(filepath.ToSlash(filepath.Join(resolved, rest)), "/") + "/"
		}
	}
}

// EngineStorage is how query engines reach the bucket that holds the warehouse. It has no secret.
type EngineStorage struct {
	Endpoint string // Empty for Amazon's own.
	Region   string
	// PathStyle says that the bucket's name goes in the URL's path, and not in the host name.
	PathStyle bool
}

// EngineStorage returns that for a warehouse's URL, or false if the warehouse is a directory.
func (v *Values) EngineStorage(warehouse string) (EngineStorage, bool) {
	location, inBucket := strings.CutPrefix(warehouse, "s3://")
	if !inBucket {
		return EngineStorage{}, false
	}
	storage := EngineStorage{
		Endpoint: cmp.Or(TarnIcebergAdvertisedS3Endpoint.Of(v), UrsaStorageS3Endpoint.Of(v)),
		Region:   UrsaStorageS3Region.Of(v),
	}
	bucket, _, _ := strings.Cut(location, "/")
	storage.PathStyle = UrsaStorageS3PathStyleAccess.Of(v) || !s3.TakesBucketInHostName(storage.Endpoint, bucket)
	return storage, true
}
