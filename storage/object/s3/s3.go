// Package s3 keeps objects in Amazon S3, or in a store that speaks its protocol.
package s3

import (
	"context"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/encrypt"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/remote"
)

// The kinds of encryption at rest that an upload can ask for.
const (
	EncryptionS3  = "s3"
	EncryptionKMS = "kms"
)

// Config says where a bucket is and how to sign for it.
type Config struct {
	Bucket   string
	Prefix   string // A folder within the bucket, or empty.
	Region   string // If empty, see EffectiveRegion.
	Endpoint string // An http or https URL. If empty, Amazon's for the region.

	// Without keys, requests are not signed. No other source of credentials is tried.
	AccessKey, SecretKey, SessionToken string
	// AWSSources takes credentials from where AWS's own tools look, in place of the keys above.
	AWSSources bool

	// PathStyle always puts the bucket in the URL's path, and VirtualHostStyle always in the host name. With
	// neither, it goes in the host name for stores known to take it there.
	PathStyle, VirtualHostStyle bool

	// Encryption is asked for with each upload. With any other value than the two, the bucket's default applies.
	Encryption string
	// KMSKey is the key for EncryptionKMS. If it is empty, the store chooses.
	KMSKey string
	// Checksum is one of Checksums. If it is empty, it is crc32c, or md5 for Google's endpoint.
	Checksum string

	Dial remote.Dialer `json:"-"`
}

// New returns a store on a bucket that exists. It makes no request until it is used.
func New(c Config) (object.Store, error) {
	client, err := newClient(c)
	if err != nil {
		return nil, err
	}
	return remote.New(client, c.Prefix, client.location)
}

// MakeBucket creates the bucket that c names, in one attempt. Brokers never do; it is for setting up a store.
func MakeBucket(ctx context.Context, c Config) error {
	client, err := newClient(c)
	if err != nil {
		return err
	}
	err = client.call(ctx, func() error { return client.core.MakeBucket(ctx, c.Bucket, minio.MakeBucketOptions{}) })
	if err == nil || codeOf(err) == minio.BucketAlreadyOwnedByYou {
		return nil
	}
	return fmt.Errorf("make %s: %w", client.location, err)
}

// connection is what the clients of several buckets can share.
type connection struct {
	transport   http.RoundTripper
	credentials *remote.Credentials[aws.Credentials]
}

func (c Config) connect() (connection, error) {
	keys, err := c.Credentials()
	return connection{transport: remote.NewTransport(c.Dial), credentials: keys}, err
}

func newClient(c Config) (*client, error) {
	shared, err := c.connect()
	if err != nil {
		return nil, err
	}
	return shared.clientFor(c)
}

func (shared connection) clientFor(c Config) (*client, error) {
	if err := s3utils.CheckValidBucketName(c.Bucket); err != nil {
		return nil, fmt.Errorf("S3 bucket %q: %w", c.Bucket, err)
	}
	at, err := c.locate()
	if err != nil {
		return nil, err
	}
	made := &client{bucket: c.Bucket, credentials: shared.credentials, location: fmt.Sprintf("bucket %s at %s", c.Bucket, at.endpoint)}
	made.checksum, err = chooseChecksum(c.Checksum, at.endpoint)
	if err != nil {
		return nil, err
	}
	made.encryption, err = c.serverSide()
	if err != nil {
		return nil, err
	}

	transport := shared.transport
	// The library finds a directory bucket's host from the zone in its name.
	if s3utils.IsAmazonEndpoint(*at.endpoint) && !s3utils.IsS3ExpressBucket(c.Bucket) {
		transport = pinned{next: transport, host: at.host(c.Bucket), region: at.region, credentials: made.credentials}
	}
	options := &minio.Options{
		Creds:        credentials.New(heldCredentials{made.credentials}),
		Secure:       at.endpoint.Scheme == "https",
		Transport:    transport,
		Region:       at.region, // Without one, the client would ask the store.
		MaxRetries:   1,         // Its retries would rewind a body that may still be in use.
		BucketLookup: minio.BucketLookupPath,
	}
	if at.bucketInHost {
		options.BucketLookup = minio.BucketLookupDNS
	}
	made.core.Client, err = minio.New(at.endpoint.Host, options)
	if err != nil {
		return nil, fmt.Errorf("S3 endpoint %s: %w", at.endpoint, err)
	}
	made.core.SetS3EnableDualstack(false)
	return made, nil
}

// serverSide returns nil if uploads ask for no encryption.
func (c Config) serverSide() (encrypt.ServerSide, error) {
	switch c.Encryption {
	case EncryptionS3:
		return encrypt.NewSSE(), nil
	case EncryptionKMS:
		return encrypt.NewSSEKMS(c.KMSKey, nil)
	}
	return nil, nil
}
