package gcs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/remote"
)

// description is what an upload says of its object, and what the store says of it afterwards.
type description struct {
	Name   string `json:"name"`
	CRC32C []byte `json:"crc32c"`
}

func (c *client) Checksum(data []byte, known []object.CRC32C) ([]byte, error) {
	return remote.CRC32C(data, known), nil
}

// Put sends the object's description and its bytes in one request. The store refuses bytes that do not match.
func (c *client) Put(ctx context.Context, name string, body io.ReadSeeker, size int64, checksum []byte) error {
	head, tail, boundary, err := frame(description{Name: name, CRC32C: checksum})
	if err != nil {
		return err
	}
	query := url.Values{"uploadType": {"multipart"}, "name": {name}, "fields": {"name,crc32c"}}
	whole := io.MultiReader(bytes.NewReader(head), body, bytes.NewReader(tail))
	request, err := c.request(ctx, http.MethodPost, "/upload"+c.objects(), query, whole)
	if err != nil {
		return err
	}
	request.ContentLength = int64(len(head)) + size + int64(len(tail))
	request.Header.Set("Content-Type", "multipart/related; boundary="+boundary)

	var stored description
	if err := c.exchange(request, &stored); err != nil {
		return aboutBucket(err)
	}
	if stored.Name != name {
		return errForeignAnswer
	}
	if !bytes.Equal(stored.CRC32C, checksum) {
		return errors.New("the stored bytes do not match their checksum")
	}
	return nil
}

// frame returns what goes before and after an object's bytes in a multipart body.
func frame(d description) (head, tail []byte, boundary string, err error) {
	var text bytes.Buffer
	parts := multipart.NewWriter(&text)
	first, err := parts.CreatePart(textproto.MIMEHeader{"Content-Type": {"application/json; charset=UTF-8"}})
	if err != nil {
		return nil, nil, "", err
	}
	if err := json.NewEncoder(first).Encode(d); err != nil {
		return nil, nil, "", err
	}
	if _, err := parts.CreatePart(textproto.MIMEHeader{"Content-Type": {"application/octet-stream"}}); err != nil {
		return nil, nil, "", err
	}
	headBytes := text.Len()
	err = parts.Close()
	return text.Bytes()[:headBytes], text.Bytes()[headBytes:], parts.Boundary(), err
}
