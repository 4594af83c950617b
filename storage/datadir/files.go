package datadir

import (
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The text format of these files is described in docs/reference/formats/data-directory.md.
const (
	formatVersion = "1"
	checksumKey   = "checksum="
)

var errDamaged = errors.New("damaged")

type fields map[string]string

func writeFields(path string, values fields) error {
	text := "version=" + formatVersion + "\n"
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if strings.Contains(values[key], "\n") {
			return fmt.Errorf("write %s: %s holds a line break", path, key)
		}
		text += key + "=" + values[key] + "\n"
	}
	if err := ReplaceFile(path, []byte(text+checksumLine(text))); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

func readFields(path string) (fields, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, values := restoreFlippedBit(data), fields{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		values[key] = value
	}
	if version, stated := values["version"]; stated && version != formatVersion {
		return nil, conflictf("%s has format version %s, and this build reads only %s", path, version, formatVersion)
	}
	if !checksumHolds(text) {
		return nil, fmt.Errorf("%s is %w: its checksum does not match", path, errDamaged)
	}
	return values, nil
}

func checksumLine(text string) string {
	return fmt.Sprintf("%s%08x\n", checksumKey, crc32.Checksum([]byte(text), crc32.MakeTable(crc32.Castagnoli)))
}

// ReplaceFile gives path new contents, so that a crash leaves the old or the new ones whole. The
// new ones are certain to survive only after a Sync of the directory.
func ReplaceFile(path string, data []byte) error {
	temporary := path + ".tmp"
	file, err := os.Create(temporary)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	return os.Rename(temporary, path)
}

// Sync makes a file's contents, or a directory's list of names, durable.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
