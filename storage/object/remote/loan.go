package remote

import (
	"bytes"
	"io"
	"sync"
)

// loan lends bytes to net/http, which may go on reading a body after its request has failed.
type loan struct {
	mu   sync.Mutex
	data *bytes.Reader // Nil once revoked.
	// readWhole says that the last byte has been read, even if the reader has since gone back.
	readWhole bool
}

func lend(data []byte) *loan {
	return &loan{data: bytes.NewReader(data), readWhole: len(data) == 0}
}

func (l *loan) Read(into []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.data == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := l.data.Read(into)
	if l.data.Len() == 0 {
		l.readWhole = true
	}
	return n, err
}

func (l *loan) Seek(offset int64, whence int) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.data == nil {
		return 0, io.ErrClosedPipe
	}
	return l.data.Seek(offset, whence)
}

// revoke returns once nothing reads the bytes, now or later. It says whether all of them were read.
func (l *loan) revoke() (readWhole bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.data = nil
	return l.readWhole
}
