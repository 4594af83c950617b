//go:build upgrade

package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// build is a binary of Tarn.
type build struct {
	name, path string
	format     metadata.Format // The newest that it reads.
}

func releases(t *testing.T) (listed []build) {
	text, err := os.ReadFile("releases.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, "#") || strings.TrimSpace(line) == "" {
			continue
		}
		var commit string
		var format metadata.Format
		_, err := fmt.Sscan(line, &commit, &format)
		require.NoError(t, err, line)
		path, err := filepath.Abs(filepath.Join("../../.tools/releases", commit, "tarn"))
		require.NoError(t, err)
		require.FileExists(t, path, "make upgrade-test builds it")
		listed = append(listed, build{name: fmt.Sprintf("%.7s", commit), path: path, format: format})
	}
	require.NotEmpty(t, listed)
	return listed
}

func TestAClusterUnderLoadIsUpgradedAndRolledBack(t *testing.T) {
	current := build{name: "this build", path: os.Getenv("TARN_BINARY"), format: metadata.NewestFormat}
	require.FileExists(t, current.path, "make upgrade-test sets TARN_BINARY")
	for _, release := range releases(t) {
		t.Run(release.name, func(t *testing.T) { roll(t, release, current) })
	}
}

func roll(t *testing.T, release, current build) {
	c := startCluster(t, release)
	const spreadTopic = "diskless-spread"
	c.createTopic(spreadTopic, 30)
	load, kept := startLoad(c), &keepsakes{cluster: c}
	// After each step the cluster must work, agree, and have all that any step before gave it.
	check := func(format metadata.Format) {
		kept.add()
		load.awaitProgress()
		c.requireOneState()
		c.requireSameLeaders(spreadTopic)
		kept.check()
		c.requireFormat(current, format)
	}
	step := func(id int, to build, format metadata.Format) {
		t.Logf("node %d goes to %s", id, to.name)
		c.restartAs(id, to)
		check(format)
	}
	check(release.format)

	t.Log("part of the way, and back")
	step(1, current, release.format)
	step(2, current, release.format)
	c.Kill(2) // The release must also open what this build leaves in a crash.
	step(2, release, release.format)
	step(1, release, release.format)

	t.Log("all the way with the format held, and back")
	for _, id := range nodes {
		c.Set(id, "tarn.format.max", fmt.Sprint(release.format))
		step(id, current, release.format)
	}
	for _, id := range nodes {
		c.Unset(id, "tarn.format.max")
		step(id, release, release.format)
	}

	t.Log("all the way")
	step(1, current, release.format)
	step(2, current, release.format)
	c.Stop(3)
	load.awaitProgress()
	c.awaitGauge(1, "tarn_live_brokers", 2)
	require.EqualValues(t, release.format, c.gauge(t, 1, "tarn_cluster_format"), "a node that is down still counts")
	step(3, current, current.format)

	if release.format < current.format {
		t.Log("too late to go back")
		// Until it meets the record that raised the format, the release takes raft's entries or a later
		// snapshot from the leader, as any follower does. The digests show afterwards that those are whole.
		c.requireRefusal(neverSnapshots, release, current.format, "raft/", "tarn.clean")
		step(neverSnapshots, current, current.format)

		// A snapshot stops it sooner. Merely to open raft.db changes its bytes, and every start takes the clean mark.
		c.awaitSnapshot(2)
		c.requireRefusal(2, release, current.format, "raft/raft.db", "tarn.clean")
		step(2, current, current.format)
	}
	load.finish()
	c.requireOneState()
}
