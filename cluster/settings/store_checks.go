package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const s3Prefix = "ursa.storage.s3."

// checkStore refuses settings under which records would go elsewhere than the operator believes.
func checkStore(v *Values) error {
	if !v.node.Broker && !v.node.Compactor {
		return nil // It never touches the store, and may share its file with the brokers.
	}
	if !UrsaStorageEnable.Of(v) {
		return checkStoreIsMeantOff(v)
	}
	var faults []error
	if UrsaStorageBackendType.Of(v) == "LOCAL" {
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
	if unused := v.unusedS3Keys(); len(unused) > 0 && !UrsaStorageBackendType.IsSet(v) {
		return fmt.Errorf("%s is set, but ursa.storage.backend.type is not, so records would go to a local folder: "+
			"set it to S3, or to LOCAL if that is meant", unused[0])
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
		return v.static[name] == "" || !strings.HasPrefix(name, s3Prefix) && !slices.Contains(others, name)
	})
}

// unusedS3Keys lists the keys that were given and that do nothing while the store is a directory. A
// warehouse in a bucket uses those that say how to reach S3.
func (v *Values) unusedS3Keys() []string {
	warehouseOnS3 := strings.HasPrefix(TarnIcebergWarehouse.Of(v), "s3://")
	return slices.DeleteFunc(v.storeLocationKeys(), func(name string) bool {
		namesBucket := name == UrsaStorageS3Bucket.Name() || name == UrsaStorageCompactionBucket.Name()
		return !namesBucket && (warehouseOnS3 || !strings.HasPrefix(name, s3Prefix))
	})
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
	case UrsaStorageBackendType.Of(v) == "LOCAL":
		unused, cause = v.unusedS3Keys(), "ursa.storage.backend.type is LOCAL"
	}
	for _, name := range unused {
		notices = append(notices, Notice{Key: name, Text: name + " has no effect: " + cause, Warning: true})
	}
	return notices
}
