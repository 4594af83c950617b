package logdirs

import (
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"

	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/locallog"
)

// straysFolder, in a log directory, has a folder for each topic id, with the replicas set aside.
const straysFolder = "tarn-strays"

// SetAside moves a closed replica out of the way of any new topic of its name, and says where to.
// It may be the only copy of its records, so only the operator deletes it.
func (s *Set) SetAside(name locallog.Name) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.replicas[name]
	if d == nil {
		return "", nil
	}
	strays := filepath.Join(d.path, straysFolder)
	topic := filepath.Join(strays, base64.RawURLEncoding.EncodeToString(name.TopicID[:]))
	if err := errors.Join(os.MkdirAll(topic, 0o755), datadir.Sync(strays), datadir.Sync(d.path)); err != nil {
		return "", err
	}
	path := filepath.Join(topic, name.String())
	if err := os.Rename(filepath.Join(d.path, name.String()), path); err != nil {
		return "", err
	}
	s.assign(name, nil)
	return path, errors.Join(datadir.Sync(topic), datadir.Sync(d.path))
}
