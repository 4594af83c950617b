// Package datadir claims the directories that a node owns and keeps their identity.
//
// A directory belongs to one node of one cluster, and to one process at a time. A directory that
// Kafka wrote, or whose format is unknown, is never changed.
package datadir

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/gofrs/flock"
)

const (
	identityFile = "tarn.identity"
	cleanFile    = "tarn.clean"
	lockFile     = "tarn.lock"
)

// Dir is a claimed directory. Its methods are safe for concurrent use.
type Dir struct {
	Path string
	ID   [16]byte // Random, made at first use: a wiped directory gets a new one.

	nodeID     int32
	cleanEpoch int64
	lock       *flock.Flock
	locked     fs.FileInfo // Of the lock file.

	mu        sync.Mutex
	clusterID string
	labelled  bool // Label has been called in this run.
}

// ClusterID is empty until SetClusterID has been called, in this run or an earlier one.
func (d *Dir) ClusterID() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clusterID
}

// Check returns an error if the directory has been removed, emptied, replaced or unmounted since it
// was claimed. Files that are open would go on taking writes that no restart could find.
func (d *Dir) Check() error {
	now, err := os.Stat(d.lock.Path())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, d.locked) {
		err = fmt.Errorf("%s was removed, emptied, replaced or unmounted", d.Path)
	}
	return err
}

// SetClusterID binds the directory to a cluster, durably and for good.
func (d *Dir) SetClusterID(id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if id == d.clusterID {
		return nil
	}
	if d.clusterID != "" {
		return fmt.Errorf("directory %s belongs to cluster %s and cannot join cluster %s", d.Path, d.clusterID, id)
	}
	if err := d.writeIdentity(id); err != nil {
		return err
	}
	d.clusterID = id
	return nil
}

// CleanEpoch is the broker epoch that MarkClean recorded at the end of the previous run, or -1 if
// that run did not end cleanly. It keeps the value that Claim found.
func (d *Dir) CleanEpoch() int64 { return d.cleanEpoch }

// MarkRunning durably removes the mark of a clean shutdown. Call it before writing any record.
func (d *Dir) MarkRunning() error {
	err := os.Remove(filepath.Join(d.Path, cleanFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return Sync(d.Path)
}

// MarkClean durably records a clean shutdown. Call it once every log in the directory is closed.
func (d *Dir) MarkClean(epoch int64) error {
	return writeFields(filepath.Join(d.Path, cleanFile), fields{"broker.epoch": strconv.FormatInt(epoch, 10)})
}

// Release gives up the claim.
func (d *Dir) Release() error { return d.lock.Unlock() }

func (d *Dir) writeIdentity(clusterID string) error {
	return writeFields(filepath.Join(d.Path, identityFile), fields{
		"node.id":      strconv.Itoa(int(d.nodeID)),
		"directory.id": hex.EncodeToString(d.ID[:]),
		"cluster.id":   clusterID,
	})
}

// load reads what an earlier run left. It returns fs.ErrNotExist for a directory never used.
func (d *Dir) load() error {
	path := filepath.Join(d.Path, identityFile)
	identity, err := readFields(path)
	if err != nil {
		return err
	}
	id, err := hex.DecodeString(identity["directory.id"])
	if err != nil || len(id) != len(d.ID) {
		return fmt.Errorf("%s is %w: it has no valid directory.id", path, errDamaged)
	}
	if owner := identity["node.id"]; owner != strconv.Itoa(int(d.nodeID)) {
		return conflictf("directory %s belongs to node %s, but node.id is %d", d.Path, owner, d.nodeID)
	}
	d.ID, d.clusterID = [16]byte(id), identity["cluster.id"]

	mark, err := readFields(filepath.Join(d.Path, cleanFile))
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Taking a shutdown for unclean is always safe, even if it is the mark's version that is wrong.
	if epoch, err := strconv.ParseInt(mark["broker.epoch"], 10, 64); err == nil {
		d.cleanEpoch = epoch
	}
	return nil
}
