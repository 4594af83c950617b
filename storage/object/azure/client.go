package azure

import (
	"context"
	"crypto/md5"
	"io"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/remote"
)

// client is a remote.Client.
type client struct{ blobs *container.Client }

func (client) Checksum(data []byte, known []object.CRC32C) ([]byte, error) {
	return remote.Digest(md5.New(), data, known)
}

func (c client) Put(ctx context.Context, name string, body io.ReadSeeker, _ int64, checksum []byte) error {
	options := &blockblob.UploadOptions{TransactionalValidation: blob.TransferValidationTypeMD5(checksum)}
	_, err := c.blobs.NewBlockBlobClient(name).Upload(ctx, streaming.NopCloser(body), options)
	return translate(err)
}

func (c client) Get(ctx context.Context, name string, offset, length int64) (remote.Download, error) {
	var options blob.DownloadStreamOptions
	if length > 0 {
		options.Range = blob.HTTPRange{Offset: offset, Count: length}
	}
	response, err := c.blobs.NewBlobClient(name).DownloadStream(ctx, &options)
	if err != nil {
		return remote.Download{}, translate(err)
	}
	download := remote.Download{Body: response.Body, Bytes: -1, Range: valueOf(response.ContentRange)}
	if response.ContentLength != nil {
		download.Bytes = *response.ContentLength
	}
	return download, nil
}

func (c client) Delete(ctx context.Context, name string) error {
	_, err := c.blobs.NewBlobClient(name).Delete(ctx, nil)
	return translate(err)
}

func (c client) List(ctx context.Context, listing *remote.Listing, visit func(object.Info) bool) error {
	fetch := c.deepPage
	if listing.Shallow {
		fetch = c.shallowPage
	}
	for {
		var marker *string
		if listing.Cursor != "" {
			marker = &listing.Cursor
		}
		found, next, err := fetch(ctx, listing.Prefix, marker)
		if err != nil {
			return translate(err)
		}
		for _, info := range found {
			if !visit(info) {
				return nil
			}
		}
		if next == "" {
			return nil
		}
		listing.Cursor = next
	}
}

func (c client) deepPage(ctx context.Context, prefix string, marker *string) (found []object.Info, next string, err error) {
	options := &container.ListBlobsFlatOptions{Prefix: &prefix, Marker: marker, Include: container.ListBlobsInclude{Metadata: true}}
	page, err := c.blobs.NewListBlobsFlatPager(options).NextPage(ctx)
	if err != nil {
		return nil, "", err
	}
	if page.Segment == nil {
		return nil, "", errForeignAnswer
	}
	for _, item := range page.Segment.BlobItems {
		if !isFolder(item) {
			properties := valueOf(item.Properties)
			size, modified := valueOf(properties.ContentLength), valueOf(properties.LastModified)
			found = append(found, object.Info{Key: valueOf(item.Name), Size: size, Modified: modified})
		}
	}
	return found, valueOf(page.NextMarker), nil
}

func (c client) shallowPage(ctx context.Context, prefix string, marker *string) (found []object.Info, next string, err error) {
	options := &container.ListBlobsHierarchyOptions{Prefix: &prefix, Marker: marker}
	page, err := c.blobs.NewListBlobsHierarchyPager("/", options).NextPage(ctx)
	if err != nil {
		return nil, "", err
	}
	if page.Segment == nil {
		return nil, "", errForeignAnswer
	}
	for _, folder := range page.Segment.BlobPrefixes {
		found = append(found, object.Info{Key: valueOf(folder.Name)})
	}
	return found, valueOf(page.NextMarker), nil
}

// isFolder picks out the folders that an account with a hierarchical namespace lists as empty blobs.
func isFolder(item *container.BlobItem) bool {
	for name, value := range item.Metadata {
		if strings.EqualFold(name, "hdi_isfolder") && strings.EqualFold(valueOf(value), "true") {
			return true
		}
	}
	return false
}

// valueOf returns the zero value for nil.
func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
