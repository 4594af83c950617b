package settings

import (
	"cmp"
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
	place, isSet := PlaceAt(TarnIcebergWarehouse.Of(v))
	if !isSet {
		return true
	}
	warehouse := v.placeURL(place)
	var stores []string
	if wal := v.WALPlace(); wal.Backend != LocalBackend || wal.Path != "" {
		stores = []string{v.placeURL(wal), v.placeURL(v.CompactedPlace())}
	}
	return !slices.ContainsFunc(stores, func(store string) bool {
		rest, inside := strings.CutPrefix(warehouse, store)
		under := clusterFolder.FindStringSubmatch(rest)
		return strings.HasPrefix(store, warehouse) || (inside && under != nil && under[1] != "tables")
	}) && !slices.ContainsFunc(append([]string{v.node.MetadataDir}, v.node.LogDirs...), func(dir string) bool {
		return dir != "" && (strings.HasPrefix(folderURL(dir), warehouse) || strings.HasPrefix(warehouse, folderURL(dir)))
	})
}

// placeURL spells a place in one way, with a final slash.
func (v *Values) placeURL(p Place) string {
	if p.Backend == LocalBackend {
		return folderURL(p.Path)
	}
	return v.BucketURL(p) + "/"
}

// warehouseIsReachable reports whether the node's settings for its store can also lead to the warehouse.
func warehouseIsReachable(v *Values) bool {
	place, isSet := PlaceAt(TarnIcebergWarehouse.Of(v))
	backend := UrsaStorageBackendType.Of(v)
	if !isSet || !UrsaStorageEnable.Of(v) || place.Backend == LocalBackend {
		return true
	}
	return place.Backend == backend || (place.Backend == S3Backend && backend == LocalBackend)
}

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

// UsesS3Tables reports whether the catalog is that of Amazon S3 Tables, reached directly or through Glue.
func (v *Values) UsesS3Tables() bool {
	service := TarnIcebergCatalogSigningName.Of(v)
	return service == "s3tables" || service == GlueService && strings.Contains(TarnIcebergCatalogName.Of(v), "s3tablescatalog/")
}

// GlueService is the name for which requests to AWS Glue are signed.
const GlueService = "glue"

// CatalogRegion returns the region of a catalog in AWS.
func (v *Values) CatalogRegion() string {
	return cmp.Or(TarnIcebergCatalogSigningRegion.Of(v), s3.RegionOf(TarnIcebergCatalogURI.Of(v)), v.S3Access("", "").EffectiveRegion())
}

// TableBucketAccess returns how the buckets of S3 Tables are reached. They are in their catalog's region, and it decides
// their encryption.
func (v *Values) TableBucketAccess() s3.Config {
	access := v.S3Access("", "")
	access.Region, access.Encryption = v.CatalogRegion(), ""
	if named := s3.RegionOfStore(access.Endpoint); named != "" && named != access.Region {
		access.Endpoint = ""
	}
	return access
}

// EngineStorage is how query engines reach the bucket that holds the warehouse. It has no secret.
type EngineStorage struct {
	Place    Place
	Endpoint string // Empty for the cloud's own.
	// Region and PathStyle are for S3. PathStyle says that the bucket's name goes in the URL's path, and
	// not in the host name.
	Region    string
	PathStyle bool
}

// EngineStorage returns that for a warehouse's URL, or false if the warehouse is a directory.
func (v *Values) EngineStorage(warehouse string) (EngineStorage, bool) {
	place, known := PlaceAt(warehouse)
	if !known || place.Backend == LocalBackend {
		return EngineStorage{}, false
	}
	storage := EngineStorage{Place: place, Endpoint: cmp.Or(TarnIcebergAdvertisedS3Endpoint.Of(v), UrsaStorageS3Endpoint.Of(v))}
	if place.Backend == S3Backend {
		access := v.S3Access(place.Bucket, place.Path)
		if v.UsesS3Tables() {
			access = v.TableBucketAccess()
			storage.Endpoint = cmp.Or(TarnIcebergAdvertisedS3Endpoint.Of(v), access.Endpoint)
		}
		storage.Region = access.EffectiveRegion()
		access.Region, access.Endpoint = storage.Region, storage.Endpoint
		storage.PathStyle = !access.BucketInHostName()
	}
	return storage, true
}
