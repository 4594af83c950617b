package kafka

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/re2"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(listTransactions, versions{0, 2}, perResource) }

// concurrentPatterns bounds the compiled patterns in memory, as any client may send one.
const concurrentPatterns = 4

func listTransactions(c *call, request *kmsg.ListTransactionsRequest) kmsg.Response {
	response, filter := kmsg.NewPtrListTransactionsResponse(), txn.Filter{States: request.StateFilters, ProducerIDs: request.ProducerIDFilters}
	if ms := request.DurationFilterMillis; request.Version >= 1 && ms >= 0 {
		filter.OlderThan = new(time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond)
	}
	if text := request.TransactionalIDPattern; text != nil && *text != "" {
		patterns := c.peer.server.patterns
		err := patterns.Acquire(c.ctx, 1)
		if err != nil {
			return refuseAtTop(request, kerr.CoordinatorNotAvailable)
		}
		defer patterns.Release(1)
		if filter.Pattern, err = re2.Compile(*text); err != nil {
			return refuseAtTop(request, kerr.InvalidRegularExpression)
		}
	}
	for _, state := range request.StateFilters {
		if !slices.Contains(kmsg.TransactionStateStrings(), state) {
			response.UnknownStateFilters = append(response.UnknownStateFilters, state)
		}
	}
	listings, err := c.system.Transactions.List(c.ctx, filter)
	response.ErrorCode = refusal.Code(err)
	for _, l := range listings {
		if !c.May(acl.Describe, acl.TransactionalID(l.ID)) {
			continue
		}
		response.TransactionStates = append(response.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
			TransactionalID: l.ID, ProducerID: l.ProducerID, TransactionState: l.State.String(),
		})
	}
	return response
}
