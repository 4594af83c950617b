package s3

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	credentialsTimeout = 10 * time.Second
	// Temporary credentials are renewed this long before they end.
	credentialsMargin = 4 * time.Minute
)

// awsCredentials picks a source as AWS's own tools do: variables, shared files, a web identity, the
// container's endpoint or the instance's. It asks none of them until a request is signed.
func awsCredentials(region string) (*credentials.Credentials, error) {
	loaded, err := config.LoadDefaultConfig(context.Background(), config.WithDefaultRegion(region), config.WithLogger(logging.Nop{}),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = credentialsMargin }))
	if err != nil {
		return nil, fmt.Errorf("find AWS credentials: %w", err)
	}
	return credentials.New(&awsProvider{source: loaded.Credentials}), nil
}

// awsProvider is called under the lock of its Credentials.
type awsProvider struct {
	source aws.CredentialsProvider
	held   aws.Credentials
}

func (p *awsProvider) IsExpired() bool { return p.held.Expired() }

func (p *awsProvider) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return p.Retrieve()
}

func (p *awsProvider) Retrieve() (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(context.Background(), credentialsTimeout)
	defer cancel()
	got, err := p.source.Retrieve(ctx)
	if err != nil {
		return credentials.Value{}, fmt.Errorf("get AWS credentials: %w", err)
	}
	p.held = got
	return credentials.Value{
		AccessKeyID: got.AccessKeyID, SecretAccessKey: got.SecretAccessKey, SessionToken: got.SessionToken, SignerType: credentials.SignatureV4,
	}, nil
}
