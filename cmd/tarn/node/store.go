package node

import (
	"fmt"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/azure"
	"github.com/tarnlog/tarn/storage/object/gcs"
	"github.com/tarnlog/tarn/storage/object/s3"
)

// OpenStore returns the object store that the settings describe, without touching it. Compacted
// objects lie beside the WAL, unless they are given a bucket or a prefix of their own. dial may be nil.
func OpenStore(v *settings.Values, dial Dialer) (object.Store, error) {
	store, err := OpenPlace(v, v.WALPlace(), dial)
	if err != nil || (settings.UrsaStorageCompactionBucket.Of(v) == "" && settings.UrsaStorageCompactionPrefix.Of(v) == "") {
		return store, err
	}
	compacted, err := OpenPlace(v, v.CompactedPlace(), dial)
	return object.Split(isLongLived, compacted, store), err
}

// OpenPlace returns the objects in one directory or under one prefix, without touching them. dial may be nil.
func OpenPlace(v *settings.Values, place settings.Place, dial Dialer) (store object.Store, err error) {
	endpoint := settings.UrsaStorageS3Endpoint.Of(v)
	switch place.Backend {
	case settings.LocalBackend:
		store = object.NewDirWithSecrets(place.Path, backup.KeyPattern)
	case settings.GCSBackend:
		store, err = gcs.New(gcs.Config{
			Bucket: place.Bucket, Prefix: place.Path, Endpoint: endpoint, Dial: dial,
			Anonymous: settings.UrsaStorageGCSCredentialsSource.Of(v) == settings.NoCredentials,
		})
	case settings.AzureBackend:
		account, container := place.AzureNames()
		store, err = azure.New(azure.Config{
			Account: account, Container: container, Prefix: place.Path, Endpoint: endpoint, Dial: dial,
			AccountKey: settings.UrsaStorageAzureAccountKey.Of(v), SASToken: settings.UrsaStorageAzureSASToken.Of(v),
		})
	default:
		config := v.S3Access(place.Bucket, place.Path)
		config.Dial = dial
		store, err = s3.New(config)
	}
	if err != nil {
		return nil, fmt.Errorf("the ursa.storage settings for %s: %w", place.Backend, err)
	}
	return store, nil
}
