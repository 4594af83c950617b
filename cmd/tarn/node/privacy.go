package node

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/object"
)

// hideSecrets keeps the machine's other users from every copy of the metadata, which holds users' keys.
// A failure does not stop the node, as some file systems have no permissions to set.
func (n *Node) hideSecrets() {
	err := hideRaftFolders(n.disks.metadata.Path)
	if settings.UrsaStorageBackendType.Of(n.values) == settings.LocalBackend {
		err = errors.Join(err, object.HideSecrets(settings.UrsaStoragePath.Of(n.values), backup.KeyPattern))
	}
	if err != nil {
		n.options.Log.Warn().Err(err).Msg("cannot make the metadata private: others on this machine may read users' keys")
	}
}

// hideRaftFolders makes raft's folder private, and those that recoveries have left beside it.
func hideRaftFolders(metadataDir string) error {
	entries, err := os.ReadDir(metadataDir)
	for _, entry := range entries {
		name := entry.Name()
		if name == raftFolder || strings.HasPrefix(name, raftFolder+".before-recovery-") {
			err = errors.Join(err, os.Chmod(filepath.Join(metadataDir, name), 0o700))
		}
	}
	return err
}
