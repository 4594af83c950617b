package s3

import (
	"context"
	"encoding/base64"
	"io"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/remote"
)

// client is a remote.Client.
type client struct {
	core        minio.Core
	bucket      string
	location    string // For errors.
	credentials *remote.Credentials[aws.Credentials]
	checksum    checksum
	encryption  encrypt.ServerSide // May be nil.
}

// call makes a request once there are credentials for it. The library would wait for them under a lock,
// past the end of ctx.
func (c *client) call(ctx context.Context, request func() error) error {
	if _, err := c.credentials.Get(ctx); err != nil {
		return err
	}
	return translate(request())
}

func (c *client) Checksum(data []byte, known []object.CRC32C) ([]byte, error) {
	return c.checksum.of(data, known)
}

func (c *client) Put(ctx context.Context, name string, body io.ReadSeeker, size int64, checksum []byte) error {
	// The store checks a CRC at a fraction of the cost of the usual SHA-256. As a header it is
	// covered by the signature, and the body needs no chunk framing.
	options := minio.PutObjectOptions{DisableContentSha256: true, ServerSideEncryption: c.encryption}
	encoded, md5 := base64.StdEncoding.EncodeToString(checksum), ""
	if c.checksum == checksumMD5 {
		md5 = encoded
	} else {
		options.UserMetadata = map[string]string{"X-Amz-Checksum-" + string(c.checksum): encoded}
	}
	return c.call(ctx, func() error {
		// Given a body that it can rewind, the library pauses after a failure although it will not retry.
		_, err := c.core.PutObject(ctx, c.bucket, name, struct{ io.Reader }{body}, size, md5, "", options)
		return err
	})
}

func (c *client) Get(ctx context.Context, name string, offset, length int64) (download remote.Download, err error) {
	var options minio.GetObjectOptions
	if length > 0 {
		if err := options.SetRange(offset, offset+length-1); err != nil {
			return download, err
		}
	}
	err = c.call(ctx, func() error {
		body, info, header, err := c.core.GetObject(ctx, c.bucket, name, options)
		download = remote.Download{Body: body, Bytes: info.Size, Range: header.Get("Content-Range")}
		return err
	})
	return download, err
}

func (c *client) Delete(ctx context.Context, name string) error {
	return c.call(ctx, func() error { return c.core.RemoveObject(ctx, c.bucket, name, minio.RemoveObjectOptions{}) })
}

func (c *client) List(ctx context.Context, listing *remote.Listing, visit func(object.Info) bool) error {
	options := minio.ListObjectsOptions{
		Prefix: listing.Prefix, Recursive: !listing.Shallow, StartAfter: listing.Cursor, FetchOwner: new(false),
	}
	return c.call(ctx, func() error {
		for listed := range c.core.ListObjectsIter(ctx, c.bucket, options) {
			if listed.Err != nil {
				return listed.Err
			}
			if !listing.Shallow { // A shallow listing is not in order, so it starts over.
				listing.Cursor = listed.Key
			}
			if !visit(object.Info{Key: listed.Key, Size: listed.Size, Modified: listed.LastModified}) {
				return nil
			}
			if _, err := c.credentials.Get(ctx); err != nil { // A long listing can outlast them.
				return err
			}
		}
		return nil
	})
}
