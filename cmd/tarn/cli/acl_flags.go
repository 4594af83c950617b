package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

const anyName = "*"

// operationsOn has the operations that mean something for each type of resource, besides "all".
var operationsOn = map[kmsg.ACLResourceType][]acl.Operation{
	kmsg.ACLResourceTypeTopic:           {acl.Read, acl.Write, acl.Create, acl.Delete, acl.Alter, acl.Describe, acl.DescribeConfigs, acl.AlterConfigs},
	kmsg.ACLResourceTypeGroup:           {acl.Read, acl.Delete, acl.Describe, acl.DescribeConfigs, acl.AlterConfigs},
	kmsg.ACLResourceTypeTransactionalId: {acl.Write, acl.Describe},
	kmsg.ACLResourceTypeCluster: {
		acl.Create, acl.Alter, acl.Describe, acl.ClusterAction, acl.DescribeConfigs, acl.AlterConfigs, acl.IdempotentWrite,
	},
}

// The operations that --producer and --consumer stand for.
var (
	producing = map[kmsg.ACLResourceType][]acl.Operation{
		kmsg.ACLResourceTypeTopic: {acl.Write, acl.Describe, acl.Create}, kmsg.ACLResourceTypeTransactionalId: {acl.Write, acl.Describe},
	}
	consuming = map[kmsg.ACLResourceType][]acl.Operation{
		kmsg.ACLResourceTypeTopic: {acl.Read, acl.Describe}, kmsg.ACLResourceTypeGroup: {acl.Read},
	}
)

// aclSubjects holds the flags that name principals and resources. Names may have commas, so a flag takes one.
type aclSubjects struct {
	users, others                    []string
	topics, groups, transactionalIDs []string
	cluster                          bool
}

func newACLSubjects(t *target, cmd *cobra.Command) *aclSubjects {
	s, flags := &aclSubjects{}, cmd.Flags()
	flags.StringArrayVar(&s.users, "user", nil, "a user's `name`, or * for everyone; may be repeated")
	flags.StringArrayVar(&s.others, "principal", nil, "a principal with its type, as in `User:name`; may be repeated")
	flags.StringSliceVar(&s.topics, "topic", nil, "a topic's `name`, or * for all; may be repeated")
	flags.StringArrayVar(&s.groups, "group", nil, "a group's `name`, or * for all; may be repeated")
	flags.StringArrayVar(&s.transactionalIDs, "transactional-id", nil, "a transactional `id`, or * for all; may be repeated")
	flags.BoolVar(&s.cluster, "cluster", false, "the cluster")
	t.completingFlag(cmd, "user", userNames)
	t.completingFlag(cmd, "topic", topicNames)
	t.completingFlag(cmd, "group", groupNames)
	return s
}

func (s *aclSubjects) principals() []string {
	principals := slices.Clone(s.others)
	for _, user := range s.users {
		principals = append(principals, "User:"+strings.TrimPrefix(user, "User:"))
	}
	return principals
}

func (s *aclSubjects) resources() (resources []acl.Resource) {
	for _, name := range s.topics {
		resources = append(resources, acl.Topic(name))
	}
	for _, name := range s.groups {
		resources = append(resources, acl.Group(name))
	}
	for _, name := range s.transactionalIDs {
		resources = append(resources, acl.TransactionalID(name))
	}
	if s.cluster {
		resources = append(resources, acl.Cluster())
	}
	return resources
}

// concern reports whether an ACL applies to one of the principals and to one of the resources, where any are named.
func (s *aclSubjects) concern(e acl.Entry) bool {
	principals, resources := s.principals(), s.resources()
	applies := func(r acl.Resource) bool {
		if e.Pattern == kmsg.ACLResourcePatternTypePrefixed {
			return r.Type == e.Type && strings.HasPrefix(r.Name, e.Name)
		}
		return r.Type == e.Type && (e.Name == r.Name || e.Name == anyName)
	}
	forPrincipal := len(principals) == 0 || e.Principal == "User:"+anyName || slices.Contains(principals, e.Principal)
	return forPrincipal && (len(resources) == 0 || slices.ContainsFunc(resources, applies))
}

// aclGrant holds the flags that spell ACLs out.
type aclGrant struct {
	*aclSubjects
	operations                         []string
	host                               string
	producer, consumer, prefixed, deny bool
}

func newACLGrant(t *target, cmd *cobra.Command) *aclGrant {
	g, flags := &aclGrant{aclSubjects: newACLSubjects(t, cmd)}, cmd.Flags()
	flags.StringSliceVar(&g.operations, "operation", nil, "`operations`, separated by commas: "+strings.Join(operationNames, ", "))
	flags.BoolVar(&g.producer, "producer", false, "write, describe and create on the topics; write and describe on the transactional ids")
	flags.BoolVar(&g.consumer, "consumer", false, "read and describe on the topics; read on the groups")
	flags.BoolVar(&g.prefixed, "prefixed", false, "take the resources' names as prefixes")
	flags.BoolVar(&g.deny, "deny", false, "deny, and not allow")
	flags.StringVar(&g.host, "host", anyName, "the client's IP `address`")
	_ = cmd.RegisterFlagCompletionFunc("operation", cobra.FixedCompletions(operationNames, cobra.ShellCompDirectiveNoFileComp)) // It exists.
	return g
}

var operationNames = []string{
	"read", "write", "create", "delete", "alter", "describe", "describe-configs", "alter-configs", "cluster-action", "idempotent-write", "all",
}

// entries returns an ACL for each principal, resource and operation. It refuses flags that would have no effect.
func (g *aclGrant) entries() (entries []acl.Entry, _ error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	for _, resource := range g.resources() {
		operations, err := g.operationsFor(resource)
		if err != nil {
			return nil, err
		}
		e := acl.Entry{Type: resource.Type, Name: resource.Name, Host: g.host, Pattern: kmsg.ACLResourcePatternTypeLiteral, Permission: kmsg.ACLPermissionTypeAllow}
		if g.prefixed && resource.Type != kmsg.ACLResourceTypeCluster {
			e.Pattern = kmsg.ACLResourcePatternTypePrefixed
		}
		if g.deny {
			e.Permission = kmsg.ACLPermissionTypeDeny
		}
		for _, e.Principal = range g.principals() {
			for _, e.Operation = range operations {
				if err := e.Check(); err != nil {
					return nil, err
				}
				entries = append(entries, e)
			}
		}
	}
	set, err := acl.Set(nil).With(entries)
	return set, err
}

func (g *aclGrant) check() error {
	_, badHost := netip.ParseAddr(g.host)
	switch {
	case len(g.principals()) == 0 || slices.Contains(g.users, ""):
		return errors.New("say for whom: --user or --principal")
	case len(g.resources()) == 0:
		return errors.New("say on what: --topic, --group, --transactional-id or --cluster")
	case !g.producer && !g.consumer && len(g.operations) == 0:
		return errors.New("say which operations: --producer, --consumer or --operation")
	case g.host != anyName && badHost != nil:
		return fmt.Errorf("--host takes one IP address, not %q: brokers compare no names or ranges", g.host)
	}
	for _, resource := range g.resources() {
		if strings.Contains(resource.Name, anyName) && (g.prefixed || resource.Name != anyName && resource.Type == kmsg.ACLResourceTypeTopic) {
			return fmt.Errorf("%q would match nothing: use * alone for all, or --prefixed with the beginning of the names", resource.Name)
		}
	}
	return nil
}

func (g *aclGrant) operationsFor(resource acl.Resource) (operations []acl.Operation, _ error) {
	kind := strings.ToLower(resource.Type.String())
	for _, name := range g.operations {
		operation, err := kmsg.ParseACLOperation(strings.TrimSpace(name))
		if err != nil || operation == kmsg.ACLOperationAny {
			return nil, fmt.Errorf("--operation takes %s; not %q", strings.Join(operationNames, ", "), name)
		}
		if operation != kmsg.ACLOperationAll && !slices.Contains(operationsOn[resource.Type], operation) {
			return nil, fmt.Errorf("%s is not an operation on a %s", name, kind)
		}
		operations = append(operations, operation)
	}
	if g.producer {
		operations = append(operations, producing[resource.Type]...)
	}
	if g.consumer {
		operations = append(operations, consuming[resource.Type]...)
	}
	if len(operations) == 0 {
		return nil, fmt.Errorf("these flags stand for no operation on a %s: add --operation", kind)
	}
	return operations, nil
}
