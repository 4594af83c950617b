package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

const smallDiskBytes = 96 << 20

// ClaimLoss must come before a fault destroys data on a node's disk. It waits until the cluster has
// made good the previous such loss, because Tarn promises to survive only one at a time.
func (l *Lab) ClaimLoss(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Losses() > 0 {
		if err := Await(ctx, l.hasAllVoters); err != nil {
			return err
		}
	}
	if err := l.AwaitRepair(ctx); err != nil {
		return err
	}
	if l.harmed {
		if err := l.AwaitWhole(ctx); err != nil {
			return err
		}
	}
	l.harmed = true
	return nil
}

// Wipe deletes all the data of a node that is down.
func (n *Node) Wipe() error { return os.RemoveAll(n.DataDir()) }

// Fill takes all but spareBytes of the free space on a node's small disk, as another program might,
// until Unfill. Calling it again also takes what has been freed since.
func (n *Node) Fill(spareBytes int64) error {
	if !n.mounted {
		return fmt.Errorf("%s has no disk of its own", n)
	}
	var volume syscall.Statfs_t
	if err := syscall.Statfs(n.volume, &volume); err != nil {
		return err
	}
	filler, err := os.OpenFile(n.fillerPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer filler.Close()
	zeros := make([]byte, 1<<20)
	for rest := int64(volume.Bavail*uint64(volume.Bsize)) - spareBytes; rest > 0 && err == nil; rest -= int64(len(zeros)) {
		_, err = filler.Write(zeros[:min(rest, int64(len(zeros)))])
	}
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}

// Unfill gives back what Fill took.
func (n *Node) Unfill() error { return os.RemoveAll(n.fillerPath()) }

func (n *Node) fillerPath() string { return filepath.Join(n.volume, "filler") }

func (n *Node) prepareVolume() error {
	if err := os.MkdirAll(n.volume, 0o755); err != nil || !n.lab.config.SmallDisks {
		return err
	}
	if err := mountTmpfs(n.volume, smallDiskBytes); err != nil {
		return fmt.Errorf("mount a tmpfs at %s: %w", n.volume, err)
	}
	n.mounted = true
	return nil
}

// releaseVolume unmounts a small disk, and leaves a copy of its files in its place.
func (n *Node) releaseVolume() error {
	if !n.mounted {
		return nil
	}
	n.mounted = false
	saved := n.volume + ".saved"
	if err := errors.Join(n.Unfill(), os.CopyFS(saved, os.DirFS(n.volume)), syscall.Unmount(n.volume, 0)); err != nil {
		return fmt.Errorf("release the disk of %s: %w", n, err)
	}
	return errors.Join(os.Remove(n.volume), os.Rename(saved, n.volume))
}

func removeAll(paths ...string) (err error) {
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
