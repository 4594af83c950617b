package logdirs

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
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
	path, err := moveToStrays(d.path, name)
	if path != "" {
		s.assign(name, nil)
	}
	return path, err
}

// moveToStrays returns a replica's new path, which is empty if it has not moved.
func moveToStrays(dir string, name locallog.Name) (string, error) {
	strays := filepath.Join(dir, straysFolder)
	topic := filepath.Join(strays, base64.RawURLEncoding.EncodeToString(name.TopicID[:]))
	if err := errors.Join(os.MkdirAll(topic, 0o755), datadir.Sync(strays), datadir.Sync(dir)); err != nil {
		return "", err
	}
	source, path := filepath.Join(dir, name.String()), filepath.Join(topic, name.String())
	err := os.Rename(source, path)
	for n := 2; errors.Is(err, fs.ErrExist); n++ { // An earlier copy is still there.
		path = filepath.Join(topic, fmt.Sprintf("%s.%d", name, n))
		err = os.Rename(source, path)
	}
	if err != nil {
		return "", err
	}
	return path, errors.Join(datadir.Sync(topic), datadir.Sync(dir))
}
