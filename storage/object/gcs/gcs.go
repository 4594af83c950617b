// Package gcs keeps objects in Google Cloud Storage, through its JSON API.
//
// It makes the four requests itself, and takes only credentials from Google's libraries. Their storage client
// brings gRPC's service mesh and its telemetry, which every process would set up at its start.
package gcs

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/remote"
)

const googleEndpoint = "https://storage.googleapis.com"

// Config says where a bucket is and how to get in.
type Config struct {
	Bucket   string
	Prefix   string // A folder within the bucket, or empty.
	Endpoint string // An http or https URL. Google's if empty.

	// Anonymous sends no credentials, as to an emulator. Otherwise Google's application default
	// credentials are used, and the endpoint must be an https one.
	Anonymous bool

	// Dial also opens the connections to token services, but for the metadata server.
	Dial remote.Dialer
}

// New returns a store on a bucket that exists. It makes no request, and looks for no credentials, until it is used.
func New(c Config) (object.Store, error) {
	return newStore(c, remote.NewTransport(c.Dial))
}

func newStore(c Config, transport http.RoundTripper) (object.Store, error) {
	if len(c.Bucket) < 3 || strings.Trim(c.Bucket, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return nil, fmt.Errorf("the bucket %q must be named by three or more lower-case letters, digits, -, _ and dots", c.Bucket)
	}
	endpoint, err := remote.ParseEndpoint(cmp.Or(c.Endpoint, googleEndpoint), false)
	if err != nil {
		return nil, err
	}
	made := &client{transport: transport, endpoint: endpoint.String(), bucket: c.Bucket}
	if !c.Anonymous {
		if endpoint.Scheme != "https" {
			return nil, errors.New("credentials from Google are sent only to an https endpoint")
		}
		made.tokens = defaultCredentials(transport)
	}
	return remote.New(made, c.Prefix, fmt.Sprintf("bucket %s at %s", c.Bucket, endpoint))
}
