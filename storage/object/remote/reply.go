package remote

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/tarnlog/tarn/storage/object"
)

// statusClientClosed is Google's answer to a request that was cancelled, perhaps after it took effect.
const statusClientClosed = 499

// Meaning is what a store's error code adds to the HTTP status.
type Meaning int

// The meanings.
const (
	// Plain adds nothing.
	Plain Meaning = iota
	// NoObject is the store's own word that the object is missing. A 404 alone is not: a proxy sends that
	// while it has no route to the store.
	NoObject
	// NoBucket is the store's own word that the bucket is missing.
	NoBucket
	// Unrecognised says that the credentials are wrong or have ended, so that no grant would help.
	Unrecognised
	// Passing is a fault that another attempt may not meet, whatever the status.
	Passing
	// Busy asks for fewer requests, and leaves open whether this one was carried out.
	Busy
	// Throttled asks for fewer requests, and says that this one was not carried out.
	Throttled
)

// Reply is an answer that is an error, from the store or a proxy before it. It holds no secret.
type Reply struct {
	Status  int
	Code    string // Empty if the answer had none of the store's.
	Message string
	Meaning Meaning
}

// Error puts the cause in the operator's terms, before the store's own words.
func (r Reply) Error() string {
	message := cmp.Or(r.Message, http.StatusText(r.Status))
	switch {
	case r.stray():
		return "HTTP 404 without the store's own error in it, so check the endpoint and any proxy before the store"
	case r.Meaning == NoBucket:
		return "no such bucket: " + message
	case IsUnrecognised(r):
		return fmt.Sprintf("access denied (%s), as the credentials are wrong or have ended: %s", r.Code, message)
	case r.Is(fs.ErrPermission):
		return fmt.Sprintf("access denied (%s), so check the keys and the bucket's policy: %s", r.Code, message)
	}
	return fmt.Sprintf("HTTP %d (%s): %s", r.Status, r.Code, message)
}

// Is makes a denial an fs.ErrPermission, as a directory's is.
func (r Reply) Is(target error) bool {
	return target == fs.ErrPermission && (r.Status == http.StatusForbidden || r.Status == http.StatusUnauthorized)
}

// IsUnrecognised reports whether a store has refused the credentials themselves.
func IsUnrecognised(err error) bool {
	reply := replyIn(err)
	return reply.Meaning == Unrecognised || reply.Status == http.StatusUnauthorized
}

func (r Reply) stray() bool {
	return r.Status == http.StatusNotFound && r.Code == "" && r.Meaning == Plain
}

// replyIn returns the answer within err, or the zero value if there is none.
func replyIn(err error) Reply {
	reply, _ := errors.AsType[Reply](err)
	return reply
}

// asksForFewer reports whether the store works, and wants fewer requests.
func asksForFewer(err error) bool {
	reply := replyIn(err)
	return reply.Meaning == Busy || reply.Meaning == Throttled || reply.Status == http.StatusTooManyRequests
}

// transient reports whether another attempt may succeed.
func transient(err error) bool {
	if errors.As(err, new(final)) {
		return false
	}
	reply := replyIn(err)
	unanswered := reply.Status == 0 || reply.stray()
	return unanswered || asksForFewer(err) || reply.Meaning == Passing ||
		reply.Status >= http.StatusInternalServerError || reply.Status == http.StatusRequestTimeout
}

// declined reports whether the store answered that it did not carry a request out. Its other errors, and
// those of a proxy before it, can come after the work is done.
func declined(err error) bool {
	reply := replyIn(err)
	if reply.Status == http.StatusRequestTimeout || reply.Status == statusClientClosed {
		return false
	}
	clientFault := http.StatusBadRequest <= reply.Status && reply.Status < http.StatusInternalServerError
	return clientFault || reply.Meaning == Throttled
}

func explain(err error) error {
	if replyIn(err).Meaning == NoObject {
		return object.ErrNotFound
	}
	return err
}
