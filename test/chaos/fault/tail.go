package fault

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tarnlog/tarn/storage/locallog"
)

// tearTails does what a loss of power may do to the replicas whose names start with a prefix: each
// keeps all that its checkpoint lists, and a random part of the rest. It returns the bytes lost.
func tearTails(random *rand.Rand, prefix string, logDirs ...string) (lost int64, err error) {
	var replicas []string
	for _, dir := range logDirs {
		found, failure := filepath.Glob(filepath.Join(dir, prefix+"*-*[0-9]"))
		replicas, err = append(replicas, found...), errors.Join(err, failure)
	}
	for _, replica := range replicas {
		bytes, failure := tearReplica(random, replica)
		lost, err = lost+bytes, errors.Join(err, failure)
	}
	return lost, err
}

func tearReplica(random *rand.Rand, dir string) (lost int64, err error) {
	lastBase, lastBytes, err := locallog.RecoveryPoint(dir)
	if err != nil {
		return 0, err
	}
	segments, err := filepath.Glob(filepath.Join(dir, "*.log")) // In order of offset.
	if err != nil {
		return 0, err
	}
	torn := false
	for _, path := range segments {
		base, _ := strconv.ParseInt(strings.TrimSuffix(filepath.Base(path), ".log"), 10, 64)
		info, err := os.Stat(path)
		if err != nil {
			return lost, err
		}
		var synced int64
		if base == int64(lastBase) {
			synced = lastBytes
		}
		if base < int64(lastBase) || info.Size() == synced {
			continue
		}
		keep := synced
		if !torn && random.IntN(2) == 0 {
			keep += random.Int64N(info.Size() - synced)
		}
		if err := os.Truncate(path, keep); err != nil {
			return lost, err
		}
		if random.IntN(3) == 0 { // The file's size reached the disk, and its bytes did not.
			if err := os.Truncate(path, info.Size()); err != nil {
				return lost, err
			}
		}
		lost, torn = lost+info.Size()-keep, true
	}
	return lost, nil
}
