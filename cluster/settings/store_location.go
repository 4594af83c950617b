package settings

import (
	"cmp"
	"net/url"
	"path"
	"strings"
)

// Place is a directory, or a prefix in a bucket.
type Place struct {
	Backend string
	// Bucket means nothing to LocalBackend. For AzureBackend it is account@container.
	Bucket string
	Path   string
}

// AzureNames returns the two halves of an Azure bucket's name.
func (p Place) AzureNames() (account, container string) {
	account, container, _ = strings.Cut(p.Bucket, "@")
	return account, container
}

// WALPlace returns where the WAL lies.
func (v *Values) WALPlace() Place {
	return Place{Backend: UrsaStorageBackendType.Of(v), Bucket: UrsaStorageS3Bucket.Of(v), Path: UrsaStoragePath.Of(v)}
}

// CompactedPlace returns where compacted objects lie: beside the WAL, unless they have a bucket or a prefix of their own.
func (v *Values) CompactedPlace() Place {
	place := v.WALPlace()
	place.Bucket = cmp.Or(UrsaStorageCompactionBucket.Of(v), place.Bucket)
	place.Path = cmp.Or(UrsaStorageCompactionPrefix.Of(v), place.Path)
	return place
}

// PlaceAt returns the place that a warehouse's URL names, or false if it names none.
func PlaceAt(location string) (Place, bool) {
	scheme, rest, _ := strings.Cut(location, "://")
	authority, prefix, _ := strings.Cut(rest, "/")
	switch scheme {
	case "file":
		return Place{Backend: LocalBackend, Path: rest}, true
	case "s3":
		return Place{Backend: S3Backend, Bucket: authority, Path: prefix}, true
	case "gs":
		return Place{Backend: GCSBackend, Bucket: authority, Path: prefix}, true
	case "abfss":
		container, host, _ := strings.Cut(authority, "@")
		account, _, found := strings.Cut(host, ".dfs.")
		valid := found && container != "" && account != "" && !strings.Contains(authority, ":")
		return Place{Backend: AzureBackend, Bucket: account + "@" + container, Path: prefix}, valid
	}
	return Place{}, false
}

// BucketURL spells a place in a bucket as query engines do, without a final slash.
func (v *Values) BucketURL(p Place) string {
	switch p.Backend {
	case GCSBackend:
		return "gs://" + path.Join(p.Bucket, p.Path)
	case AzureBackend:
		account, container := p.AzureNames()
		return "abfss://" + path.Join(container+"@"+account+".dfs."+v.azureDomain(), p.Path)
	}
	return "s3://" + path.Join(p.Bucket, p.Path)
}

// azureDomain returns the domain of the storage accounts in the endpoint's cloud.
func (v *Values) azureDomain() string {
	if _, cloud, found := strings.Cut(v.endpointHost(), ".blob.core."); found {
		return "core." + cloud
	}
	return "core.windows.net"
}

func (v *Values) endpointHost() string {
	endpoint, err := url.Parse(UrsaStorageS3Endpoint.Of(v))
	if err != nil {
		return ""
	}
	return strings.ToLower(endpoint.Hostname())
}

// PlaceName names a place for people.
func (v *Values) PlaceName(p Place) string {
	if p.Backend == LocalBackend {
		return "the folder " + p.Path
	}
	return v.BucketURL(Place{Backend: p.Backend, Bucket: p.Bucket}) + "/" + p.Path
}

// StoreLocation names the node's object store for people.
func (v *Values) StoreLocation() string {
	wal, compacted := v.WALPlace(), v.CompactedPlace()
	if compacted == wal {
		return v.PlaceName(wal)
	}
	return v.PlaceName(wal) + " with " + v.PlaceName(compacted)
}
