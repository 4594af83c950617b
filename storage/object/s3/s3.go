// Package s3 keeps objects in Amazon S3, or in a store that speaks its protocol.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/tarnlog/tarn/storage/object"
)

// s3IdleConnections covers a broker's concurrent uploads and downloads, so that none has to dial.
const s3IdleConnections = 64

const amazonEndpoint = "https://s3.amazonaws.com"

// TakesBucketInHostName reports whether a store is known to take a bucket's name in the host name. For all
// others the name goes in the URL's path. An empty endpoint is Amazon's.
func TakesBucketInHostName(endpoint, bucket string) bool {
	parsed, err := url.Parse(cmp.Or(endpoint, amazonEndpoint))
	return err == nil && s3utils.IsVirtualHostSupported(*parsed, bucket)
}

// Config says where a bucket is and how to sign for it.
type Config struct {
	Bucket   string
	Prefix   string // A folder within the bucket, or empty.
	Region   string // us-east-1 if empty.
	Endpoint string // An http or https URL. Amazon S3 if empty.

	// Without keys, requests are not signed. No other source of credentials is tried.
	AccessKey, SecretKey, SessionToken string
	// AWSSources takes credentials from where AWS's own tools look, in place of the keys above.
	AWSSources bool

	// PathStyle puts the bucket in the URL's path even for stores known to take it in the host name.
	PathStyle bool

	// Dial opens the connections to the store. Nil means TCP.
	Dial dialer `json:"-"`
}

type s3 struct {
	client   minio.Core
	bucket   string
	prefix   string // Empty, or ends in a slash.
	location string // For errors.
}

// New returns a store on a bucket that exists. It makes no request until it is used. Each call is
// one request, which is tried again a few times if the network or the store fails.
func New(c Config) (object.Store, error) {
	if err := s3utils.CheckValidBucketName(c.Bucket); err != nil {
		return nil, fmt.Errorf("S3 bucket %q: %w", c.Bucket, err)
	}
	endpoint, err := url.Parse(cmp.Or(c.Endpoint, amazonEndpoint))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		strings.Trim(endpoint.Path, "/") != "" || endpoint.User != nil {
		return nil, errors.New("the S3 endpoint must have the form http://host[:port] or https://host[:port]")
	}
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, fmt.Errorf("S3 endpoint %s: %w", endpoint, err)
	}
	if c.Dial != nil {
		transport.DialContext = c.Dial
	}
	transport.MaxIdleConnsPerHost, transport.DialContext = s3IdleConnections, withLargeWrites(transport.DialContext)
	options := &minio.Options{
		Creds:      credentials.NewStaticV4(c.AccessKey, c.SecretKey, c.SessionToken),
		Secure:     secure,
		Transport:  transport,
		Region:     cmp.Or(c.Region, "us-east-1"), // Without one, the client would ask the store.
		MaxRetries: 1,                             // Its retries would rewind a body that may still be in use.

		TrailingHeaders: true, // The client demands this of any checksum, even one that is not a trailer.
	}
	if c.AWSSources {
		if options.Creds, err = awsCredentials(options.Region); err != nil {
			return nil, err
		}
	}
	if c.PathStyle {
		options.BucketLookup = minio.BucketLookupPath
	}
	client, err := minio.New(endpoint.Host, options)
	if err != nil {
		return nil, fmt.Errorf("S3 endpoint %s: %w", endpoint, err)
	}
	s := &s3{client: minio.Core{Client: client}, bucket: c.Bucket, location: fmt.Sprintf("bucket %s at %s", c.Bucket, endpoint)}
	if folder := strings.Trim(c.Prefix, "/"); folder != "" {
		if object.CheckKey(folder) != nil {
			return nil, fmt.Errorf("the S3 prefix %q must have no part that is empty or starts with a dot", c.Prefix)
		}
		s.prefix = folder + "/"
	}
	return s, nil
}

// MakeBucket creates the bucket that c names. Brokers never do; it is for setting up a store.
func MakeBucket(ctx context.Context, c Config) error {
	store, err := New(c)
	if err != nil {
		return err
	}
	s := store.(*s3)
	err = retry(ctx, func() error { return s.client.MakeBucket(ctx, s.bucket, minio.MakeBucketOptions{}) })
	if err == nil || s3Error(err).Code == minio.BucketAlreadyOwnedByYou {
		return nil
	}
	return fmt.Errorf("make %s: %w", s.location, explain(err))
}

func (s *s3) Put(ctx context.Context, key string, data []byte, known ...object.CRC32C) error {
	// The store checks a CRC-32C, at a fraction of the cost of the usual SHA-256. As a header it is
	// covered by the signature, and the body needs no chunk framing.
	options := minio.PutObjectOptions{DisableMultipart: true, DisableContentSha256: true}
	if s3utils.IsGoogleEndpoint(*s.client.EndpointURL()) {
		options.SendContentMd5 = true // The client sends Google no other checksum.
	} else {
		options.UserMetadata = map[string]string{minio.ChecksumCRC32C.Key(): checksumOf(data, known).Encoded()}
	}
	mayExist := false
	err := s.do(ctx, "put", key, func(name string) error {
		body := &loan{data: bytes.NewReader(data)}
		_, err := s.client.Client.PutObject(ctx, s.bucket, name, body, int64(len(data)), options)
		unsent := body.revoke()
		if unsent == 0 && !declined(err) {
			mayExist = true
		}
		return err
	})
	if !mayExist {
		return object.Unstored(err)
	}
	return err
}

func checksumOf(data []byte, known []object.CRC32C) minio.Checksum {
	if len(known) == 0 {
		return minio.ChecksumCRC32C.ChecksumBytes(data)
	}
	return minio.NewChecksum(minio.ChecksumCRC32C, binary.BigEndian.AppendUint32(nil, uint32(known[0])))
}

func (s *s3) Get(ctx context.Context, key string, offset int64, into []byte) error {
	var options minio.GetObjectOptions
	if len(into) > 0 {
		if err := options.SetRange(offset, offset+int64(len(into))-1); err != nil {
			return fmt.Errorf("get %s in %s: %w", key, s.location, err)
		}
	}
	return s.do(ctx, "get", key, func(name string) error {
		body, info, header, err := s.client.GetObject(ctx, s.bucket, name, options)
		if s3Error(err).StatusCode == http.StatusRequestedRangeNotSatisfiable {
			return final{object.EndsBefore(offset, len(into))}
		} else if err != nil {
			return err
		}
		defer body.Close()
		switch {
		case 0 <= info.Size && info.Size < int64(len(into)):
			return final{object.EndsBefore(offset, len(into))}
		case offset > 0 && len(into) > 0 && !strings.HasPrefix(header.Get("Content-Range"), fmt.Sprintf("bytes %d-", offset)):
			return final{errors.New("the store did not send the range that was asked for")}
		}
		_, err = io.ReadFull(body, into)
		return err
	})
}

func (s *s3) Delete(ctx context.Context, key string) error {
	err := s.do(ctx, "delete", key, func(name string) error {
		return s.client.RemoveObject(ctx, s.bucket, name, minio.RemoveObjectOptions{})
	})
	if errors.Is(err, object.ErrNotFound) {
		return nil
	}
	return err
}

func (s *s3) List(ctx context.Context, prefix string, visit func(object.Info) error) error {
	if err := object.CheckPrefix(prefix); err != nil {
		return err
	}
	options := minio.ListObjectsOptions{Prefix: s.prefix + prefix, Recursive: true, FetchOwner: new(false)}
	var visitErr error
	err := retry(ctx, func() error {
		for listed := range s.client.ListObjectsIter(ctx, s.bucket, options) {
			if listed.Err != nil {
				return listed.Err
			}
			options.StartAfter = listed.Key // A retry goes on from here.
			if key := strings.TrimPrefix(listed.Key, s.prefix); object.CheckKey(key) == nil {
				if visitErr = visit(object.Info{Key: key, Size: listed.Size, Modified: listed.LastModified}); visitErr != nil {
					return nil
				}
			}
		}
		return ctx.Err() // The iterator ends without a word when it is cancelled.
	})
	if err != nil {
		return fmt.Errorf("list %s in %s: %w", s.prefix+prefix, s.location, explain(err))
	}
	return visitErr
}

func (s *s3) Folders(ctx context.Context) (names []string, err error) {
	err = retry(ctx, func() error {
		names = nil
		for listed := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix, FetchOwner: new(false)}) {
			if listed.Err != nil {
				return listed.Err
			}
			if name, isFolder := strings.CutSuffix(strings.TrimPrefix(listed.Key, s.prefix), "/"); isFolder && object.CheckKey(name) == nil {
				names = append(names, name)
			}
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, fmt.Errorf("list the folders of %q in %s: %w", s.prefix, s.location, explain(err))
	}
	return names, nil
}

// do makes a request about a key's object, and names both in its error.
func (s *s3) do(ctx context.Context, operation, key string, request func(name string) error) error {
	err := object.CheckKey(key)
	if err == nil {
		err = retry(ctx, func() error { return request(s.prefix + key) })
	}
	if err != nil {
		return fmt.Errorf("%s %s in %s: %w", operation, s.prefix+key, s.location, explain(err))
	}
	return nil
}

// loan lends bytes to net/http, which may go on reading a body after its request has failed.
type loan struct {
	mu   sync.Mutex
	data *bytes.Reader
}

func (l *loan) Read(into []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.data == nil {
		return 0, io.ErrClosedPipe
	}
	return l.data.Read(into)
}

// revoke returns once nothing reads the bytes, now or later. It says how many were never read.
func (l *loan) revoke() (unread int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	unread, l.data = l.data.Len(), nil
	return unread
}
