// Package azure keeps objects in Azure Blob Storage, as block blobs.
package azure

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/remote"
)

// Config says where a container is and how to get in.
type Config struct {
	Account, Container string
	Prefix             string // A folder within the container, or empty.
	Endpoint           string // The account's http or https URL. If empty, that in Azure's public cloud.

	// At most one of these is set. With neither, credentials come from where Azure's own tools look, and the
	// endpoint must be an https one.
	AccountKey, SASToken string

	// Dial also opens the connections to token services.
	Dial remote.Dialer
}

// New returns a store on a container that exists. It makes no request, and looks for no credentials, until it is used.
func New(c Config) (object.Store, error) {
	return newStore(c, remote.NewTransport(c.Dial))
}

func newStore(c Config, transport http.RoundTripper) (object.Store, error) {
	const nameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789"
	if len(c.Account) < 3 || strings.Trim(c.Account, nameCharacters) != "" {
		return nil, fmt.Errorf("the account %q must be named by three or more lower-case letters and digits", c.Account)
	}
	if len(c.Container) < 3 || strings.Trim(c.Container, nameCharacters+"-") != "" {
		return nil, fmt.Errorf("the container %q must be named by three or more lower-case letters, digits and -", c.Container)
	}
	endpoint, err := remote.ParseEndpoint(cmp.Or(c.Endpoint, "https://"+c.Account+".blob.core.windows.net"), true)
	if err != nil {
		return nil, err
	}
	blobs, err := c.open(endpoint.JoinPath(c.Container), transport)
	if err != nil {
		return nil, err
	}
	return remote.New(client{blobs}, c.Prefix, fmt.Sprintf("container %s at %s", c.Container, endpoint))
}

func (c Config) open(address *url.URL, transport http.RoundTripper) (*container.Client, error) {
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: direct{transport: transport},
		Retry:     policy.RetryOptions{MaxRetries: -1}, // Its retries would rewind a body that may still be in use.
	}}
	switch {
	case c.AccountKey != "":
		key, err := container.NewSharedKeyCredential(c.Account, c.AccountKey)
		if err != nil {
			return nil, errors.New("the account key is not in base64")
		}
		return container.NewClientWithSharedKeyCredential(address.String(), key, options)
	case c.SASToken != "":
		signature, err := url.ParseQuery(strings.TrimPrefix(c.SASToken, "?"))
		if err != nil || !signature.Has("sig") || strings.Contains(c.SASToken, "://") {
			return nil, errors.New("the SAS token must be the query of a URL, with sig= in it")
		}
		options.Transport = direct{transport: transport, signature: signature}
		return container.NewClientWithNoCredential(address.String(), options)
	case address.Scheme != "https":
		return nil, errors.New("credentials from Azure are sent only to an https endpoint: use one, an account key or a SAS token")
	}
	return container.NewClient(address.String(), defaultCredentials(transport), options)
}

// direct sends the library's requests, and follows no redirect. It adds any SAS token itself, so that
// no URL which the library could quote in an error or a log has it.
type direct struct {
	transport http.RoundTripper
	signature url.Values
}

func (d direct) Do(request *http.Request) (*http.Response, error) {
	if d.signature == nil {
		return d.transport.RoundTrip(request)
	}
	signed := request.Clone(request.Context())
	signed.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&"+d.signature.Encode(), "&")
	response, err := d.transport.RoundTrip(signed)
	if err == nil {
		response.Request = request
	}
	return response, err
}
