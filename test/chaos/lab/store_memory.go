package lab

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/tarnlog/tarn/storage/object"
)

// memoryBucket is one bucket in memory, whose objects are dated by the simulation's clock. Nodes reach
// it as an S3 server, and the lab as an object.Store.
type memoryBucket struct {
	mu      sync.Mutex
	objects map[string]memoryObject
}

type memoryObject struct {
	data     []byte
	modified time.Time
}

func (m *memoryBucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	w.Header().Set("ETag", `"unchecked"`)
	var err error
	switch stored, found := m.find(key); {
	case r.Method == http.MethodGet && key == "":
		err = listObjects(w, r, m)
	case r.Method == http.MethodGet && !found:
		writeS3Error(w, http.StatusNotFound, "NoSuchKey")
	case r.Method == http.MethodGet:
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", stored.modified, bytes.NewReader(stored.data))
	case r.Method == http.MethodPut:
		var data []byte
		data, err = io.ReadAll(r.Body)
		if err == nil {
			err = m.Put(r.Context(), key, data)
		}
	case r.Method == http.MethodDelete:
		err = m.Delete(r.Context(), key)
		w.WriteHeader(http.StatusNoContent)
	default:
		writeS3Error(w, http.StatusNotImplemented, "NotImplemented")
	}
	if err != nil {
		writeS3Error(w, http.StatusInternalServerError, "InternalError")
	}
}

func (m *memoryBucket) find(key string) (memoryObject, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	stored, found := m.objects[key]
	return stored, found
}

func (m *memoryBucket) all() map[string]memoryObject {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.objects)
}

func (m *memoryBucket) Put(_ context.Context, key string, data []byte, _ ...object.CRC32C) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects[key] = memoryObject{data: bytes.Clone(data), modified: time.Now()}
	return nil
}

func (m *memoryBucket) Get(_ context.Context, key string, offset int64, into []byte) error {
	stored, found := m.find(key)
	if !found {
		return object.ErrNotFound
	}
	if offset+int64(len(into)) > int64(len(stored.data)) {
		return object.ErrShort
	}
	copy(into, stored.data[offset:])
	return nil
}

func (m *memoryBucket) Delete(_ context.Context, key string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, key)
	return nil
}

func (m *memoryBucket) List(_ context.Context, prefix string, visit func(object.Info) error) error {
	for key, stored := range m.all() {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		if err := visit(object.Info{Key: key, Size: int64(len(stored.data)), Modified: stored.modified}); err != nil {
			return err
		}
	}
	return nil
}

func (m *memoryBucket) Folders(context.Context) (names []string, err error) {
	for key := range m.all() {
		if name, _, nested := strings.Cut(key, "/"); nested {
			names = append(names, name)
		}
	}
	return names, nil
}

// SaveBucket writes a bucket that is in memory to the lab's folder, where the other kinds are already.
func (l *Lab) SaveBucket() (err error) {
	if l.Store.memory == nil {
		return nil
	}
	for key, stored := range l.Store.memory.all() {
		path := filepath.Join(l.Store.dir, l.Store.config.Bucket, key)
		err = errors.Join(err, putObject(bytes.NewReader(stored.data), path))
	}
	return err
}
