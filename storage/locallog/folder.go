package locallog

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/datadir"
)

// Names in a replica's folder. A suffix follows an offset of twenty digits.
const (
	metadataFile   = "partition.metadata"
	checkpointFile = "tarn.state"
	damagedFile    = "tarn.damaged"

	logSuffix        = ".log"
	indexSuffix      = ".index"
	timeIndexSuffix  = ".timeindex"
	abortIndexSuffix = ".txnindex"
	snapshotSuffix   = ".producers"
	floorSuffix      = ".floor"
	cleanedSuffix    = ".cleaned"
	swapSuffix       = ".swap"
)

// Folders with these endings are not replicas, whose names end in a digit. They leave out the
// topic's name, which can fill a file name all by itself.
const (
	removedSuffix = ".tarn-removed"
	futureSuffix  = ".tarn-future"
	asideSuffix   = ".tarn-damaged"
)

const metadataPrefix = "version: 0\ntopic_id: "

// Name identifies a partition.
type Name struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
}

// String is the name of the partition's folder.
func (n Name) String() string { return n.Topic + "-" + strconv.Itoa(int(n.Partition)) }

func (n Name) folderIn(dir string) (folder, error) {
	if n.Topic == "" || n.Partition < 0 || strings.ContainsRune(n.Topic, filepath.Separator) {
		return "", fmt.Errorf("%q cannot name a replica's folder", n)
	}
	return folder(filepath.Join(dir, n.String())), nil
}

func (n Name) futureIn(dir string) folder {
	return folder(filepath.Join(dir, fmt.Sprintf("%x.%d%s", n.TopicID, n.Partition, futureSuffix)))
}

// List returns the replicas in a log directory. It is for start-up: it also deletes what removals
// left behind, and every future copy.
//
// A crash during Promote can leave one replica in two directories. Resolve chooses between them.
func List(dir string) ([]Name, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var names []Name
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if strings.HasSuffix(path, removedSuffix) || strings.HasSuffix(path, futureSuffix) {
			if err := os.RemoveAll(path); err != nil {
				return nil, err
			}
			continue
		}
		name, ok := parseName(entry.Name())
		if !ok || entry.Type().IsRegular() {
			continue
		}
		if name.TopicID, ok, err = folder(path).topicID(); err != nil {
			return nil, err
		}
		if ok {
			names = append(names, name)
		}
	}
	return names, nil
}

func parseName(text string) (Name, bool) {
	dash := strings.LastIndexByte(text, '-')
	partition, err := strconv.ParseInt(text[dash+1:], 10, 32)
	if dash < 1 || err != nil {
		return Name{}, false
	}
	name := Name{Topic: text[:dash], Partition: int32(partition)}
	return name, name.String() == text
}

// Remove deletes a closed log. A crash leaves it whole or gone. If dir has no such replica, or only
// one of another topic with the same name, Remove does nothing.
func Remove(dir string, name Name) error {
	f, err := name.folderIn(dir)
	if err != nil {
		return err
	}
	if id, known, err := f.topicID(); err != nil || known && id != name.TopicID {
		return err
	}
	return errors.Join(RemoveAside(dir, name), f.remove())
}

// folder is the path of one replica.
type folder string

func (f folder) parent() string { return filepath.Dir(string(f)) }

func (f folder) file(name string) string { return filepath.Join(string(f), name) }

func (f folder) fileAt(offset batch.Offset, suffix string) string {
	return f.file(fmt.Sprintf("%020d%s", offset, suffix))
}

// parseSegmentPath is the reverse of fileAt, for a segment's records.
func parseSegmentPath(path string) (f folder, base batch.Offset, isSegment bool) {
	digits, isLog := strings.CutSuffix(filepath.Base(path), logSuffix)
	offset, err := strconv.ParseUint(digits, 10, 63)
	return folder(filepath.Dir(path)), batch.Offset(offset), isLog && err == nil
}

// offsets lists the folder's files that are named after an offset: by suffix, in order.
func (f folder) offsets() (map[string][]batch.Offset, error) {
	entries, err := os.ReadDir(string(f))
	found := make(map[string][]batch.Offset)
	for _, entry := range entries {
		digits, suffix, _ := strings.Cut(entry.Name(), ".")
		if offset, err := strconv.ParseUint(digits, 10, 63); err == nil && len(digits) == 20 {
			found["."+suffix] = append(found["."+suffix], batch.Offset(offset))
		}
	}
	return found, err
}

// topicID says whose folder this is. A crash before the first sync can leave that unknown. The checkpoint
// goes first because it has a checksum: a replica with a wrong id would be deleted as another topic's.
func (f folder) topicID() (id [16]byte, known bool, err error) {
	saved, unreadable := f.readCheckpoint()
	if saved != nil {
		return saved.TopicID, true, nil
	}
	id, known, err = f.readMetadata()
	if known || err != nil {
		return id, known, err
	}
	if isDamage(unreadable) {
		return id, false, nil // Open reports it, at the cost of this replica only.
	}
	return id, false, unreadable
}

func (f folder) readMetadata() (id [16]byte, valid bool, err error) {
	data, err := os.ReadFile(f.file(metadataFile))
	if err != nil {
		return id, false, ignoreMissing(err)
	}
	text, found := strings.CutPrefix(string(data), metadataPrefix)
	decoded, err := base64.RawURLEncoding.Strict().DecodeString(text) // Or damage to the last four bits would stay.
	if !found || err != nil || len(decoded) != len(id) {
		return id, false, nil
	}
	return [16]byte(decoded), true, nil
}

func (f folder) writeMetadata(id [16]byte) error {
	return os.WriteFile(f.file(metadataFile), []byte(metadataPrefix+idText(id)), 0o644)
}

func idText(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

func (f folder) remove() error {
	removed := filepath.Join(f.parent(), rand.Text()+removedSuffix)
	if err := os.Rename(string(f), removed); err != nil {
		return ignoreMissing(err)
	}
	if err := datadir.Sync(f.parent()); err != nil {
		return err
	}
	return os.RemoveAll(removed)
}

// removeSegment deletes the records last, so that a crash leaves no index without its segment.
func (f folder) removeSegment(base batch.Offset) error {
	for _, suffix := range []string{indexSuffix, timeIndexSuffix, abortIndexSuffix, snapshotSuffix, logSuffix} {
		if err := ignoreMissing(os.Remove(f.fileAt(base, suffix))); err != nil {
			return err
		}
	}
	return nil
}

// removeAt deletes the files of one kind at the given offsets, where they exist.
func (f folder) removeAt(offsets []batch.Offset, suffix string) error {
	for _, offset := range offsets {
		if err := ignoreMissing(os.Remove(f.fileAt(offset, suffix))); err != nil {
			return err
		}
	}
	return nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Establish makes a replica's folder and its topic id durable, so that List finds the replica after
// any crash, once the caller has synced dir as well. The log may be open. The error is
// fs.ErrNotExist if the replica has not been created yet.
func Establish(dir string, name Name) error {
	f, err := name.folderIn(dir)
	if err != nil {
		return err
	}
	id, labelled, err := f.readMetadata()
	if err != nil {
		return err
	}
	if !labelled || id != name.TopicID {
		return fmt.Errorf("the replica %s: %w", f, fs.ErrNotExist)
	}
	if err := datadir.Sync(f.file(metadataFile)); err != nil {
		return err
	}
	return datadir.Sync(string(f))
}

// Exists reports whether dir holds the replica, as List would.
func Exists(dir string, name Name) (bool, error) {
	f, err := name.folderIn(dir)
	if err != nil {
		return false, err
	}
	id, known, err := f.topicID()
	return known && id == name.TopicID, err
}
