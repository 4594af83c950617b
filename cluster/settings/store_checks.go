package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	s3Prefix    = "ursa.storage.s3."
	gcsPrefix   = "ursa.storage.gcs."
	azurePrefix = "ursa.storage.azure."
)

// isBucketKey reports whether a name lies among the keys of some kind of bucket.
func isBucketKey(name string) bool {
	return strings.HasPrefix(name, s3Prefix) || strings.HasPrefix(name, gcsPrefix) || strings.HasPrefix(name, azurePrefix)
}

// checkStore refuses settings under which records would go elsewhere than the operator believes.
func checkStore(v *Values) error {
	if !v.node.Broker && !v.node.Compactor {
		return nil // It never touches the store, and may share its file with the brokers.
	}
	if !UrsaStorageEnable.Of(v) {
		return checkStoreIsMeantOff(v)
	}
	var faults []error
	if UrsaStorageBackendType.Of(v) == LocalBackend {
		faults = append(faults, checkStoreIsMeantLocal(v))
	} else if UrsaStorageS3SessionToken.Of(v) != "" && UrsaStorageS3AccessKey.Of(v) == "" {
		faults = append(faults, errors.New("ursa.storage.s3.session.token needs ursa.storage.s3.access.key"))
	}
	return errors.Join(faults...)
}

// checkDataDirIsChosen keeps the index of a store's records out of the default directory, which many
// systems empty when they start.
func checkDataDirIsChosen(v *Values) error {
	if !UrsaStorageEnable.Of(v) || LogDirs.IsSet(v) || MetadataLogDir.Of(v) != "" {
		return nil
	}
	return fmt.Errorf("log.dirs or metadata.log.dir must be set on a node with an object store, "+
		"or the index of its records would lie in the temporary folder %s", v.node.MetadataDir)
}

func checkStoreIsMeantOff(v *Values) error {
	var asking []string
	for _, key := range []*Key[string]{UrsaStorageS3Bucket, UrsaStoragePath} {
		if key.Of(v) != "" {
			asking = append(asking, key.Name())
		}
	}
	if UrsaStorageTopicDefaultEnable.Of(v) {
		asking = append(asking, UrsaStorageTopicDefaultEnable.Name())
	}
	if len(asking) == 0 || UrsaStorageEnable.IsSet(v) {
		return nil
	}
	return fmt.Errorf("%s is set, but ursa.storage.enable is not, so every record would stay on the brokers' disks: "+
		"set it to true, or to false if that is meant", asking[0])
}

func checkStoreIsMeantLocal(v *Values) error {
	if unused := v.unusedBucketKeys(); len(unused) > 0 && !UrsaStorageBackendType.IsSet(v) {
		return fmt.Errorf("%s is set, but ursa.storage.backend.type is not, so records would go to a local folder: "+
			"set it to S3, GCS or AZURE_BLOB, or to LOCAL if that is meant", unused[0])
	}
	for _, key := range []*Key[string]{UrsaStoragePath, UrsaStorageCompactionPrefix} {
		if strings.Contains(key.Of(v), "://") {
			return fmt.Errorf("%s is a URL, which would be taken for a local folder's name: "+
				"name a directory, or set ursa.storage.backend.type=S3 and ursa.storage.s3.bucket", key.Name())
		}
	}
	return nil
}

// storeLocationKeys lists the keys that were given and that say where the store is.
func (v *Values) storeLocationKeys() []string {
	others := []string{
		UrsaStorageBackendType.Name(), UrsaStoragePath.Name(),
		UrsaStorageCompactionBucket.Name(), UrsaStorageCompactionPrefix.Name(),
	}
	return slices.DeleteFunc(sortedKeys(v.static), func(name string) bool {
		return v.static[name] == "" || !isBucketKey(name) && !slices.Contains(others, name)
	})
}

// unusedBucketKeys lists the keys that were given and that do nothing with this kind of store.
func (v *Values) unusedBucketKeys() []string {
	return slices.DeleteFunc(v.storeLocationKeys(), v.usesStoreKey)
}

// reachesS3 reports whether the keys for S3 are in use. They lead to a warehouse in S3 and a catalog in AWS, wherever the store is.
func (v *Values) reachesS3() bool {
	return UrsaStorageBackendType.Of(v) == S3Backend || strings.HasPrefix(TarnIcebergWarehouse.Of(v), "s3://") ||
		TarnIcebergCatalogSigningName.Of(v) != ""
}

func (v *Values) usesStoreKey(name string) bool {
	backend, reachesS3 := UrsaStorageBackendType.Of(v), v.reachesS3()
	switch name {
	case UrsaStorageS3Bucket.Name(), UrsaStorageCompactionBucket.Name():
		return backend != LocalBackend
	case UrsaStorageS3Endpoint.Name():
		return backend != LocalBackend || reachesS3
	}
	switch {
	case strings.HasPrefix(name, gcsPrefix):
		return backend == GCSBackend
	case strings.HasPrefix(name, azurePrefix):
		return backend == AzureBackend
	case strings.HasPrefix(name, s3Prefix):
		return reachesS3
	}
	return true
}

// strayStoreKeys warns of the store's keys that the operator's own choice has left without effect.
func (v *Values) strayStoreKeys() (notices []Notice) {
	var unused []string
	var cause string
	switch {
	case !v.node.Broker && !v.node.Compactor:
	case !UrsaStorageEnable.Of(v):
		unused, cause = v.storeLocationKeys(), "ursa.storage.enable is false"
		if UrsaStorageTopicDefaultEnable.Of(v) {
			unused = append(unused, UrsaStorageTopicDefaultEnable.Name())
		}
	default:
		unused, cause = v.unusedBucketKeys(), "ursa.storage.backend.type is "+UrsaStorageBackendType.Of(v)
	}
	for _, name := range unused {
		notices = append(notices, Notice{Key: name, Text: name + " has no effect: " + cause, Warning: true})
	}
	return notices
}
