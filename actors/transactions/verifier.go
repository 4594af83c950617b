package transactions

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/groups"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

const verifyTimeout = 4 * time.Second

// ErrUnverified marks a write whose coordinator gave no verdict. A retry may get one.
var ErrUnverified = errors.New("the transaction's coordinator cannot verify the write")

// Writer is a producer that is about to write in a transaction.
type Writer struct {
	TransactionalID string
	txn.Producer
	// Bumps says that it follows KIP-890's flow, in which writing to a partition adds it.
	Bumps bool
}

// Verified is the leave to write to one partition, or a refusal.
type Verified struct {
	Guard batch.Offset // For the write's producer.Terms.
	Err   error
}

// HearOfMarkers waits until this broker knows of every marker that a diskless partition has been
// given. In the older flow one transaction has the epoch of the last, so a broker that is behind would
// take the last for open, and the commit would refuse the write. Being behind is safe, so without a
// quorum it gives up.
func (t *Transactions) HearOfMarkers(ctx context.Context) {
	if !t.node.InTouch() || len(t.node.View().Nodes) == 1 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	_ = t.node.Barrier(ctx)
}

// Verify makes sure that partitions on this broker belong to a writer's open transaction, and so will get
// its marker. It asks the coordinator about those that the transaction has not written to yet, all at once.
func (t *Transactions) Verify(ctx context.Context, w Writer, partitions []*supervisor.Partition) []Verified {
	verdicts := make([]Verified, len(partitions))
	checks := make([]*check, len(partitions))
	for i, p := range partitions {
		checks[i] = &check{partition: p, verdict: &verdicts[i]}
	}
	guardAll(checks, w, false)
	checks = t.confirm(ctx, w, checks)
	if !w.Bumps {
		return verdicts
	}
	// Such a producer writes on while its last transaction's markers are on their way. Where one has
	// come meanwhile it has spoilt the guard, and a second round saves the producer a retry.
	guardAll(checks, w, true)
	t.confirm(ctx, w, slices.DeleteFunc(checks, func(c *check) bool { return c.err != nil || c.MarkedEnd <= c.verdict.Guard }))
	return verdicts
}

// check is one partition's part in Verify, with its latest answer.
type check struct {
	partition *supervisor.Partition
	verdict   *Verified
	msg.Guarded
	err error
}

func guardAll(checks []*check, w Writer, verified bool) {
	var answered sync.WaitGroup
	answered.Add(len(checks))
	for _, c := range checks {
		m := &msg.Guard{ProducerID: w.ID, ProducerEpoch: w.Epoch, Verified: verified}
		m.To = func(g msg.Guarded, err error) {
			c.Guarded, c.err = g, err
			answered.Done()
		}
		c.partition.Send(m)
	}
	answered.Wait()
}

// confirm gives each check its verdict, and returns those that needed and got the coordinator's word.
func (t *Transactions) confirm(ctx context.Context, w Writer, checks []*check) (asked []*check) {
	request := txn.AddRequest{ID: w.TransactionalID, Producer: w.Producer, VerifyOnly: !w.Bumps, Bumps: w.Bumps}
	for _, c := range checks {
		*c.verdict = Verified{c.Guard, c.err}
		if c.err == nil && !c.Open {
			slot := c.partition.Slot
			request.Partitions = append(request.Partitions, txn.Partition{Topic: slot.Topic, Index: slot.ID.Index})
			asked = append(asked, c)
		}
	}
	if len(asked) > 0 {
		for i, err := range t.addAnywhere(ctx, request) {
			asked[i].verdict.Err = asWriteError(err, w)
		}
	}
	return slices.DeleteFunc(asked, func(c *check) bool { return c.verdict.Err != nil })
}

// asWriteError turns a coordinator's answer into one that a producer understands for a write.
func asWriteError(err error, w Writer) error {
	switch {
	case err == nil, errors.Is(err, kerr.InvalidProducerIDMapping):
		return err
	case errors.Is(err, kerr.ProducerFenced):
		return refusal.New(kerr.InvalidProducerEpoch, "epoch %d of producer %d has ended: its transaction is over, or another producer has taken %.300q", w.Epoch, w.ID, w.TransactionalID)
	case errors.Is(err, kerr.TransactionAbortable):
		return refusal.New(kerr.TransactionAbortable, "the partition is not part of an open transaction of %.300q", w.TransactionalID)
	case errors.Is(err, kerr.InvalidRequest):
		return refusal.New(kerr.InvalidRequest, "the transactional id is not valid")
	}
	return errors.Join(refusal.New(kerr.NotEnoughReplicas, "%v: %v", ErrUnverified, err), ErrUnverified)
}

// addAnywhere is Add at whichever broker is the coordinator.
func (t *Transactions) addAnywhere(ctx context.Context, r txn.AddRequest) []error {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	if t.node.View().Topic(metadata.TransactionsTopic) == nil && t.node.Refresh(ctx).Topic(metadata.TransactionsTopic) == nil {
		return forAll(r.Partitions, refusal.New(kerr.InvalidProducerIDMapping, "no producer has the transactional id %.300q", r.ID))
	}
	node, err := t.node.FindCoordinator(ctx, metadata.TransactionsTopic, r.ID)
	if err != nil {
		return forAll(r.Partitions, err)
	}
	if node.ID == t.node.ID {
		return t.Add(ctx, r)
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: r.ID, ProducerID: r.Producer.ID, ProducerEpoch: r.Producer.Epoch, VerifyOnly: r.VerifyOnly}
	for topic, indexes := range txn.ByTopic(r.Partitions) {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: topic, Partitions: indexes})
	}
	response, err := t.node.AskBroker(ctx, node.ID, &kmsg.AddPartitionsToTxnRequest{Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{asked}})
	if err != nil {
		return forAll(r.Partitions, err)
	}
	codes := map[txn.Partition]int16{}
	for _, answered := range response.(*kmsg.AddPartitionsToTxnResponse).Transactions {
		for _, topic := range answered.Topics {
			for _, p := range topic.Partitions {
				codes[txn.Partition{Topic: topic.Topic, Index: p.Partition}] = p.ErrorCode
			}
		}
	}
	return outcomesOf(r.Partitions, codes)
}

// CommitOffsets commits offsets as part of a transaction. They take effect with its marker.
func (t *Transactions) CommitOffsets(ctx context.Context, w Writer, request group.CommitRequest) ([]error, error) {
	view := t.node.View()
	c := groups.In(view).Of(request.Group)
	if c.Err != nil {
		return nil, c.Err
	}
	offsets, err := view.TopicByID(c.Log.ID.Topic).Partition(c.Log.ID.Index)
	if err != nil {
		return nil, coordinator.ErrNotHere
	}
	verdict := t.Verify(ctx, w, []*supervisor.Partition{offsets})[0]
	switch {
	case errors.Is(verdict.Err, ErrUnverified):
		return nil, refusal.New(kerr.CoordinatorLoadInProgress, "%v", verdict.Err)
	case slices.Contains([]int16{kerr.NotLeaderForPartition.Code, kerr.KafkaStorageError.Code}, refusal.Code(verdict.Err)):
		return nil, coordinator.ErrNotHere
	case verdict.Err != nil:
		return nil, verdict.Err
	}
	request.Transaction = &group.Transaction{ProducerID: w.ID, ProducerEpoch: w.Epoch, Guard: verdict.Guard}
	return coordinator.Ask[[]error](ctx, t.groups.ToChange(request.Group), (*group.Machine).Commit, request)
}
