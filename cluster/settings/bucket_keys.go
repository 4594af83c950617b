package settings

import (
	"strings"

	"github.com/tarnlog/tarn/storage/object/s3"
)

// The values of ursa.storage.backend.type.
const (
	LocalBackend = "LOCAL"
	S3Backend    = "S3"
	GCSBackend   = "GCS"
	AzureBackend = "AZURE_BLOB"
)

// NoCredentials is the ursa.storage.gcs.credentials.source that sends none.
const NoCredentials = "none"

// What only one kind of bucket has.
var (
	UrsaStorageS3VirtualHostAccess = define(disklessSection, "ursa.storage.s3.virtual.host.access", boolean, "false",
		"Whether the bucket's name always goes in the host name, for a store that takes it nowhere else.")
	UrsaStorageS3Checksum = define(disklessSection, "ursa.storage.s3.checksum", orEmpty(oneOf(s3.Checksums...)), "",
		"What the store checks each upload by. Unset, it is `crc32c`, or `md5` for Google's endpoint.")
	UrsaStorageS3SSE = define(disklessSection, "ursa.storage.s3.sse", orEmpty(oneOf(s3.EncryptionS3, s3.EncryptionKMS)), "",
		"The [encryption](../guides/bucket.md#encryption) that each upload asks for: SSE-S3 or SSE-KMS. Unset, the bucket's default applies.")
	UrsaStorageS3SSEKMSKey = define(disklessSection, "ursa.storage.s3.sse.kms.key.id", text, "",
		"The id or ARN of the key for `kms`. Unset, the store chooses.")
	UrsaStorageGCSCredentialsSource = define(disklessSection, "ursa.storage.gcs.credentials.source", oneOf("google", NoCredentials), "google",
		"Whether `GCS` uses [Google's application default credentials](../guides/bucket.md#google-cloud-storage), or none, as for an emulator.")
	UrsaStorageAzureAccountKey = define(disklessSection, "ursa.storage.azure.account.key", password, "",
		"The storage account's key. Without this or a SAS token, `AZURE_BLOB` uses [Azure's usual credentials](../guides/bucket.md#azure-blob-storage).")
	UrsaStorageAzureSASToken = define(disklessSection, "ursa.storage.azure.sas.token", password, "",
		"A shared access signature that allows reading, writing, deleting and listing.")
)

// backendType also takes the other spelling that Ursa has for Azure.
func backendType() format[string] {
	known := upperCased(oneOf(LocalBackend, S3Backend, GCSBackend, AzureBackend))
	return format[string]{known.kind, known.accepts, func(text string) (string, error) {
		if strings.EqualFold(text, "AZUREBLOB") {
			return AzureBackend, nil
		}
		return known.parse(text)
	}}
}

// S3Access returns how to reach a bucket in S3, and how to sign for it.
func (v *Values) S3Access(bucket, prefix string) s3.Config {
	return s3.Config{
		Bucket: bucket, Prefix: prefix,
		Region: UrsaStorageS3Region.Of(v), Endpoint: UrsaStorageS3Endpoint.Of(v),
		AccessKey: UrsaStorageS3AccessKey.Of(v), SecretKey: UrsaStorageS3SecretKey.Of(v),
		SessionToken: UrsaStorageS3SessionToken.Of(v), AWSSources: UrsaStorageS3CredentialsSource.Of(v) == AWSCredentials,
		PathStyle: UrsaStorageS3PathStyleAccess.Of(v), VirtualHostStyle: UrsaStorageS3VirtualHostAccess.Of(v),
		Encryption: UrsaStorageS3SSE.Of(v), KMSKey: UrsaStorageS3SSEKMSKey.Of(v), Checksum: UrsaStorageS3Checksum.Of(v),
	}
}
