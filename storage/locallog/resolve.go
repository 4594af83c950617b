package locallog

import (
	"cmp"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/storage/batch"
)

// Resolve settles a replica that List found in two directories, and returns the one to open: that of the copy
// which reaches furthest. If a crash has interrupted a move, it deletes the other copy.
//
// Otherwise the replica was made anew while its old directory was out of use. Either copy may then have records
// that the other lacks, so Resolve returns the other's directory as stray, for the caller to set aside.
func Resolve(name Name, one, other string) (kept, stray string, err error) {
	best, err := reachOf(one, name)
	if err != nil {
		return "", "", err
	}
	rest, err := reachOf(other, name)
	if err != nil {
		return "", "", err
	}
	if rest.compare(best) > 0 {
		best, rest = rest, best
	}
	if best.moves > rest.moves {
		return best.dir, "", Remove(rest.dir, name)
	}
	return best.dir, rest.dir, nil
}

// reach is how far a copy of a replica has got.
type reach struct {
	dir       string
	lastEpoch batch.LeaderEpoch
	end       batch.Offset
	moves     uint32
}

func (r reach) compare(other reach) int {
	if r.lastEpoch != other.lastEpoch && r.lastEpoch != noEpoch && other.lastEpoch != noEpoch {
		return cmp.Compare(r.lastEpoch, other.lastEpoch)
	}
	return cmp.Or(cmp.Compare(r.end, other.end), cmp.Compare(r.moves, other.moves))
}

// reachOf reads a closed replica as far as any damage lets it, and changes no file.
func reachOf(dir string, name Name) (reach, error) {
	r := reach{dir: dir, lastEpoch: noEpoch}
	f, err := name.folderIn(dir)
	if err != nil {
		return r, err
	}
	saved, err := f.readCheckpoint()
	if err != nil {
		return r, err
	}
	files, err := f.offsets()
	if err != nil {
		return r, err
	}
	if saved != nil {
		r.end, r.moves = saved.Start, saved.Moves
	}
	if len(files[logSuffix]) == 0 || (saved != nil && len(saved.segments) == 0) {
		return r, nil
	}

	l := &Log{name: name, logger: zerolog.Nop(), disk: &disk{folder: f, floors: files[floorSuffix]}, swapped: files[swapSuffix]}
	if _, err := l.load(saved, files[logSuffix]); err != nil && (!isDamage(err) || len(l.segments) == 0) {
		return r, err
	}
	r.lastEpoch, r.end = l.LastEpoch(), l.End()
	return r, nil
}
