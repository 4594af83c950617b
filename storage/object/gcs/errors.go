package gcs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tarnlog/tarn/storage/object/remote"
)

const maxErrorBytes = 16 << 10

var errForeignAnswer = errors.New("the answer is not one of Cloud Storage's, so check the endpoint and any proxy before the store")

// readReply reads an error. It is JSON, except that a download's is the message alone.
func readReply(response *http.Response) remote.Reply {
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // The status is enough without it.
	var document struct {
		Error struct {
			Code    int
			Message string
			Errors  []struct{ Reason string }
		}
	}
	reply := remote.Reply{Status: response.StatusCode, Message: string(text)}
	if json.Unmarshal(text, &document) == nil && document.Error.Code == response.StatusCode {
		reply.Code, reply.Message = http.StatusText(response.StatusCode), document.Error.Message
		if causes := document.Error.Errors; len(causes) > 0 && causes[0].Reason != "" {
			reply.Code = causes[0].Reason
		}
	}
	reply.Message = fmt.Sprintf("%.500s", strings.Join(strings.Fields(reply.Message), " "))

	fromStore := reply.Code != "" || response.Header.Get("X-Guploader-Uploadid") != ""
	switch {
	case reply.Status == http.StatusNotFound && strings.HasPrefix(reply.Message, "No such object"):
		reply.Meaning = remote.NoObject
	case reply.Status == http.StatusServiceUnavailable && fromStore:
		reply.Meaning = remote.Busy
	}
	return reply
}

// aboutBucket reads the error of a request that needs no object to exist: the store's 404 is for the bucket.
func aboutBucket(err error) error {
	reply, _ := errors.AsType[remote.Reply](err)
	if reply.Status != http.StatusNotFound || reply.Code == "" {
		return err
	}
	reply.Meaning = remote.NoBucket
	return reply
}

// settleNotFound finds out what a 404 that does not name the object means. A missing object, a missing bucket
// and a proxy with no route can all look the same, and only a listing tells them apart.
func (c *client) settleNotFound(ctx context.Context, name string, err error) error {
	reply, _ := errors.AsType[remote.Reply](err)
	if reply.Status != http.StatusNotFound || reply.Meaning == remote.NoObject {
		return err
	}
	listed, err := c.page(ctx, url.Values{"prefix": {name}, "maxResults": {"1"}})
	if err != nil {
		return err
	}
	exists := len(listed.Items) > 0 && listed.Items[0].Name == name
	unsure := len(listed.Items) == 0 && listed.NextPageToken != ""
	if exists || unsure {
		return remote.Reply{Status: http.StatusNotFound}
	}
	reply.Meaning = remote.NoObject
	return reply
}
