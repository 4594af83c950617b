package node

import (
	"maps"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/storemark"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/protocol/iceberg"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/s3"
	"github.com/tarnlog/tarn/storage/packed"
)

// tablesFolder is the default warehouse, under the cluster's id.
const tablesFolder = "/tables/"

// isLongLived picks the keys that go where compacted objects do.
func isLongLived(key string) bool {
	_, rest, _ := strings.Cut(key, "/")
	return packed.IsKey(key) || storemark.IsBesideCompacted(key) || strings.HasPrefix("/"+rest, tablesFolder)
}

// tablesConfig finds the warehouse, without touching it. store is the node's own.
func (n *Node) tablesConfig(store object.Store) (config actors.TablesConfig, err error) {
	if store == nil {
		return config, nil
	}
	v := n.values
	config.Registry, err = n.schemaRegistry()
	if err != nil {
		return config, err
	}
	timeout, url := settings.TarnObjectTimeout.Of(v), settings.TarnIcebergWarehouse.Of(v)
	config.CatalogURL = strings.TrimRight(settings.TarnIcebergAdvertisedURI.Of(v), "/")
	if config.CatalogURL == "" && n.URL() != "" {
		config.CatalogURL = n.URL() + iceberg.Root
	}
	if config.CatalogURL != "" && n.httpSecurity.Authenticates {
		config.TokenURL = config.CatalogURL + strings.TrimPrefix(iceberg.TokenPath, iceberg.Root)
	}
	if v.UsesS3Tables() {
		access := v.TableBucketAccess()
		access.Dial = n.options.Dial
		buckets, err := s3.NewTableBuckets(access)
		config.Warehouse = func(string, object.Store) *catalog.Warehouse { return catalog.NewManagedWarehouse(buckets, timeout) }
		return config, err
	}
	if url == "" {
		url, err = longLivedURL(v)
		config.Warehouse = func(clusterID string, store object.Store) *catalog.Warehouse {
			return catalog.NewWarehouse(store, clusterID+tablesFolder, strings.TrimSuffix(url, "/")+"/"+clusterID+tablesFolder, timeout)
		}
		return config, err
	}
	place, _ := settings.PlaceAt(url) // The setting's own check has accepted it.
	if place.Backend == settings.LocalBackend {
		store = object.NewDir(place.Path)
	} else {
		store, err = OpenPlace(v, place, n.options.Dial)
	}
	if err != nil {
		return config, err
	}
	if n.options.WrapStore != nil {
		store = n.options.WrapStore(store)
	}
	config.Warehouse = func(string, object.Store) *catalog.Warehouse { return catalog.NewWarehouse(store, "", url, timeout) }
	return config, nil
}

// longLivedURL returns where compacted objects lie, as engines name it.
func longLivedURL(v *settings.Values) (string, error) {
	place := v.CompactedPlace()
	if place.Backend != settings.LocalBackend {
		return v.BucketURL(place), nil
	}
	absolute, err := filepath.Abs(place.Path)
	return "file://" + filepath.ToSlash(absolute), err
}

// WarehouseURL returns where tables lie, but for the cluster's own folder in the default warehouse.
func WarehouseURL(v *settings.Values) string {
	warehouse := settings.TarnIcebergWarehouse.Of(v)
	if warehouse == "" {
		warehouse, _ = longLivedURL(v) // It fails only without a working directory.
	}
	return warehouse
}

// engineDefaults returns the properties with which engines reach the warehouse, if it is in a bucket.
func engineDefaults(v *settings.Values) map[string]string {
	storage, inBucket := v.EngineStorage(WarehouseURL(v))
	if !inBucket {
		return nil
	}
	defaults := map[string]string{}
	switch storage.Place.Backend {
	case settings.GCSBackend:
		defaults["gcs.service.host"] = storage.Endpoint
	case settings.AzureBackend:
		defaults["adls.account-name"], _ = storage.Place.AzureNames()
	default:
		defaults["s3.endpoint"] = storage.Endpoint
		defaults["s3.region"], defaults["client.region"] = storage.Region, storage.Region
		defaults["s3.path-style-access"] = strconv.FormatBool(storage.PathStyle)
	}
	maps.DeleteFunc(defaults, func(_, value string) bool { return value == "" })
	return defaults
}

func (n *Node) catalogRoutes() http.Handler {
	v, storage := n.values, engineDefaults(n.values)
	image := func() *metadata.Image { return n.system.View().Image }
	return iceberg.Handler(iceberg.Config{Token: settings.TarnIcebergCatalogToken.Of(v), Storage: storage, Image: image, Catalog: func() (*catalog.Builtin, error) {
		if !n.serving.Load() {
			return nil, errNotServing
		}
		if builtin := n.system.Catalog(); builtin != nil {
			return builtin, nil
		}
		return nil, iceberg.ErrOff
	}})
}
