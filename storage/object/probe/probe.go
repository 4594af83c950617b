// Package probe tries on a store each kind of call that a node makes.
package probe

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/tarnlog/tarn/storage/object"
)

// Call is a kind of call.
type Call string

// The calls, in the order in which they are tried.
const (
	Write  Call = "write"
	Read   Call = "ranged read"
	List   Call = "list"
	Delete Call = "delete"
)

// KeyPrefix starts the key of the one object that is written. It lies in no folder, so that it is never
// taken for a cluster's data.
const KeyPrefix = "tarn-check-"

// ErrNotTried is the outcome of a read when there is nothing to read.
var ErrNotTried = errors.New("not tried, since the write failed")

// Outcome is what became of a call.
type Outcome struct {
	Call Call
	Took time.Duration
	Err  error
}

// trial is one object's way through a store.
type trial struct {
	store   object.Store
	key     string
	data    []byte
	written bool
	read    bool
}

// Run writes a small object, reads a part of it, lists it and deletes it. Each call may take timeout.
func Run(ctx context.Context, store object.Store, timeout time.Duration) []Outcome {
	t := &trial{store: store, key: KeyPrefix + rand.Text(), data: []byte(rand.Text())}
	try := func(ctx context.Context, call Call, step func(context.Context) error) Outcome {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		began := time.Now()
		err := step(ctx)
		return Outcome{Call: call, Took: time.Since(began), Err: err}
	}
	return []Outcome{
		try(ctx, Write, t.write),
		try(ctx, Read, t.readPart),
		try(ctx, List, t.list),
		try(context.WithoutCancel(ctx), Delete, t.delete), // An interruption leaves nothing behind.
	}
}

func (t *trial) write(ctx context.Context) error {
	err := t.store.Put(ctx, t.key, t.data)
	t.written = err == nil
	return err
}

func (t *trial) readPart(ctx context.Context) error {
	if !t.written {
		return ErrNotTried
	}
	const from, to = 5, 15
	part := make([]byte, to-from)
	if err := t.store.Get(ctx, t.key, from, part); err != nil {
		return err
	}
	if !bytes.Equal(part, t.data[from:to]) {
		return errors.New("the store sent other bytes than were written")
	}
	t.read = true
	return nil
}

func (t *trial) list(ctx context.Context) error {
	listed, err := object.Exists(ctx, t.store, t.key)
	if err == nil && t.written && !listed {
		return errors.New("the listing lacks an object that has just been written")
	}
	return err
}

func (t *trial) delete(ctx context.Context) error {
	err := t.store.Delete(ctx, t.key)
	if err == nil && t.read && t.store.Get(ctx, t.key, 0, make([]byte, 1)) == nil {
		err = errors.New("the object can still be read after its deletion")
	}
	if err != nil && t.written {
		return fmt.Errorf("%w (remove %s by hand)", err, t.key)
	}
	return err
}
