package lab

import (
	"fmt"
	"net/http"
	"strings"
)

// dialect is how one kind of store spells its requests and its errors.
type dialect struct {
	// key returns the object that a request is about, or "" for a listing.
	key func(r *http.Request) string
	// slowDown asks for fewer requests, and fail answers with an internal error.
	slowDown, fail func(w http.ResponseWriter)
}

var s3Dialect = dialect{
	key:      func(r *http.Request) string { return pathAfter(r, 1) },
	slowDown: func(w http.ResponseWriter) { writeS3Error(w, http.StatusServiceUnavailable, "SlowDown") },
	fail:     func(w http.ResponseWriter) { writeS3Error(w, http.StatusInternalServerError, "InternalError") },
}

var gcsDialect = dialect{
	key: func(r *http.Request) string {
		if isUpload(r) {
			return r.URL.Query().Get("name")
		}
		return pathAfter(r, 5) // storage/v1/b/<bucket>/o
	},
	slowDown: func(w http.ResponseWriter) { writeGCSError(w, http.StatusTooManyRequests, "rateLimitExceeded") },
	fail:     func(w http.ResponseWriter) { writeGCSError(w, http.StatusInternalServerError, "backendError") },
}

var azureDialect = dialect{
	key:      func(r *http.Request) string { return pathAfter(r, 2) }, // The account and the container.
	slowDown: func(w http.ResponseWriter) { writeAzureError(w, http.StatusServiceUnavailable, "ServerBusy") },
	fail:     func(w http.ResponseWriter) { writeAzureError(w, http.StatusInternalServerError, "InternalError") },
}

func isUpload(r *http.Request) bool { return r.Method == http.MethodPut || r.Method == http.MethodPost }

// pathAfter returns a request's path without its first names.
func pathAfter(r *http.Request, names int) string {
	rest := strings.TrimPrefix(r.URL.Path, "/")
	for range names {
		_, rest, _ = strings.Cut(rest, "/")
	}
	return rest
}

func writeGCSError(w http.ResponseWriter, status int, reason string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":{"code":%d,"message":"injected","errors":[{"reason":%q}]}}`, status, reason)
}

func writeAzureError(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Ms-Error-Code", code)
	w.WriteHeader(status)
}
