package failures

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// briskScrub has every node read all its files several times a second.
func briskScrub(more ...tarntest.Option) []tarntest.Option {
	return append(more, tarntest.Set("tarn.scrub.interval.ms", "200"), tarntest.Set("tarn.scrub.bytes.per.second", "1000000000"))
}

var noScrub = tarntest.Set("tarn.scrub.bytes.per.second", "0")

// hundredValues are large enough for a fetch of twenty to go out by sendfile.
func hundredValues() (values []string) {
	for i := range 100 {
		values = append(values, fmt.Sprintf("value %02d %s", i, strings.Repeat(".", 1000)))
	}
	return values
}

// writeHundred writes hundredValues to topic "t" at its leader, each in a batch of its own.
func writeHundred(t *testing.T, c *tarntest.Cluster, leader int) {
	conn := rig.Dial(t, c.BrokerAddr(leader))
	for _, value := range hundredValues() {
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, value)).ErrorCode)
	}
}

// flipBit changes one bit of a file in place. A negative position counts from the end.
func flipBit(t *testing.T, path string, position int) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	info, err := file.Stat()
	require.NoError(t, err)
	at, one := (int64(position)+info.Size())%info.Size(), []byte{0}
	_, err = file.ReadAt(one, at)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte{one[0] ^ 1}, at)
	require.NoError(t, err)
}

// flipValue flips a bit in one of hundredValues, in a segment. Doing so again undoes it.
func flipValue(t *testing.T, segment string, n int) {
	t.Helper()
	at := bytes.Index(rig.ReadFile(t, segment), fmt.Appendf(nil, "value %02d", n))
	require.Positive(t, at)
	flipBit(t, segment, at+100)
}

func matching(t require.TestingT, pattern ...string) []string {
	paths, err := filepath.Glob(filepath.Join(pattern...))
	require.NoError(t, err)
	return paths
}

// awaitRepairs waits until a node has found and repaired so many things of a kind, and knows of no others.
func awaitRepairs(t *testing.T, c *tarntest.Cluster, id int, kind string, count int) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) {
		require.EqualValues(t, count, rig.Metric(t, c, id, fmt.Sprintf("tarn_damage_found_total{kind=%q}", kind)))
		require.EqualValues(t, count, rig.Metric(t, c, id, fmt.Sprintf("tarn_damage_repaired_total{kind=%q}", kind)))
		require.Zero(t, rig.Metric(t, c, id, "tarn_damage_unrepaired"))
	})
}

func awaitUnrepaired(t *testing.T, c *tarntest.Cluster, id int) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 1, rig.Metric(t, c, id, "tarn_damage_unrepaired")) })
}

// awaitISR waits until a broker sees an ISR for partition 0, whoever leads.
func awaitISR(t *testing.T, c *tarntest.Cluster, asked int, topic string, isr ...int32) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) { require.ElementsMatch(t, isr, rig.PartitionAt(t, c, asked, topic).ISR) })
}

// valuesFrom returns what one fetch of topic "t" on a new connection gets.
func valuesFrom(t require.TestingT, c *tarntest.Cluster, id int, offset int64) []string {
	return rig.DecodeValues(t, rig.On(t, c, id, func(conn *wire.Conn) []byte { return rig.FetchFrom(t, conn, "t", offset).RecordBatches }))
}
