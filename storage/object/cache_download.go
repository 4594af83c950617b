package object

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/tarnlog/tarn/storage/buffer"
)

// Downloads have these limits to themselves, so readers of old data cannot starve uploads.
const (
	maxDownloads     = 32
	maxDownloadBytes = 64 << 20 // A larger range is downloaded alone.
)

// startDownload lists the range that will bring a part. The caller has c.mu.
func (c *Cache) startDownload(part Part) *cached {
	started := &cached{key: part.Key, Range: part.Range, ready: make(chan struct{}), once: part.Once}
	if part.Widen != nil {
		started.Range = part.Widen()
	}
	if started.Range != part.Range {
		part.Verify = nil
	}
	started.verified = part.Verify != nil
	started.owners.Store(1) // The download.
	if c.downloads == 0 {
		c.outage.graceEnd = time.Now().Add(outageGrace)
	}
	c.downloads++
	c.ranges[part.Key] = append(c.ranges[part.Key], started)
	go c.download(started, part.Verify)
	return started
}

func (c *Cache) download(wanted *cached, verify func([]byte) error) {
	wanted.data, wanted.err = c.get(wanted.key, wanted.Range, verify)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.downloads--
	if wanted.err == nil && slices.Contains(c.ranges[wanted.key], wanted) { // Else its object was dropped meanwhile.
		c.hold(wanted)
	} else {
		c.unlist(wanted)
	}
	wanted.release()
	close(wanted.ready)
}

// get makes a panic an error for those who wait, as a download is shared and has no one supervisor.
func (c *Cache) get(key string, wanted Range, verify func([]byte) error) (_ *buffer.Buffer, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("get %s: panic: %v\n%s", key, cause, debug.Stack())
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	// Charging every download a minimum makes one limit bound both their number and their bytes.
	charge := min(max(wanted.Length, maxDownloadBytes/maxDownloads), maxDownloadBytes)
	if err := c.downloadLane.Acquire(ctx, charge); err != nil {
		return nil, fmt.Errorf("get %s: wait behind other downloads: %w", key, err)
	}
	defer c.downloadLane.Release(charge)

	data := buffer.Get(int(wanted.Length))
	began := time.Now()
	err = c.store.Get(ctx, key, wanted.Offset, data.Bytes)
	c.noteDownload(began, err)
	if err == nil && verify != nil {
		err = verify(data.Bytes)
	}
	if err != nil {
		data.Release()
		return nil, err
	}
	return data, nil
}
