package node

import (
	"cmp"
	"fmt"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/s3"
)

// OpenStore returns the object store that the settings describe, without touching it. Compacted
// objects lie beside the WAL, unless they are given a bucket or a prefix of their own. dial may be nil.
func OpenStore(v *settings.Values, dial Dialer) (object.Store, error) {
	bucket, path := settings.UrsaStorageS3Bucket.Of(v), settings.UrsaStoragePath.Of(v)
	compactedBucket, compactedPath := settings.UrsaStorageCompactionBucket.Of(v), settings.UrsaStorageCompactionPrefix.Of(v)
	store, err := openLocation(v, bucket, path, dial)
	if err != nil || (compactedBucket == "" && compactedPath == "") {
		return store, err
	}
	compacted, err := openLocation(v, cmp.Or(compactedBucket, bucket), cmp.Or(compactedPath, path), dial)
	return object.Split(isLongLived, compacted, store), err
}

func openLocation(v *settings.Values, bucket, path string, dial Dialer) (object.Store, error) {
	if settings.UrsaStorageBackendType.Of(v) == "LOCAL" {
		return object.NewDirWithSecrets(path, backup.KeyPattern), nil
	}
	return openBucket(v, bucket, path, dial)
}

func openBucket(v *settings.Values, bucket, path string, dial Dialer) (object.Store, error) {
	store, err := s3.New(s3.Config{
		Bucket: bucket, Prefix: path, Dial: dial,
		Region: settings.UrsaStorageS3Region.Of(v), Endpoint: settings.UrsaStorageS3Endpoint.Of(v),
		AccessKey: settings.UrsaStorageS3AccessKey.Of(v), SecretKey: settings.UrsaStorageS3SecretKey.Of(v),
		SessionToken: settings.UrsaStorageS3SessionToken.Of(v), PathStyle: settings.UrsaStorageS3PathStyleAccess.Of(v),
		AWSSources: settings.UrsaStorageS3CredentialsSource.Of(v) == settings.AWSCredentials,
	})
	if err != nil {
		return nil, fmt.Errorf("ursa.storage.s3: %w", err)
	}
	return store, nil
}
