package tiers

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func tryTopic(t *testing.T, c *tarntest.Cluster, line string) (string, error) {
	return rig.RunCommand(t, strings.Fields("topic "+line+" --bootstrap-server "+c.Addr())...)
}

// runTopic runs a sub-command of `tarn topic`.
func runTopic(t *testing.T, c *tarntest.Cluster, line string) string {
	t.Helper()
	output, err := tryTopic(t, c, line)
	require.NoError(t, err)
	return output
}

// requireShown checks some fields of the one partition of the topic t, in the console's API and in `describe --json`.
func requireShown(t *testing.T, c *tarntest.Cluster, want string, fields ...string) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Equal(t, []string{want}, rig.Pick(t, api(t, c, "topics/t"), "partitions", fields...))
	})
	require.Equal(t, []string{want}, rig.Pick(t, runTopic(t, c, "describe t --json"), "partitions", fields...))
}

func TestTheCommandsAndTheConsoleFollowATopicThroughItsModes(t *testing.T) {
	c, store := withFaultyStore(t, tarntest.Set("ursa.storage.topic.default.enable", "true"))
	require.Equal(t, "Created tiered topic t with 1 partition.\n", runTopic(t, c, "create t --tiered --config "+rig.NothingLocal))
	producer := rig.Client(t, c, kgo.ProducerBatchCompression(kgo.NoCompression()))
	write := func() { rig.ProduceValues(t, producer, "t", strings.Repeat("v", 10_000)) }
	write()
	rig.AwaitOffloaded(t, c, 1, "t", 1)
	runTopic(t, c, "alter t --delete-config local.retention.ms")
	write()
	rig.AwaitUploaded(t, c, 1, "t", 2)
	store.Fail(faulty.Put)
	write()

	// One record is in the bucket, one on disk, and one in both.
	progress := []string{"mode", "start_offset", "local_start_offset", "uploaded_to", "end_offset", "offsets_to_upload"}
	requireShown(t, c, `"tiered" 0 1 2 3 1`, progress...)
	requireRecords := func(answer, field string, records float64) {
		t.Helper()
		bytes, err := strconv.ParseFloat(rig.Pick(t, answer, "partitions", field)[0], 64)
		require.NoError(t, err)
		require.InDelta(t, records*10_000, bytes, 1000, field)
	}
	requireRecords(runTopic(t, c, "describe t --json"), "bytes", 3)
	for field, records := range map[string]float64{"bytes": 3, "local_bytes": 2, "bucket_bytes": 2} {
		requireRecords(api(t, c, "topics/t"), field, records)
	}

	require.Contains(t, runTopic(t, c, "alter t --diskless"), "`tarn topic describe t` shows its progress")
	require.Regexp(t, `\nt +changing to diskless +1 +1\n`, runTopic(t, c, "list"))
	described := runTopic(t, c, "describe t")
	require.Regexp(t, `Mode +changing to diskless, with 1 of 1 partition left\n`, described)
	require.Regexp(t, `\n0 +1 +1 +1 +0 +3 +tiered +1 +2 +\d+ +1 offset to upload\n`, described)
	requireShown(t, c, `"tiered" "diskless"`, "mode", "changing_to")
	require.Contains(t, rig.Pick(t, api(t, c, "topics"), "topics", "name", "mode", "changing_partitions"), `"t" "diskless" 1`)

	store.Heal(faulty.Put)
	requireShown(t, c, `"diskless" 0 null null 3 null`, progress...)
	requireRecords(runTopic(t, c, "describe t --json"), "bytes", 3)

	runTopic(t, c, "alter t --tiered")
	requireShown(t, c, `"tiered" 0 3 3 3 0`, progress...)
	require.JSONEq(t, `[{"name": "t", "mode": "tiered", "partitions": 1, "replication_factor": 1}]`, runTopic(t, c, "list --json"))

	for line, cause := range map[string]string{
		"alter t --tiered=false":                                     "remote.log.delete.on.disable",
		"alter t --tiered --diskless":                                "choose one of the two",
		"alter t --diskless=false --config ursa.storage.enable=true": "contradicts",
	} {
		_, err := tryTopic(t, c, line)
		require.ErrorContains(t, err, cause, line)
	}
}

func TestWhatHasYetToBeUploadedIsPendingForATable(t *testing.T) {
	c, store := withFaultyStore(t)
	store.Fail(faulty.Put)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, rig.TableOn)
	rig.ProduceValues(t, rig.Client(t, c), "t", rig.Numbered(1, 2)...)
	requireShown(t, c, `"classic" 0 0 2`, "mode", "local_start_offset", "uploaded_to", "offsets_to_upload")
	require.Regexp(t, `Pending +2 offsets\n`, runTopic(t, c, "describe t"))
	require.Equal(t, []string{"2"}, rig.Pick(t, api(t, c, "tables"), "tables", "pending_offsets"))
	store.Heal(faulty.Put)
}
