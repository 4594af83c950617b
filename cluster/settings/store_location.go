package settings

import "cmp"

// StoreLocation names the node's object store for people.
func (v *Values) StoreLocation() string {
	bucket, path := UrsaStorageS3Bucket.Of(v), UrsaStoragePath.Of(v)
	compactedBucket := cmp.Or(UrsaStorageCompactionBucket.Of(v), bucket)
	compactedPath := cmp.Or(UrsaStorageCompactionPrefix.Of(v), path)
	name := func(bucket, path string) string {
		if UrsaStorageBackendType.Of(v) == "LOCAL" {
			return "the folder " + path
		}
		return "s3://" + bucket + "/" + path
	}
	if compactedBucket == bucket && compactedPath == path {
		return name(bucket, path)
	}
	return name(bucket, path) + " with " + name(compactedBucket, compactedPath)
}
