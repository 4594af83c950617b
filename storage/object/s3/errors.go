package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	s3Attempts = 3
	// s3RetryPause comes on top of the client's own random pause, of up to 200 ms, after a failure.
	s3RetryPause = 20 * time.Millisecond
)

// final marks an error that another attempt would meet again.
type final struct{ error }

// retry makes a request until it succeeds, fails for good, or has used up its attempts.
func retry(ctx context.Context, request func() error) error {
	var failure error
	for attempt := 1; ctx.Err() == nil; attempt++ {
		err := request()
		if err != nil && ctx.Err() != nil {
			break
		}
		if err == nil || attempt == s3Attempts || !transient(err) {
			return err
		}
		failure = err
		pause.For(ctx, s3RetryPause)
	}
	if failure != nil {
		return fmt.Errorf("%w, after an attempt that failed: %w", ctx.Err(), failure)
	}
	return ctx.Err()
}

func transient(err error) bool {
	if errors.As(err, new(final)) {
		return false
	}
	reply := s3Error(err)
	unanswered := reply.StatusCode == 0 || strayNotFound(reply)
	return unanswered || reply.StatusCode >= http.StatusInternalServerError || reply.Code == "RequestTimeout" ||
		reply.StatusCode == http.StatusTooManyRequests || reply.StatusCode == http.StatusRequestTimeout
}

// strayNotFound reports a 404 that lacks the store's own error document, such as a proxy sends while it has
// no route to the store. The client makes a code up for it, but it says nothing about the key or the bucket.
func strayNotFound(reply minio.ErrorResponse) bool {
	return reply.StatusCode == http.StatusNotFound && (reply.XMLName.Local == "" || reply.Code == "")
}

// declined reports whether the store answered that it did not carry a request out. Its other errors, and
// those of a proxy before it, can come after the work is done.
func declined(err error) bool {
	reply := s3Error(err)
	clientFault := http.StatusBadRequest <= reply.StatusCode && reply.StatusCode < http.StatusInternalServerError
	return clientFault || reply.Code == "SlowDown"
}

// s3Error returns the store's reply within err, or the zero value if there is none.
func s3Error(err error) minio.ErrorResponse {
	reply, _ := errors.AsType[minio.ErrorResponse](err)
	return reply
}

// explain puts the cause of a refusal in the operator's terms, before the store's own words.
func explain(err error) error {
	switch reply := s3Error(err); {
	case strayNotFound(reply):
		return errors.New("HTTP 404 without an S3 error in it, so check the endpoint and any proxy before the store")
	case reply.Code == minio.NoSuchKey:
		return object.ErrNotFound
	case reply.Code == minio.NoSuchBucket:
		return fmt.Errorf("no such bucket: %w", err)
	case reply.StatusCode == http.StatusForbidden || reply.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("access denied (%s), so check the keys and the bucket's policy: %w", reply.Code, err)
	case reply.StatusCode != 0:
		return fmt.Errorf("HTTP %d (%s): %w", reply.StatusCode, reply.Code, err)
	}
	return err
}
