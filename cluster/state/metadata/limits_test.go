package metadata_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
)

// overfull is a cluster that is past one limit, with a change that adds to it and one that takes away.
type overfull struct {
	globals      metadata.Globals
	tables       metadata.StoredTables
	topics       []*metadata.Topic
	grow, shrink metadata.Change
}

// nameOf returns distinct names of a length, which sort as their numbers do.
func nameOf(i, bytes int) string { return fmt.Sprintf("%07d", i) + strings.Repeat("x", bytes-7) }

func configsOf(bytes int) map[string]string { return map[string]string{"k": nameOf(0, bytes)} }

func overfullGroups(count, nameBytes int) (o overfull) {
	configs := configsOf(10)
	o.globals.GroupConfigs = map[string]map[string]string{}
	for i := range count {
		o.globals.GroupConfigs[nameOf(i, nameBytes)] = configs
	}
	o.grow = &metadata.SetGroupConfigs{Group: nameOf(count, nameBytes), To: configs}
	o.shrink = &metadata.SetGroupConfigs{Group: nameOf(0, nameBytes), From: configs, To: configsOf(9)}
	return o
}

func overfullQuotas(count, nameBytes int) (o overfull) {
	rate := map[string]float64{metadata.ProducerByteRate: 1}
	for i := range count + 1 {
		entity := metadata.ClientQuota{User: quota.Named(nameOf(i, nameBytes)), Values: rate}
		o.globals.ClientQuotas = append(o.globals.ClientQuotas, entity)
	}
	o.grow = &metadata.AlterClientQuota{Set: metadata.ClientQuota{User: quota.Named("new"), Values: rate}}
	o.shrink = &metadata.AlterClientQuota{Set: o.globals.ClientQuotas[0], Remove: []string{metadata.ProducerByteRate}}
	return o
}

func overfullBrokers(count, bytes int) (o overfull) {
	configs := configsOf(bytes)
	o.globals.Configs = map[metadata.NodeID]map[string]string{}
	for i := range count {
		o.globals.Configs[metadata.NodeID(i)] = configs
	}
	o.grow = &metadata.SetBrokerConfigs{From: configs, To: configsOf(bytes + 1)}
	o.shrink = &metadata.SetBrokerConfigs{From: configs, To: configsOf(bytes - 1)}
	return o
}

func overfullTopics(count int, configs, more, less map[string]string) (o overfull) {
	for i := range count {
		id := metadata.TopicID{byte(i), byte(i >> 8)}
		o.topics = append(o.topics, &metadata.Topic{ID: id, Name: nameOf(i, 8), Diskless: true, Configs: configs})
	}
	o.grow = &metadata.SetTopicConfigs{From: configs, To: more}
	o.shrink = &metadata.SetTopicConfigs{From: configs, To: less}
	return o
}

func overfullUsers() (o overfull) {
	credential := auth.Credential{Salt: make([]byte, 1024), Iterations: auth.MinIterations}
	o.globals.Users.Accounts = map[string]auth.Account{}
	for i := range 17_000 {
		o.globals.Users.Accounts[nameOf(i, 1024)] = auth.Account{auth.ScramSHA256: credential}
	}
	o.grow = &metadata.AlterUser{Name: "new", Mechanism: auth.ScramSHA256, Set: &credential}
	o.shrink = &metadata.AlterUser{Name: nameOf(0, 1024), Mechanism: auth.ScramSHA256, Set: &credential}
	return o
}

func overfullACLs() (o overfull) {
	entry := func(i int) acl.Entry {
		return acl.Entry{
			Type: kmsg.ACLResourceTypeGroup, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: nameOf(i, 2000),
			Operation: acl.Read, Permission: kmsg.ACLPermissionTypeAllow, Principal: "User:a", Host: "*",
		}
	}
	for i := range 17_000 {
		o.globals.ACLs = append(o.globals.ACLs, entry(i))
	}
	o.grow = &metadata.CreateACLs{Entries: []acl.Entry{entry(17_000)}}
	o.shrink = &metadata.DeleteACLs{Entries: []acl.Entry{entry(0)}}
	return o
}

func overfullNamespaces() (o overfull) {
	namespace := &metadata.Namespace{Properties: configsOf(16_000)}
	o.tables.Catalog.Namespaces = map[string]*metadata.Namespace{}
	for i := range 2200 {
		o.tables.Catalog.Namespaces[nameOf(i, 8)] = namespace
	}
	o.grow = &metadata.SetNamespace{Name: "new", To: namespace}
	o.shrink = &metadata.SetNamespace{Name: nameOf(0, 8), From: namespace}
	return o
}

func TestAClusterThatIsPastALimitCanShrinkAndNotGrow(t *testing.T) {
	holding := func(groups int) map[string]string {
		return map[string]string{"tarn.retention.hold.groups": "g" + strings.Repeat(",g", groups-1)}
	}
	for limit, o := range map[string]overfull{
		"name of a group":         overfullGroups(1, 30_000),
		"groups with configs":     overfullGroups(20_001, 10),
		"all groups' configs":     overfullGroups(17_000, 1000),
		"client ids with quotas":  overfullQuotas(100_001, 10),
		"all names with quotas":   overfullQuotas(4200, 4096),
		"a broker's configs":      overfullBrokers(1, 300_000),
		"all brokers' configs":    overfullBrokers(100, 200_000),
		"a topic's configs":       overfullTopics(1, configsOf(140_000), configsOf(140_001), configsOf(139_999)),
		"all topics' configs":     overfullTopics(700, configsOf(100_000), configsOf(100_001), configsOf(99_999)),
		"tarn.retention.hold":     overfullTopics(1, holding(102), holding(103), holding(101)),
		"all users' names":        overfullUsers(),
		"the bytes of all ACLs":   overfullACLs(),
		"bytes of all namespaces": overfullNamespaces(),
	} {
		t.Run(limit, func(t *testing.T) {
			old := metadata.NewImage(o.globals, nil, o.topics).WithTables(o.tables)
			_, _, err := old.Apply(1, o.grow)
			require.NoError(t, err, "nodes of the first release would apply it")
			require.ErrorContains(t, old.CheckLimits(o.grow), limit)
			require.NoError(t, old.CheckLimits(o.shrink))

			o.globals.RaisedFormat = metadata.Format2
			image := metadata.NewImage(o.globals, nil, o.topics).WithTables(o.tables)
			after, _, err := image.Apply(1, o.grow)
			require.ErrorIs(t, err, kerr.PolicyViolation)
			require.ErrorContains(t, err, limit)
			require.Same(t, image, after)
			_, _, err = image.Apply(1, o.shrink)
			require.NoError(t, err)
		})
	}
}
