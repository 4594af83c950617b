package mirrors

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// loginFile has the settings of a user of rig.ACLOptions.
func loginFile(t *testing.T, user string) string {
	path := filepath.Join(t.TempDir(), "client.properties")
	text := fmt.Sprintf("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"+
		"sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=%q password=%[1]q;\n", user)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAMirrorNeedsOnlyToReadItsSourceAndFollowsItsACLsAndQuotas(t *testing.T) {
	t.Parallel()
	p := &pair{t: t, source: tarntest.Start(t, rig.ACLOptions()...), target: tarntest.Start(t, rig.ACLOptions()...)}
	theirs, ours := rig.ACLConn(t, p.source, "root"), rig.ACLConn(t, p.target, "root")
	source, target := kadm.NewClient(rig.ACLClient(t, p.source, "root")), kadm.NewClient(rig.ACLClient(t, p.target, "root"))
	rig.AdminDo(t, theirs, rig.ACLCreateTopic(rig.Classic, "t"))
	rig.ProduceValues(t, rig.ACLClient(t, p.source, "root"), "t", "a")
	rig.AdminDo(t, theirs, rig.ACLGrant("alice", acl.Topic("t"), acl.Read, acl.DescribeConfigs))
	rig.AdminDo(t, theirs, rig.ACLGrant("bob", acl.Topic("revoked"), acl.Read))
	rig.AdminDo(t, ours, rig.ACLGrant("bob", acl.Cluster(), acl.Describe, acl.AlterConfigs))
	setQuota := func(op kadm.AlterClientQuotaOp) {
		_, err := source.AlterClientQuotas(rig.Patient(t), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("carol")}}, Ops: []kadm.AlterClientQuotaOp{op},
		}})
		require.NoError(t, err)
	}
	setQuota(kadm.AlterClientQuotaOp{Key: "producer_byte_rate", Value: 4096})
	start := []string{"start", "m", "--source", p.source.Addr(), "--topics", ".*", "--acls", "--quotas", "--source-config", loginFile(t, "alice")}

	p.flags = []string{"--command-config", loginFile(t, "bob")}
	_, err := p.run(start...)
	require.ErrorContains(t, err, kerr.ClusterAuthorizationFailed.Message)
	assert.Contains(t, p.must("status"), "no mirrors")
	p.flags = []string{"--command-config", loginFile(t, "root")}
	_, err = p.run(start...)
	require.ErrorContains(t, err, "needs Describe on the cluster")
	rig.AdminDo(t, theirs, rig.ACLGrant("alice", acl.Cluster(), acl.Describe, acl.DescribeConfigs))
	assert.NotContains(t, p.must(append(start, "--json")...), "alice")

	resources := func() (names []string) {
		filter := &kmsg.DescribeACLsRequest{Version: 3, ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1, Principal: new("User:bob")}
		for _, resource := range rig.Ask[*kmsg.DescribeACLsResponse](t, ours, filter).Resources {
			names = append(names, resource.ResourceName)
		}
		return names
	}
	quotas := func() int {
		described, err := target.DescribeClientQuotas(rig.Patient(t), false, nil)
		require.NoError(t, err)
		return len(described)
	}
	assert.ElementsMatch(t, []string{"revoked", "kafka-cluster"}, resources())
	assert.Equal(t, 1, quotas())

	_, err = source.DeleteACLs(rig.Patient(t), kadm.NewACLs().Topics("revoked").Allow().AllowHosts().Operations().ResourcePatternType(kadm.ACLPatternLiteral))
	require.NoError(t, err)
	setQuota(kadm.AlterClientQuotaOp{Key: "producer_byte_rate", Remove: true})
	p.must("promote", "m")
	assert.Equal(t, []string{"kafka-cluster"}, resources())
	assert.Zero(t, quotas())
	assert.Equal(t, []string{"a"}, rig.DecodeValues(t, rig.FetchFrom(t, rig.ACLConn(t, p.target, "alice"), "t", 0).RecordBatches))
	assert.NotContains(t, p.target.Log(1), "password")
}

func TestAMirrorThatCannotWorkIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	p := startPair(t, rig.Classic)
	rig.CreateTopic(t, p.source, rig.Classic, "t", 1)
	rig.CreateTopic(t, p.target, rig.Classic, "t", 1)
	for cause, args := range map[string][]string{
		"names that the mirror needs: t": {"start", "m", "--source", p.source.Addr(), "--topics", ".*"},
		"this cluster itself":            {"start", "m", "--source", p.target.Addr(), "--topics", "x"},
		"such as 'orders.*'":             {"start", "m", "--source", p.source.Addr(), "--topics", "*"},
		"host:port":                      {"start", "m", "--source", "127.0.0.1", "--topics", "x"},
		"--topics must say":              {"start", "m", "--source", p.source.Addr()},
		"give it a unit":                 {"start", "m", "--source", p.source.Addr(), "--topics", "x", "--rate", "50"},
		"would not be enforced":          {"start", "m", "--source", p.source.Addr(), "--topics", "x", "--acls"},
		"a mirror's name":                {"start", "m m", "--source", p.source.Addr(), "--topics", "x"},
		`no mirror named "m"`:            {"promote", "m"},
	} {
		_, err := p.run(args...)
		assert.ErrorContains(t, err, cause)
	}

	// The broker reads no file of its own for a client.
	start := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: mirror.StartAction, Value: new(fmt.Sprintf(
		`{"source":[%q],"topics":"x","bytes_per_second":4096,"security":{"security.protocol":"SSL","ssl.truststore.location":%q}}`,
		p.source.Addr(), loginFile(t, "root")))}
	answer := rig.Ask[*kmsg.IncrementalAlterConfigsResponse](t, rig.Dial(t, p.target.Addr()), &kmsg.IncrementalAlterConfigsRequest{
		Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: mirror.Resource, ResourceName: "m", Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{start},
		}},
	})
	assert.Contains(t, *answer.Resources[0].ErrorMessage, "names a file")
	assert.Equal(t, "There are no mirrors.\n", p.must("status"))

	rig.CreateTopic(t, p.source, rig.Classic, "u", 1)
	p.start("u")
	_, err := p.run("start", "other", "--source", p.source.Addr(), "--topics", "u")
	assert.ErrorContains(t, err, "copied by another mirror")
	p.must("stop", "m")
	_, err = p.run("start", "m", "--source", p.source.Addr(), "--topics", "v")
	assert.ErrorContains(t, err, `a copy of "u", which these patterns leave out`)
}
