// Package oauth checks and obtains the JSON Web Tokens of an OAuth 2 or OpenID provider. go-jose parses
// tokens and keys, and verifies signatures.
//
// Invariants: no error or log line holds a token or a secret; nothing in a token decides where a request
// goes; an unsigned token passes only where Rules.Unsigned says so.
package oauth

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"
)

// requestTimeout bounds one request to a provider.
const requestTimeout = 10 * time.Second

// Endpoint is an address of a provider, or a file that stands in for one.
type Endpoint struct {
	URL *url.URL
	// TLS returns whom to trust, and is called for each request. Nil means the system's authorities.
	TLS func() (*tls.Config, error)
}

// ParseURL reads an http, https or file URL. Its error completes the sentence "the value ...".
func ParseURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err == nil {
		isWeb := (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != ""
		isFile := parsed.Scheme == "file" && parsed.Host == "" && parsed.Path != ""
		if isWeb || isFile {
			return parsed, nil
		}
	}
	return nil, errors.New("must be a URL that begins with https://, http:// or file:///")
}

// IsFile reports whether the endpoint is a local file.
func (e Endpoint) IsFile() bool { return e.URL.Scheme == "file" }

// String leaves out the parts of the URL that may be secret.
func (e Endpoint) String() string {
	return (&url.URL{Scheme: e.URL.Scheme, Host: e.URL.Host, Path: e.URL.Path}).String()
}

// client follows no redirect, which could lead away from TLS or take a secret elsewhere.
func (e Endpoint) client() (*http.Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if e.TLS != nil {
		config, err := e.TLS()
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = config
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: stay}, nil
}

// read returns the endpoint's content, without a byte order mark or blanks round it.
func (e Endpoint) read(ctx context.Context, mostBytes int) ([]byte, error) {
	body, err := e.open(ctx)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer body.Close()
	content, err := io.ReadAll(io.LimitReader(body, int64(mostBytes)+1))
	if err != nil {
		return nil, err
	}
	if len(content) > mostBytes {
		return nil, fmt.Errorf("it has more than %d bytes", mostBytes)
	}
	return bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff"))), nil
}

func (e Endpoint) open(ctx context.Context) (io.ReadCloser, error) {
	if e.IsFile() {
		return os.Open(e.URL.Path)
	}
	client, err := e.client()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.URL.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("the answer has status %d", response.StatusCode)
	}
	return response.Body, nil
}

// withoutURL strips what net/http puts before a cause, since that repeats the URL's query.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
