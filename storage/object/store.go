// Package object keeps immutable objects in a directory or a bucket, and caches them in memory.
//
// An object appears whole or not at all, and is durable once Put has returned nil. Every back end
// passes the one contract in package objecttest. Those for buckets are in folders of their own.
package object

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"
)

// ErrNotFound means that the store works but has no such object. A missing bucket is not this error.
var ErrNotFound = errors.New("no such object")

// ErrShort means that the store works but the object is smaller than a read expects.
var ErrShort = errors.New("the object ends")

// Store is a set of objects. Its methods may be called concurrently. A key is one or more names
// joined by slashes, none of which is empty or starts with a dot.
type Store interface {
	// Put returns nil only once data is durable, and does not touch data after it returns. After an
	// error the object may still exist, unless IsUnstored says otherwise, so a retry must send the same
	// bytes. A caller that knows data's checksum may pass it, and other bytes are then refused.
	Put(ctx context.Context, key string, data []byte, known ...CRC32C) error

	// Get reads exactly len(into) bytes, from offset. An object that ends sooner is an error.
	Get(ctx context.Context, key string, offset int64, into []byte) error

	// Delete removes an object. One that is missing is no error.
	Delete(ctx context.Context, key string) error

	// List visits, in no promised order, the objects whose keys start with prefix. It stops at the
	// first error from visit and returns it. It returns nil only if the listing was complete.
	List(ctx context.Context, prefix string, visit func(Info) error) error

	// Folders returns the first names of the keys that have several, without listing those keys. They
	// come in no promised order, and may repeat or name a folder that has been emptied.
	Folders(ctx context.Context) ([]string, error)
}

// CRC32C is the checksum of a whole object.
type CRC32C uint32

// Info describes a stored object.
type Info struct {
	Key      string
	Size     int64
	Modified time.Time // By the store's clock.
}

// CheckKey keeps keys inside the store, and clear of the hidden names that it uses itself.
func CheckKey(key string) error {
	if !fs.ValidPath(key) || strings.HasPrefix(key, ".") || strings.Contains(key, "/.") {
		return fmt.Errorf("%q is not a valid object key", key)
	}
	return nil
}

// CheckPrefix accepts whatever a valid key can start with.
func CheckPrefix(prefix string) error {
	if CheckKey(prefix+"x") != nil {
		return fmt.Errorf("%q is not a valid prefix of object keys", prefix)
	}
	return nil
}

// EndsBefore is the ErrShort of a read of length bytes from offset.
func EndsBefore(offset int64, length int) error {
	return fmt.Errorf("%w before byte %d", ErrShort, offset+int64(length))
}

// unstored wraps the error of a Put that is known to have had no effect.
type unstored struct{ error }

func (u unstored) Unwrap() error { return u.error }

// Unstored adds to the error of a Put that the object was not written, and never will be. Nil stays nil.
func Unstored(err error) error {
	if err == nil {
		return nil
	}
	return unstored{err}
}

// IsUnstored reports whether a failed Put certainly had no effect.
func IsUnstored(err error) bool { return errors.As(err, new(unstored)) }

var errFound = errors.New("found")

// Exists reports whether any key starts with prefix. It asks for a listing, which only a store that
// works can give, so a proxy's "not found" is an error and no answer.
func Exists(ctx context.Context, store Store, prefix string) (bool, error) {
	err := store.List(ctx, prefix, func(Info) error { return errFound })
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}
