package schemas

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

const (
	defaultTimeout = 10 * time.Second
	idleTimeout    = time.Minute
)

// client makes requests of whichever of a registry's servers answers. It is safe for concurrent use.
type client struct {
	urls           []string
	user, password string
	http           *http.Client
	preferred      atomic.Int64 // The index of the URL that last gave what was asked for.
}

func newClient(config Config) *client {
	transport := config.Transport
	if transport == nil {
		transport = &http.Transport{
			Proxy:           http.ProxyFromEnvironment,
			TLSClientConfig: &tls.Config{RootCAs: config.Authorities, MinVersion: tls.VersionTLS12},
			IdleConnTimeout: idleTimeout,
		}
	}
	c := &client{
		user: config.User, password: config.Password,
		http: &http.Client{Transport: transport, Timeout: cmp.Or(config.Timeout, defaultTimeout)},
	}
	for url := range strings.SplitSeq(config.URL, ",") {
		c.urls = append(c.urls, strings.TrimRight(url, "/"))
	}
	return c
}

// refusal is an answer other than 200.
type refusal struct {
	status int
	code   int // The registry's own error code, if it gave one.
	body   []byte
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the registry answered %d %s: %.200q", r.status, http.StatusText(r.status), r.body)
}

// errDenied says that the registry does not have what was asked for.
var errDenied = errors.New("the registry does not have it")

// request is something to ask for, and how to understand the answer.
type request struct {
	path     string
	maxBytes int64
	// denies says whether a refusal is the registry's word that there is no such thing.
	denies func(*refusal) bool
	// accept reads the body of a 200, and fails if that is not what a registry would send.
	accept func(body []byte) error
}

// ask tries each server until one has the answer. It goes on after a denial, as a server may lag behind the
// others, and returns errDenied if that is the best that it got.
func (c *client) ask(ctx context.Context, r request) error {
	first, denied := int(c.preferred.Load()), false
	var failures []string
	for turn := range c.urls {
		at := (first + turn) % len(c.urls)
		err := c.get(ctx, c.urls[at], r)
		if err == nil {
			c.preferred.Store(int64(at))
			return nil
		}
		refused, ok := errors.AsType[*refusal](err)
		denied = denied || (ok && r.denies(refused))
		failures = append(failures, err.Error())
	}
	if denied && ctx.Err() == nil {
		return errDenied
	}
	return fmt.Errorf("could not be fetched: %s", strings.Join(failures, "; "))
}

func (c *client) get(ctx context.Context, url string, r request) error {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, url+r.path, nil)
	if err != nil {
		return errors.New("the registry's URL is not valid") // The error would repeat a password in it.
	}
	get.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	if c.user != "" {
		get.SetBasicAuth(c.user, c.password)
	}
	response, err := c.http.Do(get)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, r.maxBytes+1))
	switch {
	case err != nil:
		return fmt.Errorf("read the registry's answer: %w", err)
	case response.StatusCode != http.StatusOK:
		var reason struct {
			Code int `json:"error_code"`
		}
		_ = json.Unmarshal(body, &reason) // A proxy's page has no code.
		return &refusal{status: response.StatusCode, code: reason.Code, body: body}
	}
	return r.accept(body)
}
