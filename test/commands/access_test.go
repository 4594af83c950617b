package commands

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// as returns the flag by which a command logs in.
func (sh shell) as(mechanism, user, password string) string {
	module := map[bool]string{true: "plain.PlainLoginModule", false: "scram.ScramLoginModule"}[mechanism == "PLAIN"]
	return " --command-config " + sh.file(fmt.Sprintf("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=%s\n"+
		"sasl.jaas.config=org.apache.kafka.common.security.%s required username=%q password=%q;\n", mechanism, module, user, password))
}

func TestAUserLogsInAndMayDoWhatTheACLsSay(t *testing.T) {
	sh, _ := newShell(t, rig.ACLOptions(tarntest.Set("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"))...)
	root := sh.as("PLAIN", "root", "root")
	sh.run("topic create orders-eu" + root)
	sh.pipe("old\n", "user set carol"+root)
	sh.run("user set carol --password-file " + sh.file("\ufeffnew one\r\n") + root)
	assert.Contains(t, lines(sh.run("user list"+root)), "carol SCRAM-SHA-256,SCRAM-SHA-512")
	sh.fails("", "topic list"+sh.as("SCRAM-SHA-256", "carol", "old"), "SASL_AUTHENTICATION_FAILED")
	sh.fails("", "user set carol hunter2"+root, "never taken from the command line")
	sh.fails("a\nb\n", "user set carol"+root, "more than one line")
	sh.fails("", "user set carol"+root, "empty")

	carol := sh.as("SCRAM-SHA-512", "carol", "new one")
	sh.fails("x\n", "produce orders-eu"+carol, "TOPIC_AUTHORIZATION_FAILED")
	assert.Contains(t, sh.run("acl add --user carol --producer --topic orders- --prefixed"+root), "Added 3 ACLs.")
	sh.run("acl add --user * --consumer --topic other --group g" + root)
	sh.pipe("x\n", "produce orders-eu"+carol)
	assert.Len(t, lines(sh.run("acl list --topic orders-eu"+root)), 1+3)
	assert.Contains(t, lines(sh.run("acl list --user carol"+root)), "User:* * allow read group literal g")
	sh.fails("", "acl list"+carol, "CLUSTER_AUTHORIZATION_FAILED")
	for flags, cause := range map[string]string{
		"--producer --topic orders-*": "would match nothing", "--operation write --group g": "not an operation on a group",
		"--producer --group g": "stand for no operation", "--operation reed --topic t": "--operation takes",
		"--consumer --topic t --host example": "one IP address", "--consumer": "say on what", "--topic t": "say which operations",
	} {
		sh.fails("", "acl add --user carol "+flags+root, cause)
	}
	sh.fails("", "acl remove --user carol --producer --topic orders-"+root, "no such ACL")
	assert.Contains(t, sh.run("acl remove --user carol --operation write --topic orders- --prefixed"+root), "Removed 1 ACL.")
	sh.fails("x\n", "produce orders-eu"+carol, "AUTHORIZATION_FAILED")

	sh.run("user delete carol" + root)
	sh.fails("", "topic list"+carol, "SASL_AUTHENTICATION_FAILED")
	sh.fails("", "user delete carol"+root, `no user "carol"`)
}

func TestQuotasAreSetListedAndDeleted(t *testing.T) {
	sh, _ := newShell(t)
	sh.run("quota set --user alice --default-client-id producer_byte_rate=2MB request_percentage=12.5")
	sh.run("quota set --default-ip connection_creation_rate=200")
	assert.Equal(t, []string{
		"FOR QUOTA VALUE", "default ip connection_creation_rate 200",
		"user alice, default client-id producer_byte_rate 2000000", "user alice, default client-id request_percentage 12.5",
	}, lines(sh.run("quota list")))
	sh.fails("", "quota set --user alice producer_byte_rate=1,5MB", "a key and a number")
	sh.fails("", "quota set --user alice producer_rate=1", "is not one of the quotas")
	sh.fails("", "quota set --user * producer_byte_rate=1", "--default-user")
	sh.fails("", "quota delete --user alice", "no quota for user alice")
	sh.run("quota delete --user alice --default-client-id request_percentage")
	sh.run("quota delete --default-ip")
	assert.JSONEq(t, `[{"entity":{"user":"alice","client-id":null},"quotas":{"producer_byte_rate":2000000}}]`, sh.run("quota list --json"))
}

func TestConfigsAreChangedAndShownWithWhatSetThem(t *testing.T) {
	sh, _ := newShell(t)
	sh.run("topic create t")
	sh.run("config set log.retention.ms=7200000")
	assert.Contains(t, lines(sh.run("config get --topic t retention.ms")), "retention.ms cluster 7200000")
	sh.run("config set --broker 1 log.retention.ms=3600000")
	assert.Contains(t, lines(sh.run("config get")), "log.retention.ms broker 3600000")
	sh.run("config set --broker 1 --delete log.retention.ms")
	assert.JSONEq(t, `[{"key":"log.retention.ms","value":"7200000","source":"cluster"}]`, sh.run("config get log.retention.ms --json"))
	sh.run("config set --topic t cleanup.policy=compact,delete")
	sh.run("config set --group g share.auto.offset.reset=earliest")
	assert.Contains(t, lines(sh.run("config get --group g")), "share.auto.offset.reset group earliest")
	sh.run("config set --logger 1 root=WARN")
	assert.Contains(t, lines(sh.run("config get --logger 1")), "root logger WARN")

	sh.fails("", "config set log.retension.ms=1", "did you mean log.retention.ms?")
	sh.fails("", "config get --topic t nope", `"nope" is not a config of topic t`)
	sh.fails("", "config set ssl.key.password=x", "never taken from the command line")
	sh.fails("", "config get --broker 7", "no such broker")
	sh.fails("", "config set", "nothing to change")
}
