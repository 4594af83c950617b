package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// maxRestoredBytes bounds the files in which a flipped bit is searched for. At this size, worse damage is
// taken for one flipped bit about once in a million times.
const maxRestoredBytes = 512

// checksumHolds reports whether a file's last line is the checksum of the others.
func checksumHolds(text string) bool {
	end := strings.LastIndex(text, "\n"+checksumKey) + 1
	return text[end:] == checksumLine(text[:end])
}

// restoreFlippedBit returns a small file's text as it was written, if it differs from that in one bit. Other
// text is returned as it is. No other node has a copy of a directory's identity.
func restoreFlippedBit(data []byte) string {
	if len(data) > maxRestoredBytes || checksumHolds(string(data)) {
		return string(data)
	}
	for bit := range 8 * len(data) {
		data[bit/8] ^= 1 << (bit % 8)
		if checksumHolds(string(data)) {
			break
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
	return string(data)
}

// Mend writes the directory's identity and its label again if they are damaged, and tells rewritten of each.
func (d *Dir) Mend(rewritten func(path string, cause error)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return errors.Join(d.mendIdentity(rewritten), d.mendLabel(rewritten))
}

func (d *Dir) mendIdentity(rewritten func(path string, cause error)) error {
	path := filepath.Join(d.Path, identityFile)
	cause := checkFile(path)
	if !errors.Is(cause, errDamaged) {
		return cause
	}
	if err := d.writeIdentity(d.clusterID); err != nil {
		return err
	}
	rewritten(path, cause)
	return nil
}

// RosterDamage returns the roster's path and, if the file is damaged, an error that says so.
func (d *Dir) RosterDamage() (path string, damage error) {
	path = filepath.Join(d.Path, rosterFile)
	if err := checkFile(path); errors.Is(err, errDamaged) {
		return path, err
	}
	return path, nil
}

func checkFile(path string) error {
	data, err := os.ReadFile(path)
	if err == nil && !checksumHolds(string(data)) {
		return fmt.Errorf("%s is %w: its checksum does not match", path, errDamaged)
	}
	return err
}
