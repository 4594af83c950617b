//go:build compat

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

const transactionsTool = "org.apache.kafka.tools.TransactionsCommand"

// transactionRequest is the argument of a transactional driver's methods:
//
//   - copy reads Count records of Source through a group of that name. For each it aborts one
//     transaction and commits another, which write to Targets and commit the group's offset.
//   - fence has a second producer take over an open transaction's id and commit "successor". It
//     reports whether the first is then told that it is fenced.
//   - read returns the first Count committed values of Source.
type transactionRequest struct {
	Source  string   `json:"source"`
	Targets []string `json:"targets"`
	Count   int      `json:"count"`
}

func startTransactional(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	c := startTarn(t, append([]tarntest.Option{
		tarntest.Set("transaction.state.log.num.partitions", "1"), tarntest.Set("offsets.topic.num.partitions", "3"),
		tarntest.Set("ursa.storage.write.buffer.flush.interval.ms", "10"), tarntest.Set("tarn.compaction.interval.ms", "300"),
	}, options...)...)
	for _, m := range modes {
		createTopic(t, c.Addr(), m.name, 1, m.configs())
	}
	return c
}

func TestJavaTransactions(t *testing.T) {
	t.Parallel()
	addr := startTransactional(t, tarntest.Brokers(3)).Addr()
	testTransactions(t, addr, startProcess(t, peers.Java(patient(t), "drivers/JavaTransactions.java", addr)), true)
}

func TestConfluentTransactions(t *testing.T) {
	t.Parallel()
	addr := startTransactional(t, tarntest.Brokers(3)).Addr()
	testTransactions(t, addr, startProcess(t, peers.Python(patient(t), "drivers/confluent_transactions.py", addr)), false)
}

func testTransactions(t *testing.T, addr string, driver *process, bumpsEpochs bool) {
	const count = 10
	var want []string
	var records []*kgo.Record
	for i := range count {
		want, records = append(want, fmt.Sprint(i)), append(records, kgo.StringRecord(fmt.Sprint(i)))
	}
	createTopic(t, addr, "source", 1, nil)
	writeTopic(t, addr, "source", records)
	request := transactionRequest{Source: "source", Targets: []string{classic.name, diskless.name}, Count: count}
	_, err := call[any](driver, "copy", request)
	require.NoError(t, err)
	described, err := newAdmin(t, addr).DescribeTransactions(patient(t), "copier")
	require.NoError(t, err)
	assert.Equal(t, bumpsEpochs, described["copier"].ProducerEpoch >= 2*count, "whether the client follows KIP-890's flow")

	fenced, err := call[bool](driver, "fence", request)
	require.NoError(t, err)
	assert.True(t, fenced)
	for _, target := range request.Targets {
		got, err := call[[]string](driver, "read", transactionRequest{Source: target, Count: count + 1})
		require.NoError(t, err)
		assert.Equal(t, append(want, "successor"), got, target)
	}
	offsets, err := newAdmin(t, addr).FetchOffsets(patient(t), "source")
	require.NoError(t, err)
	assert.EqualValues(t, count, offsets["source"][0].At)
}

func TestKafkaTransactionsTool(t *testing.T) {
	t.Parallel()
	c := startTransactional(t, tarntest.Set("tarn.compaction.interval.ms", "3600000"))
	tools := newToolbox(t, c.Addr())
	inBothModes(t, func(t *testing.T, m mode) {
		id, partition := m.name+"-writer", "--topic "+m.name+" --partition 0"
		producer := newClient(t, c.Addr(), kgo.TransactionalID(id), kgo.TransactionTimeout(patience), kgo.DefaultProduceTopic(m.name))
		require.NoError(t, producer.BeginTransaction())
		record := kgo.StringRecord("open")
		require.NoError(t, producer.ProduceSync(patient(t), record).FirstErr())

		assert.Contains(t, tools.run(t, transactionsTool, "list"), fmt.Sprintf("%s 1 %d Ongoing", id, record.ProducerID))
		assert.NotContains(t, tools.run(t, transactionsTool, "list --transactional-id-pattern writer"), id)
		assert.Regexp(t, fmt.Sprintf(`1 %s %d 0 Ongoing 300000 \d+ \d+ %s-0`, id, record.ProducerID, m.name), tools.run(t, transactionsTool, "describe --transactional-id", id))
		assert.Regexp(t, fmt.Sprintf(`\n%d 0 -1 0 \d+ 0`, record.ProducerID), tools.run(t, transactionsTool, "describe-producers", partition))
		assert.NotContains(t, tools.run(t, transactionsTool, "find-hanging --max-transaction-timeout 0", partition), m.name)

		// Only the loss of the coordinator's log, before it is uploaded, makes a transaction hang.
		c.Stop(1)
		emptyTransactionLog(t, c)
		c.Restart(1)
		tools.await(t, "Successfully completed", leaderElectionTool, "--election-type unclean --topic __transaction_state --partition 0")
		tools.await(t, fmt.Sprintf(`%s 0 %d 0 -1 0 `, m.name, record.ProducerID), transactionsTool, "find-hanging --max-transaction-timeout 0", partition)
		tools.run(t, transactionsTool, "abort --start-offset 0", partition)
		assert.Regexp(t, fmt.Sprintf(`\n%d 0 0 0 \d+ None`, record.ProducerID), tools.run(t, transactionsTool, "describe-producers", partition))
		stable, err := newAdmin(t, c.Addr()).ListCommittedOffsets(patient(t), m.name)
		require.NoError(t, err)
		assert.EqualValues(t, 2, stable[m.name][0].Offset)
	})

	producer := newClient(t, c.Addr(), kgo.TransactionalID("dumped"), kgo.DefaultProduceTopic(classic.name))
	require.NoError(t, producer.BeginTransaction())
	require.NoError(t, producer.ProduceSync(patient(t), kgo.StringRecord("v")).FirstErr())
	require.NoError(t, producer.EndTransaction(patient(t), kgo.TryCommit))
	tools.await(t, "CompleteCommit", transactionsTool, "describe --transactional-id dumped")
	c.Stop(1)
	dump := func(folder, suffix string, args ...string) string {
		return tools.runAlone(t, dumpLogTool, append(args, "--files", filepath.Join(c.DataDir(1), folder, "00000000000000000000"+suffix))...)
	}
	assert.Regexp(t, `firstOffset: 0 lastOffset: 1 lastStableOffset: 2`, dump("classic-0", ".txnindex"))
	assert.Regexp(t, `(?s)endTxnMarker: ABORT.*endTxnMarker: COMMIT`, dump("classic-0", ".log", "--print-data-log"))
	assert.Regexp(t, `dumped.*"transactionStatus":4`, dump("__transaction_state-0", ".log", "--transaction-log-decoder"))
}

func emptyTransactionLog(t *testing.T, c *tarntest.Cluster) {
	files, err := filepath.Glob(filepath.Join(c.DataDir(1), "__transaction_state-0", "*"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		require.NoError(t, os.Remove(file))
	}
}
