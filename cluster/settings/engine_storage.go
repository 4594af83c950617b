package settings

import (
	"cmp"
	"strings"

	"github.com/tarnlog/tarn/storage/object"
)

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
	storage.PathStyle = UrsaStorageS3PathStyleAccess.Of(v) || !object.TakesBucketInHostName(storage.Endpoint, bucket)
	return storage, true
}
