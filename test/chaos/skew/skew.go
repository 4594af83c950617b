// Package skew shifts the wall clock of one process while it runs, by an offset that another process keeps
// in a file. The monotonic clock, the machine's clock and the times of files stay as they are.
//
// It is no part of the product. The chaos harness adds a call of Follow to its own build of tarn.
package skew

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// Variable is the environment variable that names a process's file.
const Variable = "TARN_CHAOS_CLOCK"

// Clock is the content of such a file, which both processes map into their memory.
type Clock struct {
	seconds  atomic.Int64
	followed atomic.Bool
}

// Open maps a file for as long as the process runs. A new one has no offset.
func Open(path string) (*Clock, error) {
	const size = unsafe.Sizeof(Clock{})
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	memory, err := syscall.Mmap(int(file.Fd()), 0, int(size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", path, err)
	}
	return (*Clock)(unsafe.Pointer(&memory[0])), nil
}

// Set puts the follower's clock so far ahead of the machine's, in whole seconds, from its next reading on.
func (c *Clock) Set(offset time.Duration) { c.seconds.Store(int64(offset / time.Second)) }

// Followed reports whether some process has taken its time from the clock.
func (c *Clock) Followed() bool { return c.followed.Load() }

// Follow makes this process's wall clock follow the file that Variable names, if it names one. It must be
// called only once.
func Follow() error {
	path := os.Getenv(Variable)
	if path == "" {
		return nil
	}
	c, err := Open(path)
	if err != nil {
		return err
	}
	if !intercept(&c.seconds) {
		return errors.New("shifting a clock needs Linux on amd64, with a vDSO")
	}
	c.followed.Store(true)
	return nil
}
