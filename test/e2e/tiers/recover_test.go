package tiers

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cmd/tarn/node"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// withoutCopies starts a broker that uploads briskly. Once freeze has been called, the store drops the copies of the
// metadata, so that a recovery has to do without them.
func withoutCopies(t *testing.T, options ...tarntest.Option) (c *tarntest.Cluster, freeze, thaw func()) {
	frozen := new(atomic.Bool)
	wrap := tarntest.WrapStore(func(inner object.Store) object.Store { return copyless{inner, frozen} })
	c = rig.Briskly(t, append(options, tarntest.Set(rig.DeleteDelay, "3600000"), wrap)...)
	return c, func() { frozen.Store(true) }, func() { frozen.Store(false) }
}

type copyless struct {
	object.Store
	frozen *atomic.Bool
}

func (s copyless) Put(ctx context.Context, key string, data []byte, known ...object.CRC32C) error {
	if s.frozen.Load() && strings.Contains(key, "/state/") {
		return nil
	}
	return s.Store.Put(ctx, key, data, known...)
}

func copiedOf(t *testing.T, report node.Recovered, topic string) []node.RecoveredCopy {
	at := slices.IndexFunc(report.Topics, func(listed node.RecoveredTopic) bool { return listed.Name == topic })
	require.GreaterOrEqual(t, at, 0)
	return report.Topics[at].Copied
}

func TestTheBucketRestoresATieredTopicAsOfItsLastUploadAndNoConsumerSkips(t *testing.T) {
	c, freeze, thaw := withoutCopies(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn)
	producer := rig.Client(t, c)
	rig.ProduceValues(t, producer, "t", "0")
	rig.AwaitUploaded(t, c, 1, "t", 1)
	rig.CommitAsAdmin(t, rig.Admin(t, c), "ahead", "t", 3)
	rig.AwaitUploads(t, c, 1)
	freeze()
	rig.ProduceValues(t, producer, "t", "1")
	rig.AwaitUploaded(t, c, 1, "t", 2)
	require.NoError(t, rig.Alter(t, c, "t", "remote.log.copy.disable=true"))
	rig.ProduceValues(t, producer, "t", "lost")

	rig.LoseNodes(c, 1)
	thaw()
	copied := copiedOf(t, rig.MustRecover(t, c, 1), "t")
	require.Equal(t, []int64{2, rig.GapEnd}, []int64{copied[0].EndOffset, copied[0].NextOffset})
	require.WithinDuration(t, time.Now(), copied[0].UploadTime, rig.Patience)
	c.Restart(1)

	rig.ProduceValues(t, producer, "t", "a", "b", "c", "d")
	records := rig.ConsumeRecords(t, c, "t", 6)
	require.Equal(t, []string{"0", "1", "a", "b", "c", "d"}, rig.ValuesOf(records))
	require.EqualValues(t, rig.GapEnd, records[2].Offset)
	require.Equal(t, map[string]int64{"t": 3}, rig.GroupOffsets(t, rig.Admin(t, c), "ahead"))
	resumed := rig.ConsumeRecords(t, c, "t", 4, kgo.ConsumerGroup("ahead"), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
	require.Equal(t, []string{"a", "b", "c", "d"}, rig.ValuesOf(resumed))
}

func TestATieredTopicWhoseDisksSurviveARecoveryGoesOnWithoutAGap(t *testing.T) {
	c, freeze, thaw := withoutCopies(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, rig.NothingLocal)
	producer := rig.Client(t, c)
	rig.ProduceValues(t, producer, "t", "0")
	rig.AwaitOffloaded(t, c, 1, "t", 1)
	freeze()
	rig.ProduceValues(t, producer, "t", "1")
	rig.AwaitOffloaded(t, c, 1, "t", 2)

	c.Stop(1)
	thaw()
	rig.MustRecover(t, c, 1, "--force")
	c.Restart(1)
	rig.ProduceValues(t, producer, "t", "2")
	rig.RequireLog(t, c, "t", 0, "0", "1", "2")
}

func TestDisklessRecordsAreRestoredAfterAChangeOfModeThatTheCopyLacks(t *testing.T) {
	c, freeze, thaw := withoutCopies(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn)
	producer := rig.Client(t, c)
	rig.ProduceValues(t, producer, "t", "0")
	rig.AwaitUploaded(t, c, 1, "t", 1)
	freeze()
	rig.ProduceValues(t, producer, "t", "1")
	rig.ChangeMode(t, c, 1, "t", rig.Diskless)
	rig.ProduceValues(t, producer, "t", "2")
	rig.ProduceValues(t, producer, "t", "3")

	rig.LoseNodes(c, 1)
	thaw()
	require.False(t, rig.MustRecover(t, c, 1).SomeLost)
	c.Restart(1)
	records := rig.ConsumeRecords(t, c, "t", 4)
	require.Equal(t, numbers(0, 4), rig.ValuesOf(records))
	require.EqualValues(t, 2, records[2].Offset)
	require.Equal(t, "true", rig.AdminConfig(t, rig.Dial(t, c.Addr()), kmsg.ConfigResourceTypeTopic, "t", "ursa.storage.enable"))
}

func TestDisklessRecordsAreRestoredEvenIfAnObjectFromBeforeTheirChangeOfModeIsLost(t *testing.T) {
	c, freeze, thaw := withoutCopies(t, tarntest.Set(rig.OnBrokers, "false"))
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn)
	rig.CreateTopic(t, c, rig.Diskless, "other", 1)
	producer := rig.Client(t, c)
	rig.ProduceValues(t, producer, "t", "0")
	rig.AwaitUploaded(t, c, 1, "t", 1)
	freeze()
	rig.ProduceValues(t, producer, "other", "lost")
	lost := rig.ObjectsIn(t, c, "wal")
	rig.ChangeMode(t, c, 1, "t", rig.Diskless)
	rig.ProduceValues(t, producer, "t", "1")

	rig.LoseNodes(c, 1)
	thaw()
	require.NoError(t, os.Remove(lost[0]))
	require.True(t, rig.MustRecover(t, c, 1).SomeLost)
	c.Restart(1)
	require.Equal(t, numbers(0, 2), rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 2)))
}

func TestRecordsThatWereDeletedAfterTheLastCopyStayDeletedIfAVotersLogSurvives(t *testing.T) {
	c, freeze, thaw := withoutCopies(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn, rig.NothingLocal)
	rig.ProduceValues(t, rig.Client(t, c), "t", "0", "1")
	rig.AwaitOffloaded(t, c, 1, "t", 2)
	freeze()
	require.EqualValues(t, 1, rig.Trim(t, rig.Dial(t, c.Addr()), "t", 1).LowWatermark)

	c.Stop(1)
	thaw()
	rig.MustRecover(t, c, 1, "--from-disk")
	c.Restart(1)
	rig.RequireLog(t, c, "t", 1, "1")
}

func TestATransactionThatWasOpenAtTheLastUploadIsAborted(t *testing.T) {
	c := rig.Briskly(t, rig.Transactional()...)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TieredOn)
	transactor := rig.Transactor(t, c, rig.NewerFlow, "id")
	rig.Transact(t, transactor, kgo.TryCommit, []string{"t"}, "committed")
	rig.Begin(t, transactor, []string{"t"}, "open")
	rig.AwaitUploaded(t, c, 1, "t", 3)

	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
	require.Error(t, transactor.EndTransaction(rig.Patient(t), kgo.TryCommit))
	rig.Transact(t, rig.Transactor(t, c, rig.NewerFlow, "id"), kgo.TryCommit, []string{"t"}, "next")
	rig.RequireCommitted(t, c, "t", "committed", "next")
}
