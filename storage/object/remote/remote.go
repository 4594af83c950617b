// Package remote is what the back ends for buckets share. A back end supplies a Client, which makes single
// requests in its provider's protocol. This package makes an object.Store of it: it checks keys and ranges,
// retries, and words the errors.
package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tarnlog/tarn/storage/object"
)

// Client speaks to one bucket. No method retries. Each returns the store's refusal as a Reply, and any
// other error means that the store did not answer. Names are those in the bucket, with the prefix.
type Client interface {
	// Checksum returns what Put sends for the store to check data by. It fails if known is not data's.
	// It need not look at data if the store itself can check known.
	Checksum(data []byte, known []object.CRC32C) ([]byte, error)
	Put(ctx context.Context, name string, body io.ReadSeeker, size int64, checksum []byte) error
	// Get asks for a range, or for the whole object if length is 0.
	Get(ctx context.Context, name string, offset, length int64) (Download, error)
	Delete(ctx context.Context, name string) error
	// List visits names until there are no more or visit returns false.
	List(ctx context.Context, listing *Listing, visit func(object.Info) bool) error
}

// Download is the answer to a Get.
type Download struct {
	Body  io.ReadCloser
	Bytes int64  // The body's length, or -1 if the store did not say.
	Range string // The Content-Range header.
}

// Listing is a request for names, and how far it has got.
type Listing struct {
	Prefix string
	// Shallow asks for the names directly under Prefix. A folder comes as a name that ends in a slash.
	Shallow bool
	// Cursor is the Client's to keep up, so that after a failure List goes on without repeating an object.
	Cursor string
}

type store struct {
	client   Client
	prefix   string // Empty, or ends in a slash.
	location string // For errors.
}

// New returns the store of the objects in one folder of a client's bucket. Errors name it by location.
func New(client Client, folder, location string) (object.Store, error) {
	s := &store{client: client, location: location}
	if trimmed := strings.Trim(folder, "/"); trimmed != "" {
		if object.CheckKey(trimmed) != nil {
			return nil, fmt.Errorf("the prefix %q must have no part that is empty or starts with a dot", folder)
		}
		s.prefix = trimmed + "/"
	}
	return s, nil
}

func (s *store) Put(ctx context.Context, key string, data []byte, known ...object.CRC32C) error {
	checksum, err := s.client.Checksum(data, known)
	if err != nil {
		return object.Unstored(s.failure("put", key, err))
	}
	mayExist := false
	err = s.do(ctx, "put", key, func(name string) error {
		body := lend(data)
		err := s.client.Put(ctx, name, body, int64(len(data)), checksum)
		sentWhole := body.revoke()
		if sentWhole && !declined(err) {
			mayExist = true
		}
		return err
	})
	if !mayExist {
		return object.Unstored(err)
	}
	return err
}

func (s *store) Get(ctx context.Context, key string, offset int64, into []byte) error {
	if offset < 0 {
		return s.failure("get", key, fmt.Errorf("the offset %d is negative", offset))
	}
	length := int64(len(into))
	return s.do(ctx, "get", key, func(name string) error {
		download, err := s.client.Get(ctx, name, offset, length)
		if replyIn(err).Status == http.StatusRequestedRangeNotSatisfiable {
			return final{object.EndsBefore(offset, len(into))}
		}
		if err != nil {
			return err
		}
		defer download.Body.Close()
		switch {
		case 0 <= download.Bytes && download.Bytes < length:
			return final{object.EndsBefore(offset, len(into))}
		case offset > 0 && length > 0 && !strings.HasPrefix(download.Range, fmt.Sprintf("bytes %d-", offset)):
			return final{errors.New("the store did not send the range that was asked for")}
		}
		_, err = io.ReadFull(download.Body, into)
		return err
	})
}

func (s *store) Delete(ctx context.Context, key string) error {
	err := s.do(ctx, "delete", key, func(name string) error { return s.client.Delete(ctx, name) })
	if errors.Is(err, object.ErrNotFound) {
		return nil
	}
	return err
}

func (s *store) List(ctx context.Context, prefix string, visit func(object.Info) error) error {
	if err := object.CheckPrefix(prefix); err != nil {
		return err
	}
	var visitErr error
	err := s.list(ctx, &Listing{Prefix: s.prefix + prefix}, func(info object.Info) bool {
		if object.CheckKey(info.Key) == nil {
			visitErr = visit(info)
		}
		return visitErr == nil
	})
	if visitErr != nil {
		return visitErr
	}
	return s.failure("list", prefix, err)
}

func (s *store) Folders(ctx context.Context) ([]string, error) {
	var names []string
	err := s.list(ctx, &Listing{Prefix: s.prefix, Shallow: true}, func(info object.Info) bool {
		name, isFolder := strings.CutSuffix(info.Key, "/")
		if isFolder && object.CheckKey(name) == nil {
			names = append(names, name)
		}
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("list the folders of %q in %s: %w", s.prefix, s.location, explain(err))
	}
	return names, nil
}

// list gives a listing new attempts whenever it has advanced, or else a long one would seldom end.
func (s *store) list(ctx context.Context, listing *Listing, visit func(object.Info) bool) error {
	return retry(ctx, func() error {
		before := listing.Cursor
		err := s.client.List(ctx, listing, func(info object.Info) bool {
			info.Key = strings.TrimPrefix(info.Key, s.prefix)
			return visit(info)
		})
		if err == nil {
			return ctx.Err() // A client may end without a word when it is cancelled.
		}
		if listing.Cursor != before {
			return advanced{err}
		}
		return err
	})
}

// do makes a request about a key's object, and names both in its error.
func (s *store) do(ctx context.Context, operation, key string, request func(name string) error) error {
	err := object.CheckKey(key)
	if err == nil {
		err = retry(ctx, func() error { return request(s.prefix + key) })
	}
	return s.failure(operation, key, err)
}

// failure adds to an error what was being done. Nil stays nil.
func (s *store) failure(operation, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s in %s: %w", operation, s.prefix+key, s.location, explain(err))
}
