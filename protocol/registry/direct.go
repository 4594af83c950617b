package registry

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
)

// DirectURL is the registry's URL for a client that uses Direct. Its host is never looked up.
const DirectURL = "http://built-in.invalid" + Root

// Direct is a transport that hands requests to the routes within the process, so a node's tables need no HTTP
// port and no login. ACLs apply only if a request's context has an access.Caller, as the console's does.
type Direct struct{ Routes http.Handler }

// RoundTrip implements http.RoundTripper.
func (d Direct) RoundTrip(request *http.Request) (*http.Response, error) {
	served := request.Clone(request.Context())
	served.Body = cmp.Or[io.ReadCloser](request.Body, http.NoBody)
	defer served.Body.Close()
	w := &recorder{header: http.Header{}, status: http.StatusOK}
	d.Routes.ServeHTTP(w, served)
	return &http.Response{StatusCode: w.status, Header: w.header, Body: io.NopCloser(&w.Buffer), Request: request}, nil
}

// recorder keeps an answer in memory.
type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
