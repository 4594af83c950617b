// Package acl decides what a client may do, by the rules of Kafka's StandardAuthorizer.
//
// A Set never changes, so a decision takes no lock. It allocates nothing, and costs a few binary
// searches. Entry carries its stored field numbers (see docs/reference/formats/metadata.md).
package acl

import (
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/refusal"
)

// Operation is something that is done to a resource.
type Operation = kmsg.ACLOperation

// The operations that requests need.
const (
	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	ClusterAction   = kmsg.ACLOperationClusterAction
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite
)

const (
	literal, prefixed = kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed
	allow, deny       = kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny

	wildcard     = "*" // As a literal name, every resource of its type. As a host, every host.
	anyPrincipal = "User:*"
	clusterName  = "kafka-cluster"

	// MaxEntryBytes bounds an entry's name, principal and host together.
	MaxEntryBytes = 2048
)

// Resource is something that a client acts on.
type Resource struct {
	Type kmsg.ACLResourceType
	Name string
}

// Cluster returns the resource that stands for the whole cluster.
func Cluster() Resource { return Resource{kmsg.ACLResourceTypeCluster, clusterName} }

// Topic returns a topic as a resource.
func Topic(name string) Resource { return Resource{kmsg.ACLResourceTypeTopic, name} }

// Group returns a group as a resource.
func Group(id string) Resource { return Resource{kmsg.ACLResourceTypeGroup, id} }

// TransactionalID returns a transactional id as a resource.
func TransactionalID(id string) Resource { return Resource{kmsg.ACLResourceTypeTransactionalId, id} }

// Denial returns the refusal for a client that may not act on the resource.
func (r Resource) Denial() error {
	switch r.Type {
	case kmsg.ACLResourceTypeTopic:
		return kerr.TopicAuthorizationFailed
	case kmsg.ACLResourceTypeGroup:
		return kerr.GroupAuthorizationFailed
	case kmsg.ACLResourceTypeTransactionalId:
		return kerr.TransactionalIDAuthorizationFailed
	}
	return kerr.ClusterAuthorizationFailed
}

// Entry is one ACL: it allows or denies a principal at a host an operation on some resources.
type Entry struct {
	Type       kmsg.ACLResourceType        `cbor:"1,keyasint"`
	Pattern    kmsg.ACLResourcePatternType `cbor:"2,keyasint"`
	Operation  Operation                   `cbor:"3,keyasint"`
	Permission kmsg.ACLPermissionType      `cbor:"4,keyasint"`
	Name       string                      `cbor:"5,keyasint"`
	Principal  string                      `cbor:"6,keyasint"`
	Host       string                      `cbor:"7,keyasint"`
}

// Check returns the reason why an entry cannot be stored.
func (e Entry) Check() error {
	switch {
	case e.Type < kmsg.ACLResourceTypeTopic || e.Type > kmsg.ACLResourceTypeUser:
		return refusal.New(kerr.InvalidRequest, "an ACL cannot have the resource type %s (%[1]d)", e.Type)
	case e.Pattern != literal && e.Pattern != prefixed:
		return refusal.New(kerr.InvalidRequest, "an ACL's pattern is LITERAL or PREFIXED, not %s", e.Pattern)
	case e.Operation < kmsg.ACLOperationAll || e.Operation > lastOperation:
		return refusal.New(kerr.InvalidRequest, "an ACL cannot have the operation %s (%[1]d)", e.Operation)
	case e.Permission != allow && e.Permission != deny:
		return refusal.New(kerr.InvalidRequest, "an ACL's permission is ALLOW or DENY, not %s", e.Permission)
	case e.Name == "":
		return refusal.New(kerr.InvalidRequest, "an ACL needs a resource name: * stands for all")
	case e.Type == kmsg.ACLResourceTypeCluster && e.Name != clusterName:
		return refusal.New(kerr.InvalidRequest, "the cluster's resource name is %s, not %.100q", clusterName, e.Name)
	case !strings.Contains(e.Principal, ":"):
		return refusal.New(kerr.InvalidRequest, "the principal %.100q must have the form User:name", e.Principal)
	case len(e.Name)+len(e.Principal)+len(e.Host) > MaxEntryBytes:
		return refusal.New(kerr.InvalidRequest, "an ACL's resource name, principal and host may have %d bytes together", MaxEntryBytes)
	}
	return nil
}

// lastOperation is TWO_PHASE_COMMIT, which can be stored although no request needs it.
const lastOperation Operation = 15

func (e Entry) compare(other Entry) int {
	return cmp.Or(
		cmp.Compare(e.Type, other.Type), cmp.Compare(e.Pattern, other.Pattern), strings.Compare(e.Name, other.Name),
		strings.Compare(e.Principal, other.Principal), strings.Compare(e.Host, other.Host),
		cmp.Compare(e.Operation, other.Operation), cmp.Compare(e.Permission, other.Permission),
	)
}

// covers reports whether the entry speaks of an operation. Allowing one implies some others, and
// denying it does not.
func (e *Entry) covers(operation Operation) bool {
	switch {
	case e.Operation == operation || e.Operation == kmsg.ACLOperationAll:
		return true
	case e.Permission == deny:
		return false
	case operation == Describe:
		return e.Operation == Read || e.Operation == Write || e.Operation == Delete || e.Operation == Alter
	}
	return operation == DescribeConfigs && e.Operation == AlterConfigs
}
