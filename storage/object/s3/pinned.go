package s3

import (
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/tarnlog/tarn/storage/object/remote"
)

// pinned keeps requests on the host that was asked for. The library replaces an Amazon endpoint with one
// from its own list of regions, and with that of us-east-1 for a region which is not on the list.
type pinned struct {
	next        http.RoundTripper
	host        string
	region      string
	credentials *remote.Credentials[aws.Credentials]
}

func (p pinned) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host == p.host {
		return p.next.RoundTrip(request)
	}
	request = request.Clone(request.Context())
	request.URL.Host, request.Host = p.host, p.host
	keys := p.credentials.Held()
	return p.next.RoundTrip(signer.SignV4(*request, keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken, p.region))
}
