// Package access decides who makes an HTTP request, and what they may do.
//
// A Gate turns credentials into a Caller, which handlers ask before they show or change anything.
// Users and ACLs are those of the Kafka protocol, and both are looked up afresh for each request.
package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

// ErrDenied marks what the ACLs do not allow.
var ErrDenied = errors.New("not allowed")

// Authorizer checks the ACLs.
type Authorizer func(acl.Client, acl.Operation, acl.Resource) bool

// Caller is who makes a request.
type Caller struct {
	acl.Client
	// Authenticated says that the principal was proved.
	Authenticated bool
	Authorizer    Authorizer // Nil if the cluster has no ACLs.
}

type callerKey struct{}

// CallerOf returns who a Gate found to make a request. Without one, it is anybody, under no ACLs.
func CallerOf(r *http.Request) Caller {
	if caller, known := r.Context().Value(callerKey{}).(Caller); known {
		return caller
	}
	return Caller{Client: acl.Client{Principal: "User:ANONYMOUS"}}
}

// Making returns the request as one by this caller.
func (c Caller) Making(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), callerKey{}, c))
}

// Unrestricted reports that there are no ACLs to check.
func (c Caller) Unrestricted() bool { return c.Authorizer == nil }

// OnTopic returns nil, or an ErrDenied that names the ACL which is missing.
func (c Caller) OnTopic(operation acl.Operation, topic string) error {
	return c.check(operation, acl.Topic(topic))
}

// OnGroup is OnTopic for a group.
func (c Caller) OnGroup(operation acl.Operation, group string) error {
	return c.check(operation, acl.Group(group))
}

// OnCluster is OnTopic for the cluster.
func (c Caller) OnCluster(operation acl.Operation) error {
	return c.check(operation, acl.Cluster())
}

func (c Caller) check(operation acl.Operation, resource acl.Resource) error {
	if c.Unrestricted() || c.Authorizer(c.Client, operation, resource) {
		return nil
	}
	return fmt.Errorf("%w: %s needs %s on %s %.300q", ErrDenied, c.Principal, operation, resource.Type, resource.Name)
}

// OnlyWith serves next to those who may do an operation on the cluster.
func OnlyWith(operation acl.Operation, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := CallerOf(r).OnCluster(operation); err != nil {
			Refuse(w, http.StatusForbidden, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Refuser is a ResponseWriter for a protocol that has its own form of error.
type Refuser interface{ Refuse(status int, err error) }

// Refuse answers with an error, in the form that Iceberg's clients read unless w is a Refuser.
func Refuse(w http.ResponseWriter, status int, err error) {
	if own, ok := w.(Refuser); ok {
		own.Refuse(status, err)
		return
	}
	kind := "ServiceFailureException"
	switch status {
	case http.StatusBadRequest:
		kind = "BadRequestException"
	case http.StatusUnauthorized:
		kind = "NotAuthorizedException"
	case http.StatusForbidden:
		kind = "ForbiddenException"
	case http.StatusNotFound:
		kind = "NotFoundException"
	case http.StatusServiceUnavailable:
		kind = "ServiceUnavailableException"
	}
	Reply(w, status, map[string]any{"error": map[string]any{"message": err.Error(), "type": kind, "code": status}})
}

// Reply answers in JSON.
func Reply(w http.ResponseWriter, status int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // The caller has gone.
}
