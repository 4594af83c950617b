package s3

import (
	"errors"
	"net/http"

	"github.com/minio/minio-go/v7"

	"github.com/tarnlog/tarn/storage/object/remote"
)

var meanings = map[string]remote.Meaning{
	minio.NoSuchKey:           remote.NoObject,
	minio.NoSuchBucket:        remote.NoBucket,
	"SignatureDoesNotMatch":   remote.Unrecognised,
	"InvalidAccessKeyId":      remote.Unrecognised,
	"InvalidToken":            remote.Unrecognised,
	"ExpiredToken":            remote.Unrecognised,
	"RequestTimeout":          remote.Passing,
	"SlowDown":                remote.Throttled,
	"ServiceUnavailable":      remote.Busy,
	"ThrottlingException":     remote.Busy,
	"KMS.ThrottlingException": remote.Busy,
}

// translate turns the library's form of an answer into a remote.Reply. Other errors stay as they are.
func translate(err error) error {
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	if answer.StatusCode == 0 {
		return err
	}
	if answer.StatusCode == http.StatusNotFound && answer.XMLName.Local == "" {
		return remote.Reply{Status: answer.StatusCode} // The library has made a code up.
	}
	reply := remote.Reply{Status: answer.StatusCode, Code: answer.Code, Message: answer.Error(), Meaning: meanings[answer.Code]}
	misdirected := answer.StatusCode == http.StatusMovedPermanently || answer.Code == minio.AuthorizationHeaderMalformed
	if misdirected && answer.Region != "" {
		reply.Message = "the bucket is in the region " + answer.Region + ": " + reply.Message
	}
	return reply
}

func codeOf(err error) string {
	reply, _ := errors.AsType[remote.Reply](err)
	return reply.Code
}
