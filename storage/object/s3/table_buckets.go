package s3

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/remote"
)

const (
	tableBucketSuffix = "--table-s3"
	openTableBuckets  = 1024
)

// IsTableBucket reports whether a name is of the kind that S3 Tables gives the bucket of each of its tables.
func IsTableBucket(name string) bool { return strings.HasSuffix(name, tableBucketSuffix) }

// TableBuckets is the buckets of Amazon S3 Tables, in which objects can be neither listed nor deleted. A key is a bucket's
// name, a slash and the name of an object there.
type TableBuckets struct {
	access Config
	shared connection
	open   *lru.Cache[string, tableBucket]
}

type tableBucket struct {
	object.Store
	client *client
}

// NewTableBuckets makes no request. It ignores the bucket and the prefix in access.
func NewTableBuckets(access Config) (*TableBuckets, error) {
	shared, err := access.connect()
	open, _ := lru.New[string, tableBucket](openTableBuckets) // It fails only on a size below 1.
	return &TableBuckets{access: access, shared: shared, open: open}, err
}

func (t *TableBuckets) find(key string) (bucket tableBucket, name string, err error) {
	access := t.access
	access.Bucket, name, _ = strings.Cut(key, "/")
	if !IsTableBucket(access.Bucket) {
		return bucket, "", fmt.Errorf("%q is not a bucket of S3 Tables", access.Bucket)
	}
	if known, found := t.open.Get(access.Bucket); found {
		return known, name, nil
	}
	if bucket.client, err = t.shared.clientFor(access); err != nil {
		return bucket, "", err
	}
	if bucket.Store, err = remote.New(bucket.client, "", bucket.client.location); err != nil {
		return bucket, "", err
	}
	t.open.Add(access.Bucket, bucket)
	return bucket, name, nil
}

// Put is that of an object.Store.
func (t *TableBuckets) Put(ctx context.Context, key string, data []byte, known ...object.CRC32C) error {
	bucket, name, err := t.find(key)
	if err != nil {
		return err
	}
	return bucket.Put(ctx, name, data, known...)
}

// Get is that of an object.Store.
func (t *TableBuckets) Get(ctx context.Context, key string, offset int64, into []byte) error {
	bucket, name, err := t.find(key)
	if err != nil {
		return err
	}
	return bucket.Get(ctx, name, offset, into)
}

// Size returns the length of an object that is not empty. It asks for the first byte, as the answer to a HEAD cannot
// tell a missing object from a proxy's 404.
func (t *TableBuckets) Size(ctx context.Context, key string) (size int64, err error) {
	bucket, name, err := t.find(key)
	if err != nil {
		return 0, err
	}
	err = remote.Call(ctx, func() error {
		download, err := bucket.client.Get(ctx, name, 0, 1)
		if err != nil {
			return err
		}
		_, total, _ := strings.Cut(download.Range, "/")
		size, err = strconv.ParseInt(total, 10, 64)
		return errors.Join(err, download.Body.Close())
	})
	if err != nil {
		return 0, fmt.Errorf("find the size of %s in %s: %w", name, bucket.client.location, err)
	}
	return size, nil
}
