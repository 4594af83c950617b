package datadir

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const rosterFile = "tarn.replicas"

// Roster lists the replicas that a directory is known to hold: their partitions, by topic id.
type Roster map[[16]byte][]int32

// WriteRoster durably replaces the directory's roster.
func (d *Dir) WriteRoster(roster Roster) error {
	values := fields{}
	for topic, partitions := range roster {
		var numbers []string
		for _, partition := range slices.Sorted(slices.Values(partitions)) {
			numbers = append(numbers, strconv.Itoa(int(partition)))
		}
		values[hex.EncodeToString(topic[:])] = strings.Join(numbers, ",")
	}
	return writeFields(filepath.Join(d.Path, rosterFile), values)
}

// ReadRoster returns what WriteRoster last wrote, which is nothing for a new directory.
func (d *Dir) ReadRoster() (Roster, error) {
	path := filepath.Join(d.Path, rosterFile)
	values, err := readFields(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	roster := Roster{}
	for key, numbers := range values {
		id, err := hex.DecodeString(key)
		if err != nil || len(id) != len(d.ID) { // The version and the checksum.
			continue
		}
		topic := [16]byte(id)
		for number := range strings.SplitSeq(numbers, ",") {
			partition, err := strconv.ParseInt(number, 10, 32)
			if err != nil {
				return nil, fmt.Errorf("%s is %w: %w", path, errDamaged, err)
			}
			roster[topic] = append(roster[topic], int32(partition))
		}
	}
	return roster, nil
}
