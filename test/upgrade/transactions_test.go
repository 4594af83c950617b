//go:build upgrade

package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

var transactionTopics = []string{"classic_transactions", "diskless_transactions"}

// transactions writes each number to a topic of each mode in one transaction, and aborts every third.
type transactions struct {
	*cluster
	committed []int64
	// unknown are those whose commit failed, and which may have either outcome.
	unknown []int64
	commits atomic.Int64
}

func newTransactions(c *cluster) *transactions {
	for _, topic := range transactionTopics {
		c.createTopic(topic, 1)
	}
	return &transactions{cluster: c}
}

func (x *transactions) write(stopping context.Context) {
	options := x.options(superuser, kgo.TransactionalID("upgrade"))
	var producer *kgo.Client
	for n := range atPace(stopping) {
		if producer == nil {
			var err error
			producer, err = kgo.NewClient(options...)
			if !assert.NoError(x.t, err) {
				return
			}
		}
		if err := x.transact(producer, n); err != nil {
			x.t.Logf("transaction %d failed, so its producer is replaced: %v", n, err)
			producer.Close()
			producer = nil
		}
	}
	if producer != nil {
		producer.Close()
	}
}

func (x *transactions) transact(producer *kgo.Client, n int64) error {
	ctx, cancel := context.WithTimeout(x.t.Context(), patience)
	defer cancel()
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for _, topic := range transactionTopics {
		records = append(records, &kgo.Record{Topic: topic, Value: fmt.Append(nil, n)})
	}
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	if n%3 == 0 {
		return producer.EndTransaction(ctx, kgo.TryAbort)
	}
	if err := producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
		x.unknown = append(x.unknown, n)
		return err
	}
	x.committed = append(x.committed, n)
	x.commits.Add(1)
	return nil
}

func (x *transactions) progress() map[string]int64 {
	return map[string]int64{"transactions committed": x.commits.Load()}
}

func (x *transactions) verify() {
	var visible [][]int64
	for _, topic := range transactionTopics {
		var numbers []int64
		for _, record := range x.readAll(topic)[0] {
			n, err := strconv.ParseInt(string(record.Value), 10, 64)
			require.NoError(x.t, err)
			numbers = append(numbers, n)
		}
		visible = append(visible, numbers)
	}
	require.Equal(x.t, visible[0], visible[1], "each transaction is in both topics or in neither")
	want := slices.Clone(x.committed)
	for _, n := range x.unknown {
		if slices.Contains(visible[0], n) {
			want = append(want, n)
		}
	}
	slices.Sort(want)
	require.Equal(x.t, want, visible[0], "those committed are there once, in order, and no others")
}
