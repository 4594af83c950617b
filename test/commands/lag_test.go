package commands

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cmd/tarn/cli"
	"github.com/tarnlog/tarn/test/tarntest"
)

// status runs a command, and returns its exit status and what it printed.
func (sh shell) status(line string) (int, string) {
	var out bytes.Buffer
	if err := sh.exec(sh.t.Context(), line, nil, &out); err != nil {
		return cli.ExitStatus(err), out.String() + err.Error()
	}
	return 0, out.String()
}

func (sh shell) exits(want int, line, pattern string) {
	sh.t.Helper()
	status, output := sh.status(line)
	require.Equal(sh.t, want, status, "%s\n%s", line, output)
	require.Regexp(sh.t, pattern, output, line)
}

func TestLagListsTheWorstFirstAndSaysByItsStatusWhatItFound(t *testing.T) {
	inBothModes(t, "--config retention.ms=3600000", func(t *testing.T, sh shell) {
		sh.exits(0, "lag --json", `^\[\]\n$`)
		sh.pipe("a\nb\nc\nd\n", "produce t")
		sh.run("consume t --group ahead --from-beginning --exit-at-end")
		sh.run("consume t --group behind --from-beginning --max-messages 1")

		var rows []lag.Row
		sh.decode("lag", &rows)
		require.Len(t, rows, 2)
		require.Equal(t, []any{"behind", int64(3)}, []any{rows[0].Group, rows[0].Lag})
		require.InDelta(t, 3600, rows[0].Margin(), patience.Seconds())
		require.Equal(t, lag.Row{Group: "ahead", Topic: "t"}, rows[1])

		sh.exits(0, "lag --fail-under 15m", `(?s)behind +t +0 +3 +\d+s +59m\d+s +0\nahead +t +0 +0 +0s +- +0\n.*SLOWEST GROUP.*\nt +behind`)
		sh.exits(1, "lag --fail-under 2h", `group "behind" has a margin of 59m\d+s in topic "t", which is under 2h`)
		sh.exits(0, "lag --fail-under 2h --group ahead --topic t", "ahead")
		sh.exits(2, "lag --group nobody", `"nobody" does not exist`)
		sh.exits(2, "lag --topic nothing", `"nothing" does not exist`)
		sh.exits(2, "lag --fail-under soon", "invalid duration")
		sh.exits(2, "lag behind", "--group")
		shell{t, tarntest.FreeAddr(t)}.exits(2, "lag", "cannot reach a broker")

		watch := sh.start("lag --watch --json --group behind", nil)
		require.Eventually(t, func() bool { return strings.HasSuffix(watch.printed(), "]\n") }, patience, 10*time.Millisecond)
		cl, err := kgo.NewClient(kgo.SeedBrokers(sh.servers))
		require.NoError(t, err)
		defer cl.Close()
		var upTo kadm.Offsets
		upTo.AddOffset("t", 0, 3, -1)
		_, err = kadm.NewClient(cl).DeleteRecords(t.Context(), upTo)
		require.NoError(t, err)
		require.Eventually(t, func() bool { return strings.Contains(watch.printed(), "has lost 2 records") }, patience, 10*time.Millisecond)
		watch.interrupt()
		require.ErrorContains(t, <-watch.done, "has lost 2 records")

		status, output := sh.status("lag --json")
		require.Equal(t, 1, status)
		require.NoError(t, json.NewDecoder(strings.NewReader(output)).Decode(&rows))
		require.Equal(t, []int64{1, 2}, []int64{rows[0].Lag, rows[0].Lost})
	})
}
