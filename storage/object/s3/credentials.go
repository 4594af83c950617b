package s3

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tarnlog/tarn/storage/object/remote"
)

// Credentials returns those that c names. With AWSSources it picks a source as AWS's own tools do: variables,
// shared files, a web identity, the container's endpoint or the instance's. It asks none of them yet.
func (c Config) Credentials() (*remote.Credentials[aws.Credentials], error) {
	if !c.AWSSources {
		keys := aws.Credentials{AccessKeyID: c.AccessKey, SecretAccessKey: c.SecretKey, SessionToken: c.SessionToken}
		return remote.NewCredentials(func(context.Context) (aws.Credentials, time.Time, error) {
			return keys, time.Time{}, nil
		}), nil
	}
	loaded, err := config.LoadDefaultConfig(context.Background(),
		config.WithDefaultRegion(c.EffectiveRegion()), config.WithLogger(logging.Nop{}),
		// With a window, the SDK would report an end that is earlier than the true one.
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 0 }))
	if err != nil {
		return nil, fmt.Errorf("find AWS credentials: %w", err)
	}
	return remote.NewCredentials(func(ctx context.Context) (aws.Credentials, time.Time, error) {
		if cache, isCached := loaded.Credentials.(*aws.CredentialsCache); isCached {
			cache.Invalidate()
		}
		got, err := loaded.Credentials.Retrieve(ctx)
		if err != nil {
			return got, time.Time{}, fmt.Errorf("get AWS credentials: %w", err)
		}
		if !got.CanExpire {
			return got, time.Time{}, nil
		}
		return got, got.Expires, nil
	}), nil
}

// heldCredentials gives the library the credentials at hand, each time that it signs.
type heldCredentials struct {
	source *remote.Credentials[aws.Credentials]
}

func (heldCredentials) IsExpired() bool { return true }

func (h heldCredentials) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return h.Retrieve()
}

func (h heldCredentials) Retrieve() (credentials.Value, error) {
	keys := h.source.Held()
	if !keys.HasKeys() {
		return credentials.Value{SignerType: credentials.SignatureAnonymous}, nil
	}
	return credentials.Value{
		AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.SessionToken,
		SignerType: credentials.SignatureV4,
	}, nil
}
