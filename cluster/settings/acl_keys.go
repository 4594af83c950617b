package settings

import (
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

const authorizationSection = "Authorization"

// StandardAuthorizer is the one value of authorizer.class.name.
const StandardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

// Authorization. Values.ACLPolicy has them together.
var (
	AuthorizerClassName = define(authorizationSection, "authorizer.class.name", orEmpty(oneOf(StandardAuthorizer)), "",
		"Naming this class turns [ACLs](acls.md) on. Give all nodes the same three settings. Once the cluster has ACLs a broker must have this key, and an empty value turns them off.", emptyByDefault)
	SuperUsers = define(authorizationSection, "super.users", superUsers, "",
		"The principals that may do everything, as in `User:a;User:b`. List the nodes' own.")
	AllowEveryoneIfNoACLFound = define(authorizationSection, "allow.everyone.if.no.acl.found", boolean, "false",
		"Whether a resource that no ACL applies to is open to everyone, or to super users alone.")
)

var superUsers = principalList(func(name string) bool {
	return strings.Contains(name, ":") && !strings.Contains(strings.ReplaceAll(name, " ", ""), ",User:")
})

// principalList reads principals that have semicolons between them.
func principalList(isWellFormed func(name string) bool) format[[]string] {
	return format[[]string]{kmsg.ConfigTypeString, "", func(text string) (names []string, err error) {
		for name := range strings.SplitSeq(text, ";") {
			switch name = strings.TrimSpace(name); {
			case name == "":
			case !isWellFormed(name):
				return nil, errors.New("must have the form User:a;User:b")
			default:
				names = append(names, name)
			}
		}
		return names, nil
	}}
}

// ACLPolicy returns how ACLs are applied, or nil if they are off.
func (v *Values) ACLPolicy() *acl.Policy {
	if AuthorizerClassName.Of(v) == "" {
		return nil
	}
	return &acl.Policy{SuperUsers: SuperUsers.Of(v), AllowIfNoACL: AllowEveryoneIfNoACLFound.Of(v)}
}

// StandbyACLPolicy returns how to apply the ACLs that a cluster turns out to have, if
// authorizer.class.name is left out. It is nil if that key is set, even to nothing.
func (v *Values) StandbyACLPolicy() *acl.Policy {
	if AuthorizerClassName.IsSet(v) {
		return nil
	}
	return &acl.Policy{SuperUsers: SuperUsers.Of(v), AllowIfNoACL: AllowEveryoneIfNoACLFound.Of(v)}
}
