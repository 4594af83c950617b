package settings

import (
	"strings"

	"github.com/tarnlog/tarn/storage/object/s3"
)

// checkBackend demands what the chosen kind of store needs, on a node that uses one.
func checkBackend(v *Values, require func(holds bool, fault string)) {
	backend := UrsaStorageBackendType.Of(v)
	if v.reachesS3() {
		checkS3(v, require)
	}
	if backend == LocalBackend {
		require(UrsaStoragePath.Of(v) != "",
			"ursa.storage.path must name a directory that every broker sees, since ursa.storage.backend.type is LOCAL")
		return
	}
	require(UrsaStorageS3Bucket.Of(v) != "", "ursa.storage.s3.bucket must be set, since ursa.storage.backend.type is "+backend)
	require(backend == S3Backend || UrsaStorageS3SSE.Of(v) == "",
		"ursa.storage.s3.sse would encrypt nothing, since ursa.storage.backend.type is "+backend+": set a default key on the bucket")
	switch backend {
	case GCSBackend:
		require(!endpointIsPlain(v) || UrsaStorageGCSCredentialsSource.Of(v) == NoCredentials,
			"ursa.storage.s3.endpoint must be an https URL, or Google's tokens would travel in the clear: "+
				"for an emulator, set ursa.storage.gcs.credentials.source=none")
	case AzureBackend:
		checkAzure(v, require)
	}
}

func endpointIsPlain(v *Values) bool {
	return strings.HasPrefix(strings.ToLower(UrsaStorageS3Endpoint.Of(v)), "http:")
}

func checkS3(v *Values, require func(holds bool, fault string)) {
	require(UrsaStorageS3CredentialsSource.Of(v) != AWSCredentials || UrsaStorageS3AccessKey.Of(v) == "",
		"ursa.storage.s3.access.key must not be set, since ursa.storage.s3.credentials.source is aws")
	require((UrsaStorageS3AccessKey.Of(v) == "") == (UrsaStorageS3SecretKey.Of(v) == ""),
		"ursa.storage.s3.access.key and ursa.storage.s3.secret.key must be set together")
	require(!UrsaStorageS3VirtualHostAccess.Of(v) || !UrsaStorageS3PathStyleAccess.Of(v),
		"ursa.storage.s3.virtual.host.access and ursa.storage.s3.path.style.access cannot both be true")
	require(UrsaStorageS3SSEKMSKey.Of(v) == "" || UrsaStorageS3SSE.Of(v) == s3.EncryptionKMS,
		"ursa.storage.s3.sse.kms.key.id needs ursa.storage.s3.sse=kms")
	region, named := UrsaStorageS3Region.Of(v), s3.RegionOfStore(UrsaStorageS3Endpoint.Of(v))
	require(region == "" || named == "" || region == named,
		"ursa.storage.s3.region must be unset or "+named+", the region of ursa.storage.s3.endpoint")
}

func checkAzure(v *Values, require func(holds bool, fault string)) {
	hasKey, hasSAS := UrsaStorageAzureAccountKey.Of(v) != "", UrsaStorageAzureSASToken.Of(v) != ""
	require(!hasKey || !hasSAS, "set ursa.storage.azure.account.key or ursa.storage.azure.sas.token, not both")
	require(hasKey || hasSAS || !endpointIsPlain(v),
		"ursa.storage.s3.endpoint must be an https URL, or Azure's tokens would travel in the clear: "+
			"for an emulator, set ursa.storage.azure.account.key")

	// An endpoint, a key and a SAS token are each for one account.
	oneAccount := hasKey || hasSAS || UrsaStorageS3Endpoint.Of(v) != ""
	first, _ := v.WALPlace().AzureNames()
	if account, _, isAzures := strings.Cut(v.endpointHost(), ".blob.core."); isAzures {
		account = strings.TrimSuffix(account, ".privatelink")
		require(account == first, "ursa.storage.s3.endpoint must be that of the account in ursa.storage.s3.bucket")
	}
	check := func(key, bucket string) {
		account, container := Place{Bucket: bucket}.AzureNames()
		if account == "" || container == "" {
			require(bucket == "", key+" must have the form account@container, since ursa.storage.backend.type is AZURE_BLOB")
			return
		}
		require(!oneAccount || account == first, key+" must be in the WAL's account, which the endpoint, key or SAS token is for")
	}
	check(UrsaStorageS3Bucket.Name(), UrsaStorageS3Bucket.Of(v))
	check(UrsaStorageCompactionBucket.Name(), UrsaStorageCompactionBucket.Of(v))
	if warehouse, isSet := PlaceAt(TarnIcebergWarehouse.Of(v)); isSet && warehouse.Backend == AzureBackend {
		check(TarnIcebergWarehouse.Name(), warehouse.Bucket)
		require(strings.Contains(TarnIcebergWarehouse.Of(v)+"/", ".dfs."+v.azureDomain()+"/"),
			"tarn.iceberg.warehouse must be in "+v.azureDomain()+", unless ursa.storage.s3.endpoint names its cloud")
	}
}
