package registry

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/protocol/web/access"
)

const contentType = "application/vnd.schemaregistry.v1+json"

// The codes for a caller who is not known, and for one whom the ACLs refuse.
const unauthenticated, denied registry.Code = 40101, 40301

// bareText is an answer that is sent as it is, and not as a JSON string.
type bareText string

func reply(w http.ResponseWriter, status int, answer any) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	// A failure means that the caller has gone.
	if text, bare := answer.(bareText); bare {
		_, _ = io.WriteString(w, string(text))
		return
	}
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(answer)
}

// fail answers with an error, and returns its status.
func fail(w http.ResponseWriter, err error) (status int) {
	code := codeOf(err)
	status = int(code)
	if status > 999 {
		status /= 100
	}
	reply(w, status, map[string]any{"error_code": code, "message": err.Error()})
	return status
}

func codeOf(err error) registry.Code {
	if refused, ok := errors.AsType[*registry.Error](err); ok {
		return refused.Code
	}
	switch {
	case errors.Is(err, access.ErrDenied):
		return denied
	case errors.Is(err, kerr.UnsupportedVersion): // The cluster's format is too old.
		return registry.NotPermitted
	case errors.Is(err, kerr.RequestTimedOut):
		return registry.TimedOut
	}
	return registry.StoreFailed
}

// InOwnWords makes the guards in front of the routes refuse a request in the form that the registry's clients read.
func InOwnWords(guarded http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { guarded.ServeHTTP(refuser{w}, r) })
}

// refuser is an access.Refuser.
type refuser struct{ http.ResponseWriter }

func (r refuser) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r refuser) Refuse(status int, err error) {
	code := registry.Code(status)
	switch status {
	case http.StatusUnauthorized:
		code = unauthenticated
	case http.StatusForbidden:
		code = denied
	}
	fail(r.ResponseWriter, registry.Refuse(code, "%v", err))
}
