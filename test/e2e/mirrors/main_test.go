// Package mirrors tests one Tarn cluster copying another, through the commands.
package mirrors

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cmd/tarn/cli"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestMain(m *testing.M) { rig.Main(m) }

// pair is a source, and a cluster that mirrors it as "m".
type pair struct {
	t              *testing.T
	source, target *tarntest.Cluster
	mode           rig.Mode
	flags          []string // For every command.
}

func startPair(t *testing.T, m rig.Mode, options ...tarntest.Option) *pair {
	return &pair{t: t, mode: m, source: tarntest.Start(t, rig.Transactional()...), target: tarntest.Start(t, rig.Transactional(options...)...)}
}

// run runs `tarn mirror` on the target.
func (p *pair) run(args ...string) (string, error) {
	var output bytes.Buffer
	root := &cobra.Command{SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(cli.Commands()...)
	root.SetOut(&output)
	root.SetErr(io.Discard)
	root.SetArgs(append(append([]string{"mirror", "--bootstrap-server", p.target.Addr()}, args...), p.flags...))
	err := root.ExecuteContext(rig.Patient(p.t))
	return output.String(), err
}

func (p *pair) must(args ...string) string {
	p.t.Helper()
	output, err := p.run(args...)
	require.NoError(p.t, err)
	return output
}

func (p *pair) start(pattern string, flags ...string) {
	p.t.Helper()
	p.must(append([]string{"start", "m", "--source", p.source.Addr(), "--topics", pattern, fmt.Sprint("--diskless=", p.mode == rig.Diskless)}, flags...)...)
}

func (p *pair) await(check func(*assert.CollectT, mirror.Status)) {
	p.t.Helper()
	rig.Eventually(p.t, func(t *assert.CollectT) {
		output, err := p.run("status", "m", "--json")
		require.NoError(t, err)
		var status mirror.Status
		require.NoError(t, json.Unmarshal([]byte(output), &status))
		check(t, status)
	})
}

// awaitSame waits until partition 0 of a topic has the same offsets and the same batches in both clusters.
func (p *pair) awaitSame(topic string) {
	p.t.Helper()
	rig.Eventually(p.t, func(t *assert.CollectT) { require.Equal(t, logOf(t, p.source, topic), logOf(t, p.target, topic)) })
}

// stored is a partition as a consumer sees it, but for the leader epochs.
type stored struct {
	Start, Stable, End int64
	Batches            []string
}

func logOf(t require.TestingT, c *tarntest.Cluster, topic string) stored {
	leader := rig.PartitionAt(t, c, 1, topic).Leader
	require.Positive(t, leader)
	return rig.On(t, c, int(leader), func(conn *wire.Conn) stored {
		log := stored{Start: rig.Locate(t, conn, topic, -2).Offset}
		for next := log.Start; ; {
			fetched := rig.FetchFrom(t, conn, topic, next)
			rig.RequireCode(t, nil, fetched.ErrorCode)
			log.Stable, log.End = fetched.LastStableOffset, fetched.HighWatermark
			if next >= log.End {
				return log
			}
			require.NotEmpty(t, fetched.RecordBatches)
			for b := range batch.All(fetched.RecordBatches) {
				b.Rebase(b.BaseOffset(), 0)
				log.Batches, next = append(log.Batches, fmt.Sprintf("%x", []byte(b))), int64(b.EndOffset())
			}
		}
	})
}

func deleteBefore(t *testing.T, c *tarntest.Cluster, topic string, offset int64) {
	t.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(topic, 0, offset, -1)
	deleted, err := rig.Admin(t, c).DeleteRecords(rig.Patient(t), offsets)
	require.NoError(t, err)
	require.NoError(t, deleted.Error())
}

// writeAs sends one record from an idempotent producer to the topic "t" of a cluster of one broker.
func writeAs(t *testing.T, c *tarntest.Cluster, from batch.Producer, value string) (answer kmsg.ProduceResponseTopicPartition) {
	t.Helper()
	conn := rig.Dial(t, c.Addr())
	rig.Eventually(t, func(t *assert.CollectT) {
		answer = rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, &from, value))
		rig.RequireCode(t, nil, answer.ErrorCode)
	})
	return answer
}
