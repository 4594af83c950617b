package commands

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// lines returns a report with single spaces between its cells.
func lines(report string) (all []string) {
	for line := range strings.Lines(report) {
		all = append(all, strings.Join(strings.Fields(line), " "))
	}
	return all
}

// withDays gives the topic t five records in partition 0, one for each of the first days of 2020, and none in partition 1.
func withDays(t *testing.T, options ...tarntest.Option) (shell, *tarntest.Cluster) {
	sh, c := newShell(t, options...)
	sh.run("topic create t --partitions 2 --config retention.ms=-1")
	for day := 1; day <= 5; day++ {
		record := &kgo.Record{Topic: "t", Timestamp: time.Date(2020, 1, day, 0, 0, 0, 0, time.UTC)}
		require.NoError(t, rig.Client(t, c).ProduceSync(rig.Patient(t), record).FirstErr())
	}
	return sh, c
}

func TestAResetIsShownUntilItIsExecuted(t *testing.T) {
	sh, _ := withDays(t, rig.Sharing()...)
	assert.Subset(t, lines(sh.run("group reset g --topic t --to-latest")), []string{"0 - 5", "1 - 0", "Nothing was changed: --execute does that."})
	assert.Equal(t, "[]\n", sh.run("group list --json"))

	for flags, move := range map[string]string{
		"--to-earliest": "0 2 0", "--to-offset 4": "0 2 4", "--shift -1": "0 2 1", "--shift 9223372036854775807": "0 2 5",
		"--to-time 2020-01-03T20:00:00-05:00": "0 2 4", "--to-time 1h": "0 2 5",
	} {
		sh.run("group reset g --topic t --partition 0 --to-offset 2 --execute")
		assert.Contains(t, lines(sh.run("group reset g --topic t --partition 0 --execute "+flags)), move)
		assert.Contains(t, lines(sh.run("group describe g")), "t 0 "+move[4:]+" 5")
	}
	sh.fails("", "group reset g --topic t --to-offset 3", "the start of t-1, 0, and its end, 0")
	sh.fails("", "group reset g --topic t --shift 1", "no offset to shift in t-1")
	sh.fails("", "group reset g --topic t --to-time 2020-01-03T00:00:00", "with its zone")
	sh.fails("", "group reset g --topic t --partition 2 --to-latest", "partition")
	sh.fails("", "group reset g --topic t --to-latest --to-earliest", "to-latest")
	sh.fails("", "group reset g --topic nope --to-latest", "nope")

	assert.Equal(t, "Deleted group g.\n", sh.run("group delete g"))
	sh.fails("", "group delete g", `no group "g"`)
	sh.fails("", "group describe g", `no group "g"`)
}

func TestAGroupWithMembersIsDescribedAndLeftAlone(t *testing.T) {
	sh, c := withDays(t, rig.Sharing(tarntest.Set("group.initial.rebalance.delay.ms", "0"))...)
	rig.FromEarliest(t, c)
	sharer := rig.Sharer(t, c, kgo.ClientID("worker"))
	rig.AcceptRecords(t, sharer, 5)
	for name, options := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		member := rig.Client(t, c, append(options, kgo.ConsumerGroup(name), kgo.ConsumeTopics("t"), kgo.ClientID("worker"))...)
		require.NoError(t, member.PollFetches(rig.Patient(t)).Err())
	}
	for group, kind := range map[string]string{"classic": "classic", "consumer": "consumer", "g": "share"} {
		assert.Contains(t, lines(sh.run("group list")), group+" "+kind+" Stable 1")
		assert.Regexp(t, `worker +127.0.0.1 +t\[0,1\]`, sh.run("group describe "+group))
		sh.fails("", "group reset "+group+" --topic t --to-earliest --execute", "has members")
		sh.fails("", "group delete "+group, "has members")
	}

	sharer.Close()
	sh.run("group reset g --topic t --partition 0 --to-offset 3 --execute")
	assert.Contains(t, lines(sh.run("group describe g")), "t 0 3 5")
}

func TestTrimDeletesOnlyWhenItIsExecuted(t *testing.T) {
	sh, c := withDays(t)
	assert.Subset(t, lines(sh.run("topic trim t --all")), []string{"0 0 5", "Nothing was deleted: --execute does that."})
	assert.Zero(t, rig.StartOf(t, c, "t"))
	sh.run("topic trim t --before-time 2020-01-02T12:00:00Z --execute")
	assert.EqualValues(t, 2, rig.StartOf(t, c, "t"))
	sh.fails("", "topic trim t --before-offset 3 --execute", "t-1")
	assert.EqualValues(t, 2, rig.StartOf(t, c, "t"))
	sh.run("topic trim t --partition 0 --before-offset 3 --execute")
	assert.EqualValues(t, 3, rig.StartOf(t, c, "t"))
	sh.fails("", "topic trim t --execute", "say which records")
	sh.run("topic alter t --config cleanup.policy=compact")
	sh.fails("", "topic trim t --all --execute", "compact alone")
}
