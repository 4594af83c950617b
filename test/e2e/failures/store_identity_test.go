package failures

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

const otherStore = "this node's object store is not the cluster's"

// launchDoomed runs a stopped node in a process that is expected to fail. The function that it returns
// waits for that, and gives what the node said.
func launchDoomed(t *testing.T, c *tarntest.Cluster, id int) func() string {
	args := []string{"broker"}
	for key, value := range c.Settings(id) {
		args = append(args, "--set", key+"="+value)
	}
	rig.TarnBinary(t)
	ended := make(chan error, 1)
	go func() {
		_, err := rig.RunCommand(t, args...)
		ended <- err
	}()
	return func() string {
		t.Helper()
		select {
		case err := <-ended:
			require.Error(t, err)
			return err.Error()
		case <-rig.Patient(t).Done():
			require.FailNow(t, "the node goes on running")
			return ""
		}
	}
}

// runBroker runs a node that is expected to refuse to start, and returns what it said.
func runBroker(t *testing.T, c *tarntest.Cluster, id int) string {
	t.Helper()
	return launchDoomed(t, c, id)()
}

func awaitReady(t *testing.T, c *tarntest.Cluster, id int) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) { require.True(t, isReady(c, id)) })
}

func TestABrokerWithAnotherStoreStopsBeforeItWrites(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]tarntest.Option{
		"another folder":                 {tarntest.SetFor(2, "ursa.storage.path", t.TempDir())},
		"another for compacted objects":  {tarntest.SetFor(2, "ursa.storage.compaction.prefix", t.TempDir())},
		"in a cluster that has format 1": {tarntest.SetFor(2, "ursa.storage.path", t.TempDir()), tarntest.Set("tarn.format.max", "1")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := tarntest.Start(t, append(options, tarntest.Brokers(2), tarntest.Controllers(1), rig.NoCompaction)...)
			c.Stop(2)
			lastWords := launchDoomed(t, c, 2)
			awaitReady(t, c, 2)
			rig.CreateTopic(t, c, rig.Diskless, "t", 1)
			require.Zero(t, rig.WriteAt(t, c, 1, "t", -1, "v"))
			require.Contains(t, lastWords(), otherStore)
			require.Contains(t, runBroker(t, c, 2), otherStore)
			rig.AwaitValues(t, c, 1, "t", "v")
		})
	}
}

func TestAMarkThatWasDeletedIsPutBackAndOneForANewStoreCanBeMadeByHand(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.NoCompaction)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "a")
	c.Stop(1)
	marks := rig.ObjectsIn(t, c, "mark")
	require.NoError(t, os.Remove(marks[1]))
	c.Restart(1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "b")
	require.Equal(t, marks, rig.ObjectsIn(t, c, "mark"))

	c.Stop(1)
	require.NoError(t, os.RemoveAll(c.StoreDir()))
	for range marks {
		key := regexp.MustCompile(`the empty object (\S+),`).FindStringSubmatch(runBroker(t, c, 1))[1]
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(c.StoreDir(), key)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(c.StoreDir(), key), nil, 0o600))
	}
	c.Restart(1)
}

func TestAnOperatorCanVouchForAStoreThatHasLostAllItsObjectsAndHasNoMark(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.NoCompaction, tarntest.Set("tarn.format.max", "1"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "a")
	c.Stop(1)
	require.NoError(t, os.Remove(rig.ObjectsIn(t, c, "wal")[0]))
	path := filepath.Join(c.StoreDir(), regexp.MustCompile(`create the empty object (\S+)`).FindStringSubmatch(runBroker(t, c, 1))[1])
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	c.Unset(1, "tarn.format.max")
	c.Restart(1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "b")
}

func TestWipedNodesDoNotFormANewClusterBesideTheirOldData(t *testing.T) {
	t.Parallel()
	for name, controllers := range map[string]int{"a combined node": 0, "a dedicated controller": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, voter := tarntest.Start(t, tarntest.Controllers(controllers)), 1+controllers
			rig.CreateTopic(t, c, rig.Diskless, "t", 1)
			rig.ProduceValues(t, rig.Client(t, c), "t", "v")
			id := clusterIDOf(t, c)
			rig.LoseNodes(c, 1, voter)
			if voter != 1 {
				c.Restart(voter)
			}
			for range 2 {
				require.Regexp(t, "refusing to form a new cluster.*"+id+".*`tarn recover`.*tarn.store.shared=true", runBroker(t, c, 1))
			}
			if voter != 1 {
				rig.LoseNodes(c, voter)
			}
			rig.MustRecover(t, c, voter)
			c.Restart(voter)
			c.Restart(1)
			require.Equal(t, []string{"v"}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 1)))
		})
	}
}
