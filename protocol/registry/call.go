package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/tarnlog/tarn/actors/registrar"
	"github.com/tarnlog/tarn/cluster/state/registry"
)

// call is one request.
type call struct {
	*http.Request
	query     url.Values
	registrar *registrar.Registrar
	rights    rights
}

// subject returns the subject in the path, or "" for the registry as a whole.
func (c call) subject() string {
	return strings.TrimPrefix(c.PathValue("subject"), registry.DefaultContext)
}

// flag reads a boolean parameter. Python's client writes True.
func (c call) flag(name string) bool { return strings.EqualFold(c.query.Get(name), "true") }

// version returns the version in the path, which may be registry.Latest.
func (c call) version() (int32, error) {
	text := strings.TrimSpace(c.PathValue("version"))
	if strings.EqualFold(text, "latest") || text == "-1" {
		return registry.Latest, nil
	}
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 1 {
		return 0, registry.Refuse(registry.InvalidVersion,
			"the version is %.40q, and must be a number from 1 to 2147483647, or \"latest\"", text)
	}
	return int32(number), nil
}

// shows reports whether a listing has a version, or a subject, by whether that is soft-deleted.
func (c call) shows(deleted bool) bool {
	if c.flag("deletedOnly") || c.flag("deleted_only") {
		return deleted
	}
	return !deleted || c.flag("deleted")
}

// hasPrefix reports whether a subject is among those that a listing asks for.
func (c call) hasPrefix(subject string) bool {
	const anyContext = ":*:"
	prefix := strings.TrimPrefix(c.query.Get("subjectPrefix"), anyContext)
	return strings.HasPrefix(subject, strings.TrimPrefix(prefix, registry.DefaultContext))
}

// page returns the part of a listing that offset and limit ask for. It is never nil.
func page[T any](c call, all []T) []T {
	offset, _ := strconv.Atoi(c.query.Get("offset")) // What is no number is 0, and asks for all.
	limit, _ := strconv.Atoi(c.query.Get("limit"))
	rest := all[min(max(offset, 0), len(all)):]
	if limit > 0 {
		rest = rest[:min(limit, len(rest))]
	}
	return append([]T{}, rest...)
}

func (c call) decode(into any) error {
	body, err := io.ReadAll(c.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return registry.Refuse(registry.SchemaTooLarge, "a request's body has at most %d bytes", maxBodyBytes)
	}
	if err == nil {
		err = json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), into)
	}
	if err != nil {
		return registry.Refuse(http.StatusBadRequest, "the request's body cannot be read: %.300s", err.Error())
	}
	return nil
}
