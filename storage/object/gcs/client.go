package gcs

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/remote"
)

// maxAnswerBytes bounds a JSON answer. A page of a thousand of the longest names takes about 1 MiB.
const maxAnswerBytes = 16 << 20

// client is a remote.Client.
type client struct {
	transport http.RoundTripper
	endpoint  string
	bucket    string
	tokens    *remote.Credentials[string] // Nil if requests are anonymous.
}

// objects returns the path of the bucket's collection of objects.
func (c *client) objects() string { return "/storage/v1/b/" + c.bucket + "/o" }

func (c *client) request(ctx context.Context, method, path string, query url.Values, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.endpoint+path, body)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = query.Encode()
	if c.tokens != nil {
		token, err := c.tokens.Get(ctx)
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return request, nil
}

// send returns a response that says success, or an error. It follows no redirect.
func (c *client) send(request *http.Request) (*http.Response, error) {
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, readReply(response)
	}
	return response, nil
}

// exchange sends a request whose answer is JSON.
func (c *client) exchange(request *http.Request, answer any) error {
	response, err := c.send(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err == nil {
		err = json.Unmarshal(text, answer)
	}
	if err != nil {
		return fmt.Errorf("read the store's answer: %w", err)
	}
	return nil
}

func (c *client) Get(ctx context.Context, name string, offset, length int64) (remote.Download, error) {
	request, err := c.request(ctx, http.MethodGet, c.objects()+"/"+url.PathEscape(name), url.Values{"alt": {"media"}}, nil)
	if err != nil {
		return remote.Download{}, err
	}
	if length > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	}
	response, err := c.send(request) //nolint:bodyclose // The caller closes it.
	if err != nil {
		return remote.Download{}, c.settleNotFound(ctx, name, err)
	}
	return remote.Download{Body: response.Body, Bytes: response.ContentLength, Range: response.Header.Get("Content-Range")}, nil
}

func (c *client) Delete(ctx context.Context, name string) error {
	request, err := c.request(ctx, http.MethodDelete, c.objects()+"/"+url.PathEscape(name), nil, nil)
	if err != nil {
		return err
	}
	response, err := c.send(request)
	if err != nil {
		return c.settleNotFound(ctx, name, err)
	}
	return response.Body.Close()
}

// page is a part of a listing.
type page struct {
	Kind  string
	Items []struct {
		Name    string
		Size    int64 `json:",string"`
		Updated time.Time
	}
	Prefixes      []string
	NextPageToken string
}

func (c *client) page(ctx context.Context, query url.Values) (page, error) {
	query.Set("fields", "kind,items(name,size,updated),prefixes,nextPageToken")
	request, err := c.request(ctx, http.MethodGet, c.objects(), query, nil)
	if err != nil {
		return page{}, err
	}
	var listed page
	if err := c.exchange(request, &listed); err != nil {
		return page{}, aboutBucket(err)
	}
	if listed.Kind != "storage#objects" { // Or any JSON would pass for an empty bucket.
		return page{}, errForeignAnswer
	}
	return listed, nil
}

func (c *client) List(ctx context.Context, listing *remote.Listing, visit func(object.Info) bool) error {
	query := url.Values{"prefix": {listing.Prefix}}
	if listing.Shallow {
		query.Set("delimiter", "/")
	}
	for {
		if listing.Cursor != "" {
			query.Set("pageToken", listing.Cursor)
		}
		listed, err := c.page(ctx, query)
		if err != nil {
			return err
		}
		for _, item := range listed.Items {
			if !visit(object.Info{Key: item.Name, Size: item.Size, Modified: item.Updated}) {
				return nil
			}
		}
		for _, folder := range listed.Prefixes {
			if !visit(object.Info{Key: folder}) {
				return nil
			}
		}
		if listed.NextPageToken == "" {
			return nil
		}
		listing.Cursor = listed.NextPageToken
	}
}
