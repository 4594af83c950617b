package tiers

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// withheld is the value of a record that the store keeps out of the bucket, while it is refusing.
const withheld = "withheld"

type choosy struct {
	object.Store
	refusing *atomic.Bool
}

func (s choosy) Put(ctx context.Context, key string, data []byte, known ...object.CRC32C) error {
	if s.refusing.Load() && strings.Contains(key, "/compacted/") && bytes.Contains(data, []byte(withheld)) {
		return errors.New("the test withholds this upload")
	}
	return s.Store.Put(ctx, key, data, known...)
}

// split is a cluster whose first broker has the coordinators, the tiered topic t and the diskless topic d. The second has
// the tiered topic far, and cannot upload it once it has the withheld record.
type split struct {
	*tarntest.Cluster
	second   int
	refusing *atomic.Bool
	flow     rig.Flow
	other    *rig.BareProducer
	stranger *rig.BareProducer
}

func startSplit(t *testing.T, flow rig.Flow) split {
	s := split{flow: flow, refusing: new(atomic.Bool)}
	s.refusing.Store(true)
	s.Cluster = rig.Briskly(t, rig.Transactional(
		tarntest.WrapStore(func(inner object.Store) object.Store { return choosy{inner, s.refusing} }),
		tarntest.Set("offsets.topic.replication.factor", "1"), tarntest.Set("transaction.state.log.replication.factor", "1"),
		tarntest.Set("offsets.topic.num.partitions", "1"), tarntest.Set("log.cleaner.backoff.ms", "50"),
	)...)
	rig.CreateTopic(t, s.Cluster, rig.Classic, "t", 1, rig.TieredOn)
	rig.CreateTopic(t, s.Cluster, rig.Diskless, "d", 1)
	s.other = rig.NewBareProducer(t, s.Cluster, flow, "other", rig.Patience) // That makes the internal topics.
	s.stranger = rig.NewBareProducer(t, s.Cluster, flow, "stranger", rig.Patience)
	s.second = s.AddBroker()
	rig.CreateOn(t, s.Cluster, "far", []int32{int32(s.second)}, rig.TieredOn)
	return s
}

func (s split) recover(t *testing.T, lost ...int) {
	s.Stop(s.second)
	s.Stop(1)
	rig.LoseNodes(s.Cluster, lost...)
	s.refusing.Store(false)
	rig.MustRecover(t, s.Cluster, 1, "--force")
	s.Restart(1)
	s.Restart(s.second)
}

// requireOnly checks that a topic has no other committed records, by writing one more.
func (s split) requireOnly(t *testing.T, topic string, values ...string) {
	t.Helper()
	rig.ProduceValues(t, rig.Client(t, s.Cluster), topic, "end")
	rig.RequireCommitted(t, s.Cluster, topic, append(values, "end")...)
}

func (s split) requireOffset(t *testing.T, offset int64) {
	t.Helper()
	admin := rig.Admin(t, s.Cluster)
	rig.Eventually(t, func(t *assert.CollectT) {
		offsets, err := admin.FetchOffsets(context.Background(), "g")
		require.NoError(t, err)
		require.Equal(t, offset, offsets["t"][0].At)
	})
}

// commitWithOffset commits a record of the topic t and an offset of a group.
func commitWithOffset(t *testing.T, p *rig.BareProducer, value, group string, offset int64) {
	rig.RequireCode(t, nil, p.Write(value))
	rig.RequireCode(t, nil, p.CommitOffset(group, offset))
	rig.RequireCode(t, nil, p.End(true))
}

// commitPastTheUploads leaves a transaction of which the bucket lacks one partition, and three later ones of which it has all.
// One is the same producer's, one has an offset of the same group, and one only shares its partitions.
func (s split) commitPastTheUploads(t *testing.T) {
	rig.CreateOn(t, s.Cluster, "near", []int32{1}, rig.TieredOn)
	first, other := rig.Transactor(t, s.Cluster, s.flow, "first"), s.other
	rig.Transact(t, first, kgo.TryCommit, []string{"t", "far", "near"}, "whole")
	commitWithOffset(t, other, "early", "g", 1)
	rig.AwaitUploaded(t, s.Cluster, s.second, "far", 2)

	rig.Begin(t, first, []string{"t"}, "torn")
	rig.ProduceValues(t, first, "far", withheld)
	s.stageOffset(t, first, "first", 2)
	rig.AwaitUploads(t, s.Cluster, 1) // The offset and its marker go in different uploads.
	require.NoError(t, first.EndTransaction(rig.Patient(t), kgo.TryCommit))
	rig.Transact(t, first, kgo.TryCommit, []string{"near"}, "later")
	commitWithOffset(t, other, "built on it", "g", 3)
	commitWithOffset(t, s.stranger, "unrelated", "h", 1)
	rig.RequireCommitted(t, s.Cluster, "t", "whole", "early", "torn", "built on it", "unrelated")
	rig.RequireCommitted(t, s.Cluster, "near", "whole", "later")
	s.requireOffset(t, 3)
	rig.AwaitUploads(t, s.Cluster, 1)
}

// stageOffset adds an offset of the group g to a client's open transaction.
func (s split) stageOffset(t *testing.T, client *kgo.Client, transactionalID string, offset int64) {
	id, epoch, err := client.ProducerID(rig.Patient(t))
	require.NoError(t, err)
	same := *s.other
	same.TransactionalID, same.ID, same.Epoch = transactionalID, id, epoch
	rig.RequireCode(t, nil, same.CommitOffset("g", offset))
}

func TestATransactionThatTheBucketHasInPartIsAbortedEverywhereAndSoAreThoseThatBuildOnIt(t *testing.T) {
	for _, flow := range rig.Flows {
		t.Run(string(flow), func(t *testing.T) {
			s := startSplit(t, flow)
			s.commitPastTheUploads(t)

			s.recover(t, 1, s.second)
			s.requireOnly(t, "t", "whole", "early", "unrelated")
			s.requireOnly(t, "far", "whole")
			s.requireOnly(t, "near", "whole")
			s.requireOffset(t, 1)
		})
	}
}

func TestATransactionStaysIfWhatTheBucketLacksOfItHasSurvivedOnADisk(t *testing.T) {
	s := startSplit(t, rig.NewerFlow)
	s.commitPastTheUploads(t)

	s.recover(t, 1)
	s.requireOnly(t, "t", "whole", "early", "torn", "built on it", "unrelated")
	s.requireOnly(t, "far", "whole", withheld)
	s.requireOnly(t, "near", "whole", "later")
	s.requireOffset(t, 3)
}

func TestACommitWithDisklessRecordsIsAnsweredOnlyOnceARecoveryWouldKeepAllOfIt(t *testing.T) {
	s := startSplit(t, rig.NewerFlow)
	producer := rig.Transactor(t, s.Cluster, rig.NewerFlow, "id", kgo.RequestRetries(0))
	rig.Transact(t, producer, kgo.TryCommit, []string{"d", "far"}, "answered")
	rig.Begin(t, producer, []string{"d"}, "unanswered")
	rig.ProduceValues(t, producer, "far", withheld)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	require.Error(t, producer.EndTransaction(ctx, kgo.TryCommit))
	rig.RequireCommitted(t, s.Cluster, "d", "answered", "unanswered")
	rig.ProduceValues(t, rig.Client(t, s.Cluster), "d", "plain") // Its object tells of the marker.

	s.recover(t, 1, s.second)
	s.requireOnly(t, "d", "answered", "plain")
	s.requireOnly(t, "far", "answered")
}

func TestTheOffsetsOfADisklessCommitWaitUntilTheBucketHasItsCoordinatorsRecord(t *testing.T) {
	s := startSplit(t, rig.NewerFlow)
	commitWithOffset(t, s.other, "early", "g", 1)
	producer := rig.Transactor(t, s.Cluster, rig.NewerFlow, withheld, kgo.RequestRetries(0)) // Its records have that id as their key.
	rig.Begin(t, producer, []string{"d"}, "output")
	s.stageOffset(t, producer, withheld, 2)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	require.Error(t, producer.EndTransaction(ctx, kgo.TryCommit))
	rig.RequireCommitted(t, s.Cluster, "d", "output")
	s.requireOffset(t, 1)

	s.refusing.Store(false)
	s.requireOffset(t, 2)
}

func TestACommitDoesNotWaitForRecordsThatAreDeletedBeforeTheirUpload(t *testing.T) {
	s := startSplit(t, rig.NewerFlow)
	producer := rig.Transactor(t, s.Cluster, rig.NewerFlow, "id")
	rig.Transact(t, producer, kgo.TryCommit, []string{"far"}, withheld)
	conn := rig.Dial(t, s.BrokerAddr(s.second))
	rig.AwaitStable(t, conn, "far", 2, 2)
	rig.RequireCode(t, nil, rig.Trim(t, conn, "far", 2).ErrorCode)
	rig.Transact(t, producer, kgo.TryCommit, []string{"d"}, "kept")

	s.recover(t, 1, s.second)
	s.requireOnly(t, "d", "kept")
}

func TestPlainOffsetsAreCompactedWhileTheyCannotBeUploaded(t *testing.T) {
	s := startSplit(t, rig.NewerFlow)
	admin := rig.Admin(t, s.Cluster)
	_, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "segment.ms", Value: kadm.StringPtr("50")}}, "__consumer_offsets")
	require.NoError(t, err)
	for offset := range int64(20) {
		rig.CommitAsAdmin(t, admin, withheld, "t", offset)
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Positive(t, rig.Metric(t, s.Cluster, 1, "tarn_log_cleaner_removed_bytes_total"))
	})
}
