package kafka

import (
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

// rule says how a request is authorized. It stands between the request and its handler, also on a node
// without ACLs, since some requests are for nodes alone.
type rule func(c *call, request kmsg.Request, handle handler) kmsg.Response

// public is the rule of the requests by which a client finds its way in.
func public(c *call, request kmsg.Request, handle handler) kmsg.Response { return handle(c, request) }

// perResource is the rule of a request that names or lists resources, each of which its handler must
// authorize. If the handler never asks the authorizer, its reply is sent only if it grants nothing. So
// a handler that forgets to ask fails its first test, whether ACLs are on or off.
func perResource(c *call, request kmsg.Request, handle handler) kmsg.Response {
	response := handle(c, request)
	if !c.consulted.Load() && response != nil && grants(reflect.ValueOf(response).Elem(), true) {
		panic(fmt.Sprintf("%s was answered without asking the authorizer", kmsg.NameForKey(request.Key())))
	}
	return response
}

// grants reports whether a reply, or an item in one, answers for some resource without an error.
func grants(answer reflect.Value, top bool) bool {
	code := answer.FieldByName("ErrorCode")
	if code.IsValid() && (code.Int() != 0 || !top) {
		return code.Int() == 0
	}
	hasLists := false
	for _, field := range reflect.VisibleFields(answer.Type()) {
		if !listsItems(field.Type) || field.Name == "Brokers" { // Anyone may know the brokers.
			continue
		}
		hasLists = true
		for _, item := range answer.FieldByIndex(field.Index).Seq2() {
			if grants(item, false) {
				return true
			}
		}
	}
	return !hasLists
}

// whole makes a rule of a check and of the reply that carries its refusal.
func whole[Checked, Refused kmsg.Request](
	check func(*call, Checked) error, refuse func(Refused, error) kmsg.Response,
) rule {
	return func(c *call, request kmsg.Request, handle handler) kmsg.Response {
		if err := check(c, request.(Checked)); err != nil {
			return refuse(request.(Refused), err)
		}
		return handle(c, request)
	}
}

func onCluster[Request kmsg.Request](operation acl.Operation, refuse func(Request, error) kmsg.Response) rule {
	return whole(func(c *call, _ Request) error { return c.Authorize(operation, acl.Cluster()) }, refuse)
}

// onGroup judges a request by the group in its field Group. If it has none, the program does not start.
func onGroup[Request kmsg.Request](operation acl.Operation, refuse func(kmsg.Request, error) kmsg.Response) rule {
	field, _ := reflect.TypeFor[Request]().Elem().FieldByName("Group")
	index := field.Index[0]
	return whole(func(c *call, r Request) error {
		return c.Authorize(operation, acl.Group(reflect.ValueOf(r).Elem().Field(index).String()))
	}, refuse)
}

// Authorize returns the refusal of what the client has asked for, which is logged and counted.
func (c *call) Authorize(operation acl.Operation, resource acl.Resource) error {
	c.consulted.Store(true)
	return c.system.Authorizer.Authorize(c.client, operation, resource)
}

// May is for listings, and for a permission that has an alternative.
func (c *call) May(operation acl.Operation, resource acl.Resource) bool {
	c.consulted.Store(true)
	return c.system.Authorizer.Allows(c.client, operation, resource)
}

// authorizeUnless is Authorize for a client that lacks an operation on the whole cluster.
func (c *call) authorizeUnless(onCluster, operation acl.Operation, resource acl.Resource) error {
	if c.May(onCluster, acl.Cluster()) {
		return nil
	}
	return c.Authorize(operation, resource)
}

// authorizeConfigs judges by the topic or group that has the configs. All others are the cluster's.
func authorizeConfigs(c *call, operation acl.Operation, of kmsg.ConfigResourceType, name string) error {
	switch of {
	case kmsg.ConfigResourceTypeTopic:
		return c.Authorize(operation, acl.Topic(name))
	case kmsg.ConfigResourceTypeGroupConfig:
		return c.Authorize(operation, acl.Group(name))
	}
	return c.Authorize(operation, acl.Cluster())
}

// operationsOn returns what the client may do to a resource, with a bit for each operation.
func operationsOn(c *call, resource acl.Resource) (bits int32) {
	applicable := []acl.Operation{acl.Describe, acl.DescribeConfigs, acl.AlterConfigs}
	switch resource.Type {
	case kmsg.ACLResourceTypeTopic:
		applicable = append(applicable, acl.Read, acl.Write, acl.Create, acl.Delete, acl.Alter)
	case kmsg.ACLResourceTypeGroup:
		applicable = append(applicable, acl.Read, acl.Delete)
	case kmsg.ACLResourceTypeCluster:
		if !c.May(acl.Describe, resource) {
			return 0
		}
		applicable = append(applicable, acl.Create, acl.Alter, acl.ClusterAction, acl.IdempotentWrite)
	}
	for _, operation := range applicable {
		if c.May(operation, resource) {
			bits |= 1 << operation
		}
	}
	return bits
}

// maySubscribe judges a member that joins or stays in a group, and the topics that it names.
func maySubscribe(c *call, group string, topics []string) error {
	err := c.Authorize(acl.Read, acl.Group(group))
	for i := 0; err == nil && i < len(topics); i++ {
		err = c.Authorize(acl.Describe, acl.Topic(topics[i]))
	}
	return err
}
