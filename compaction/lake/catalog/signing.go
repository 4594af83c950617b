package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/tarnlog/tarn/cluster/settings"
)

// Signing is how requests to a catalog in AWS are signed, with SigV4. The library can do that too, but it
// would sign a request before Outside has changed it.
type Signing struct {
	Service, Region string
	Credentials     aws.CredentialsProvider
}

// signingFor returns nil unless the settings ask for signatures. It looks for no credentials yet.
func signingFor(values *settings.Values) *Signing {
	service := settings.TarnIcebergCatalogSigningName.Of(values)
	if service == "" {
		return nil
	}
	access := values.S3Access("", "")
	source := sync.OnceValues(access.Credentials)
	retrieve := func(ctx context.Context) (aws.Credentials, error) {
		credentials, err := source()
		if err != nil {
			return aws.Credentials{}, err
		}
		return credentials.Get(ctx)
	}
	return &Signing{Service: service, Region: values.CatalogRegion(), Credentials: aws.CredentialsProviderFunc(retrieve)}
}

func (s *Signing) sign(request *http.Request) error {
	credentials, err := s.Credentials.Retrieve(request.Context())
	if err != nil {
		return err
	}
	payload, err := hashOfBody(request)
	if err != nil {
		return fmt.Errorf("sign a request: %w", err)
	}
	request.Header.Set("X-Amz-Content-Sha256", payload)
	return v4.NewSigner().SignHTTP(request.Context(), credentials, request, payload, s.Service, s.Region, time.Now())
}

func hashOfBody(request *http.Request) (string, error) {
	hash := sha256.New()
	if request.GetBody != nil {
		body, err := request.GetBody()
		if err != nil {
			return "", err
		}
		defer body.Close()
		if _, err := io.Copy(hash, body); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
