package s3

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"net/url"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/remote"
)

// checksum is what the store checks an upload by.
type checksum string

const (
	checksumCRC32C    = "crc32c"
	checksumCRC32     = "crc32"
	checksumCRC64NVME = "crc64nvme"
	checksumSHA256    = "sha256"
	checksumMD5       = "md5"
)

// Checksums lists the values of Config.Checksum.
var Checksums = []string{checksumCRC32C, checksumCRC32, checksumCRC64NVME, checksumSHA256, checksumMD5}

func chooseChecksum(name string, endpoint *url.URL) (checksum, error) {
	switch {
	case slices.Contains(Checksums, name):
		return checksum(name), nil
	case name != "":
		return "", fmt.Errorf("the checksum %q is none of %s", name, strings.Join(Checksums, ", "))
	case s3utils.IsGoogleEndpoint(*endpoint):
		return checksumMD5, nil // It takes none of Amazon's own.
	}
	return checksumCRC32C, nil
}

func (c checksum) of(data []byte, known []object.CRC32C) ([]byte, error) {
	switch c {
	case checksumCRC32:
		return remote.Digest(crc32.NewIEEE(), data, known)
	case checksumCRC64NVME:
		return remote.Digest(minio.ChecksumCRC64NVME.Hasher(), data, known)
	case checksumSHA256:
		return remote.Digest(sha256.New(), data, known)
	case checksumMD5:
		return remote.Digest(md5.New(), data, known)
	}
	return remote.CRC32C(data, known), nil
}
