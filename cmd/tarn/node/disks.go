package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/logdirs"
)

// disks is the directories that a node has claimed.
type disks struct {
	claimed  []*datadir.Dir
	metadata *datadir.Dir
	logs     *logdirs.Set // Nil unless the node is a broker.
}

func claimDisks(self settings.Node, log zerolog.Logger) (*disks, error) {
	if err := checkDefaultDir(self, log); err != nil {
		return nil, err
	}
	var logPaths []string
	if self.Broker {
		logPaths = self.LogDirs
	}
	claimed, failed, err := datadir.Claim(append(slices.Clone(logPaths), self.MetadataDir), self.ID)
	if err != nil {
		return nil, err
	}
	d := &disks{claimed: claimed}
	var logClaims []*datadir.Dir
	for _, dir := range claimed {
		if sameDir(dir.Path, self.MetadataDir) {
			d.metadata = dir
		}
		if slices.ContainsFunc(logPaths, func(path string) bool { return sameDir(dir.Path, path) }) {
			logClaims = append(logClaims, dir)
		}
	}
	if d.metadata == nil {
		return d, fmt.Errorf("the metadata directory %s cannot be used: %w", self.MetadataDir, failed[self.MetadataDir])
	}
	if self.Controller {
		if err := d.metadata.Label(); err != nil {
			log.Warn().Err(err).Msg("cannot label the metadata directory for kafka-metadata-quorum add-controller")
		}
	}
	if !self.Broker {
		return d, nil
	}
	if d.logs, err = logdirs.Open(logClaims, failed); err != nil {
		return d, err
	}
	for _, status := range d.logs.Describe() {
		if status.Failure != nil {
			log.Error().Err(status.Failure).Str("dir", status.Path).Msg("a log directory cannot be used; its replicas stay offline")
		}
	}
	return d, nil
}

// checkDefaultDir keeps a deployed node from starting afresh in the temporary folder, as it would
// after every reboot that empties it. A node that has its data there already carries on.
func checkDefaultDir(self settings.Node, log zerolog.Logger) error {
	if !self.DirIsDefault {
		return nil
	}
	_, err := os.Stat(filepath.Join(self.MetadataDir, raftFolder))
	if self.Deployed && errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("log.dirs is not set, and its default, %s, holds no data and may be emptied at a reboot: "+
			"set it to a directory that lasts, as in log.dirs=/var/lib/tarn", self.MetadataDir)
	}
	log.Warn().Str("dir", self.MetadataDir).Msg("log.dirs is not set, so all data is in the temporary folder, which a reboot may empty")
	return nil
}

func sameDir(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// mend writes the identities again in which a flipped bit was put right as they were read.
func (d *disks) mend(book *findings.Book, log zerolog.Logger) {
	for _, dir := range d.claimed {
		if err := dir.Mend(book.Rewritten); err != nil {
			log.Warn().Err(err).Str("dir", dir.Path).Msg("cannot write the directory's identity again")
		}
	}
}

// clusterID returns the cluster that the directories belong to, or "" if they are all new.
func (d *disks) clusterID() string {
	for _, dir := range d.claimed {
		if id := dir.ClusterID(); id != "" {
			return id
		}
	}
	return ""
}

func (d *disks) bindTo(clusterID string) error {
	for _, dir := range d.claimed {
		if err := dir.SetClusterID(clusterID); err != nil {
			return err
		}
	}
	return nil
}

func (d *disks) release() (err error) {
	if d != nil {
		for _, dir := range d.claimed {
			err = errors.Join(err, dir.Release())
		}
	}
	return err
}
