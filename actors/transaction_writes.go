package actors

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/group"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/txn"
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
func (s *System) HearOfMarkers(ctx context.Context) {
	if _, inTouch := s.quorum.Leader(); !inTouch || len(s.View().Nodes) == 1 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	_ = s.quorum.Barrier(ctx)
}

// Verify makes sure that partitions on this broker belong to a writer's open transaction. It asks
// the coordinator about those that the transaction has not written to yet, all at once.
func (s *System) Verify(ctx context.Context, w Writer, partitions []*Partition) []Verified {
	verdicts := make([]Verified, len(partitions))
	checks := make([]*check, len(partitions))
	for i, p := range partitions {
		checks[i] = &check{partition: p, verdict: &verdicts[i]}
	}
	guardAll(checks, w, false)
	if checks = s.confirm(ctx, w, checks); !w.Bumps {
		return verdicts
	}
	// Such a producer writes on while its last transaction's markers are on their way. Where one has
	// come meanwhile it has spoilt the guard, and a second round saves the producer a retry.
	guardAll(checks, w, true)
	s.confirm(ctx, w, slices.DeleteFunc(checks, func(c *check) bool { return c.err != nil || c.MarkedEnd <= c.verdict.Guard }))
	return verdicts
}

// check is one partition's part in Verify, with its latest answer.
type check struct {
	partition *Partition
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
		c.partition.ref.Send(m)
	}
	answered.Wait()
}

// confirm gives each check its verdict, and returns those that needed and got the coordinator's word.
func (s *System) confirm(ctx context.Context, w Writer, checks []*check) (asked []*check) {
	request := txn.AddRequest{ID: w.TransactionalID, Producer: w.Producer, VerifyOnly: !w.Bumps, Bumps: w.Bumps}
	for _, c := range checks {
		if *c.verdict = (Verified{c.Guard, c.err}); c.err == nil && !c.Open {
			slot := c.partition.slot
			request.Partitions, asked = append(request.Partitions, txn.Partition{Topic: slot.Topic, Index: slot.ID.Index}), append(asked, c)
		}
	}
	if len(asked) > 0 {
		for i, err := range s.addAnywhere(ctx, request) {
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

// addAnywhere is AddToTransaction at whichever broker is the coordinator.
func (s *System) addAnywhere(ctx context.Context, r txn.AddRequest) []error {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	if s.View().Topic(metadata.TransactionsTopic) == nil && s.Refresh(ctx).Topic(metadata.TransactionsTopic) == nil {
		return forAll(r.Partitions, refusal.New(kerr.InvalidProducerIDMapping, "no producer has the transactional id %.300q", r.ID))
	}
	node, err := s.FindCoordinator(ctx, metadata.TransactionsTopic, r.ID)
	if err != nil {
		return forAll(r.Partitions, err)
	}
	if node.ID == s.id {
		return s.AddToTransaction(ctx, r)
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: r.ID, ProducerID: r.Producer.ID, ProducerEpoch: r.Producer.Epoch, VerifyOnly: r.VerifyOnly}
	for topic, indexes := range txn.ByTopic(r.Partitions) {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: topic, Partitions: indexes})
	}
	response, err := s.askBroker(ctx, node.ID, &kmsg.AddPartitionsToTxnRequest{Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{asked}})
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

func (s *System) askBroker(ctx context.Context, broker metadata.NodeID, request kmsg.Request) (kmsg.Response, error) {
	address, err := s.addressOf(broker)
	if err != nil {
		return nil, err
	}
	return s.transactions.courier.Ask(ctx, address, request)
}

// outcomesOf reads another broker's answer. A partition that it leaves out has failed.
func outcomesOf(partitions []txn.Partition, codes map[txn.Partition]int16) []error {
	outcomes := forAll(partitions, kerr.UnknownServerError)
	for i, p := range partitions {
		if code, answered := codes[p]; answered {
			outcomes[i] = kerr.ErrorForCode(code)
		}
	}
	return outcomes
}

// OffsetsPartition returns where a group's offsets are written.
func (s *System) OffsetsPartition(ctx context.Context, groupID string) (txn.Partition, error) {
	offsets, err := s.internalTopic(ctx, metadata.OffsetsTopic)
	if err != nil {
		return txn.Partition{}, err
	}
	return txn.Partition{Topic: offsets.Name, Index: keyPartition(groupID, offsets)}, nil
}

// CommitOffsetsIn is CommitOffsets as part of a transaction. They take effect with its marker.
func (s *System) CommitOffsetsIn(ctx context.Context, w Writer, request group.CommitRequest) ([]error, error) {
	c, err := s.View().coordinatorOf(metadata.OffsetsTopic, request.Group)
	if err != nil {
		return nil, err
	}
	verdict := s.Verify(ctx, w, []*Partition{c.log.partition})[0]
	switch {
	case errors.Is(verdict.Err, ErrUnverified):
		return nil, refusal.New(kerr.CoordinatorLoadInProgress, "%v", verdict.Err)
	case slices.Contains([]int16{kerr.NotLeaderForPartition.Code, kerr.KafkaStorageError.Code}, refusal.Code(verdict.Err)):
		return nil, errNotCoordinator
	case verdict.Err != nil:
		return nil, verdict.Err
	}
	request.Transaction = &group.Transaction{ProducerID: w.ID, ProducerEpoch: w.Epoch, Guard: verdict.Guard}
	return s.CommitOffsets(ctx, request)
}
