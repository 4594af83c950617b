package miniotest

import (
	"bytes"
	"context"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tarnlog/tarn/storage/object/s3"
)

// BareUploader is the least that minio-go can do to store an object: one request, and no checksum.
// Benchmarks hold a broker's cost against it.
func BareUploader(config s3.Config) (func(ctx context.Context, key string, data []byte) error, error) {
	client, err := minio.New(strings.TrimPrefix(config.Endpoint, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(config.AccessKey, config.SecretKey, ""), Region: config.Region,
	})
	return func(ctx context.Context, key string, data []byte) error {
		options := minio.PutObjectOptions{DisableMultipart: true, DisableContentSha256: true}
		_, err := client.PutObject(ctx, config.Bucket, key, bytes.NewReader(data), int64(len(data)), options)
		return err
	}, err
}
