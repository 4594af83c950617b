package kafka

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/actors/transactions"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The versions of Produce from which a producer knows TRANSACTION_ABORTABLE, and follows KIP-890's flow.
const produceAbortableSince, produceBumpsSince = 11, 12

// transactionalWrites is the admitted batches of a Produce request that has a transactional id. The
// connection's reader waits while they are verified, so no later batch overtakes them.
type transactionalWrites struct {
	batches    []*producedBatch
	partitions []*supervisor.Partition
}

// authorizeTransaction refuses a request that writes in a transaction which is not the client's to write in.
func authorizeTransaction(c *call, request *kmsg.ProduceRequest) error {
	if request.TransactionID == nil {
		return nil
	}
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			if len(p.Records) >= batch.HeaderBytes && producer.StampOf(p.Records).Transactional {
				return c.Authorize(acl.Write, acl.TransactionalID(*request.TransactionID))
			}
		}
	}
	return nil
}

// add takes a batch, or refuses it.
func (w *transactionalWrites) add(request *kmsg.ProduceRequest, b *producedBatch, partition *supervisor.Partition) {
	switch {
	case request.TransactionID == nil:
		b.Fail(refusal.New(kerr.TransactionalIDAuthorizationFailed, "the batch is transactional, but the request has no transactional id"))
	case len(w.batches) > 0 && (b.stamp.ID != w.batches[0].stamp.ID || b.stamp.Epoch != w.batches[0].stamp.Epoch):
		b.Fail(refusal.New(kerr.InvalidProducerIDMapping, "the transactional batches of one request must have one producer id and epoch"))
	default:
		w.batches, w.partitions = append(w.batches, b), append(w.partitions, partition)
	}
}

// send verifies the batches, and passes on those that belong to an open transaction.
func (w *transactionalWrites) send(p *producing) {
	if len(w.batches) == 0 {
		return
	}
	request, stamp := p.request, w.batches[0].stamp
	writer := transactions.Writer{TransactionalID: *request.TransactionID, Producer: txn.Producer{ID: stamp.ID, Epoch: stamp.Epoch}}
	writer.Bumps = request.Version >= produceBumpsSince
	began := p.wire.BeginWork()
	if !writer.Bumps && slices.ContainsFunc(w.partitions, isDiskless) {
		if !p.peer.lastDiskless.continuedBy(writer.Producer) {
			p.system.Transactions.HearOfMarkers(p.ctx)
		}
		p.peer.lastDiskless = disklessWrite{producer: writer.Producer, done: p.done}
	}
	verdicts := p.system.Transactions.Verify(p.ctx, writer, w.partitions)
	p.wire.Excuse(began)
	for i, verdict := range verdicts {
		if b := w.batches[i]; verdict.Err != nil {
			b.Fail(withoutAbortable(verdict.Err, request.Version < produceAbortableSince))
		} else {
			b.Terms.Guard = verdict.Guard
			p.appendWithinQuota(w.partitions[i], b)
		}
	}
}

func isDiskless(p *supervisor.Partition) bool { return p.Mode() == metadata.Diskless }

// disklessWrite is a request that wrote to a diskless partition in a transaction of the older flow.
type disklessWrite struct {
	producer txn.Producer
	done     <-chan struct{} // Closed before the request is answered.
}

// continuedBy reports whether a producer's next write belongs to the same transaction. A producer ends
// a transaction only once its writes are answered, so a stream of them need not wait for the quorum.
func (w disklessWrite) continuedBy(next txn.Producer) bool {
	select {
	case <-w.done:
		return false
	default:
		return w.done != nil && w.producer == next
	}
}

// withoutAbortable replaces TRANSACTION_ABORTABLE for a client that is too old to know it.
func withoutAbortable(err error, tooOld bool) error {
	if tooOld && errors.Is(err, kerr.TransactionAbortable) {
		return refusal.New(kerr.InvalidTxnState, "%v", err)
	}
	return err
}

// fencedCode is refusal.Code, but replaces PRODUCER_FENCED for a client that is too old to know it.
func fencedCode(err error, tooOld bool) int16 {
	if tooOld && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return refusal.Code(err)
}
