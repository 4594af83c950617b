package table

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// listing is a layout in the making.
type listing struct {
	Lake
	table        *catalog.Table
	earlier, lay *layout
	// wants picks the data files to list besides those that a delete applies to. If it is nil, all are listed.
	wants func(*liveFile) bool
	// deletedFrom has, if not all are listed, the data files that a position delete file names.
	deletedFrom map[string]bool
}

// layoutOf lists a table's current snapshot. It reads nothing again that an earlier layout, which may be nil, has. If
// both are whole, it goes over only the data files of the manifests in which they differ.
//
// wants is as in listing. It must want no file that the earlier layout has omitted.
func (l Lake) layoutOf(ctx context.Context, table *catalog.Table, earlier *layout, wants func(*liveFile) bool) (*layout, error) {
	if earlier == nil {
		earlier = new(layout)
	}
	lay := &layout{isWhole: wants == nil, positions: map[string]rowSets{}, equalitySequence: map[string]int64{}}
	if table.CurrentSnapshot() == nil {
		return lay, nil
	}
	s := &listing{Lake: l, table: table, earlier: earlier, lay: lay, wants: wants}
	if err := s.listManifests(ctx); err != nil {
		return nil, fmt.Errorf("list the files of %s: %w", table.Name, err)
	}
	if !lay.isWhole || !earlier.isWhole {
		earlier = new(layout)
	}
	lay.followFiles(earlier)
	lay.followDeletes(earlier)
	return lay, nil
}

func (s *listing) listManifests(ctx context.Context) error {
	manifests, err := s.table.CurrentSnapshot().Manifests(s.Warehouse.Files(ctx, s.table.Location()))
	if err != nil {
		return err
	}
	known := s.earlier.manifestsByLocation()
	s.lay.manifests = make([]listedManifest, len(manifests))
	var ofData []int
	hasNewDeletes := false
	for i, m := range manifests {
		if m.ManifestContent() == iceberg.ManifestContentData {
			ofData = append(ofData, i)
			continue
		}
		listed, isKnown := known[m.FilePath()]
		if !isKnown {
			hasNewDeletes = true
			listed, err = s.readManifest(ctx, m)
		}
		if err == nil {
			err = s.addDeletes(ctx, listed.files)
		}
		if err != nil {
			return err
		}
		listed.ManifestFile = m
		s.lay.manifests[i] = listed
	}
	// When more files are wanted than there is room for, the same ones must not always come first.
	first := rand.IntN(len(ofData) + 1)
	for _, i := range slices.Concat(ofData[first:], ofData[:first]) {
		listed, isKnown := known[manifests[i].FilePath()]
		if !isKnown || listed.hasOmitted && (hasNewDeletes || s.lay.isWhole) {
			listed, err = s.readManifest(ctx, manifests[i])
		}
		if err != nil {
			return err
		}
		listed.ManifestFile = manifests[i]
		s.lay.manifests[i] = listed
	}
	return nil
}

func (s *listing) readManifest(ctx context.Context, m iceberg.ManifestFile) (listed listedManifest, err error) {
	timestamp, _ := s.table.CurrentSchema().FindFieldByName(timestampColumn)
	for entry, err := range m.Entries(s.Warehouse.Files(ctx, s.table.Location()), true) {
		if err != nil {
			return listed, err
		}
		file := liveFileOf(entry, timestamp)
		isData := file.content == iceberg.EntryContentData
		if file.content < 0 || int(file.content) >= len(listed.totals) || isData != (m.ManifestContent() == iceberg.ManifestContentData) {
			return listed, fmt.Errorf("%s lists %s, which is not of its kind", m.FilePath(), file.location)
		}
		total := &listed.totals[file.content]
		total.files, total.rows, total.bytes = total.files+1, total.rows+file.rows, total.bytes+file.bytes
		if isData && s.omits(file) {
			listed.hasOmitted = true
			continue
		}
		// A map for each file would be most of the memory.
		if last := len(listed.files) - 1; last >= 0 && listed.files[last].partition == file.partition {
			file.values, file.partition = listed.files[last].values, listed.files[last].partition
		}
		file.manifest = m.FilePath()
		listed.files = append(listed.files, file)
	}
	return listed, nil
}

func (s *listing) omits(file *liveFile) bool {
	return !s.lay.isWhole && !s.deletedFrom[file.location] && s.lay.lastEqualityDelete(file) == 0 && !s.wants(file)
}

func (s *listing) addDeletes(ctx context.Context, files []*liveFile) (err error) {
	lay := s.lay
	lay.deletes = append(lay.deletes, files...)
	for _, file := range files {
		if file.content == iceberg.EntryContentEqDeletes {
			lay.equalitySequence[file.scope()] = max(lay.equalitySequence[file.scope()], file.sequence)
			continue
		}
		positions, known := s.earlier.positions[file.location]
		if !known {
			positions, err = s.readPositions(ctx, file)
		}
		if err != nil {
			return fmt.Errorf("read the deletes in %s: %w", file.location, err)
		}
		lay.positions[file.location] = positions
		if !lay.isWhole {
			s.noteDeletedFrom(positions)
		}
	}
	return nil
}

func (s *listing) noteDeletedFrom(positions rowSets) {
	if s.deletedFrom == nil {
		s.deletedFrom = map[string]bool{}
	}
	for location := range positions {
		s.deletedFrom[location] = true
	}
}

func (lay *layout) manifestsByLocation() map[string]listedManifest {
	byLocation := make(map[string]listedManifest, len(lay.manifests))
	for _, m := range lay.manifests {
		byLocation[m.FilePath()] = m
	}
	return byLocation
}

// dataOutside returns the data files of the manifests that another layout lacks.
func (lay *layout) dataOutside(other *layout) (files []*liveFile) {
	shared := other.manifestsByLocation()
	for _, m := range lay.manifests {
		if _, isShared := shared[m.FilePath()]; !isShared && m.ManifestContent() == iceberg.ManifestContentData {
			files = append(files, m.files...)
		}
	}
	return files
}

// touchedSince returns the locations of the data files that may have come, gone or had other rows deleted since an
// earlier layout, which is whole or empty.
func (lay *layout) touchedSince(earlier *layout) map[string]bool {
	touched := map[string]bool{}
	for _, pair := range [][2]*layout{{lay, earlier}, {earlier, lay}} {
		one, other := pair[0], pair[1]
		for _, file := range one.dataOutside(other) {
			touched[file.location] = true
		}
		for deletes, positions := range one.positions {
			if _, isShared := other.positions[deletes]; isShared {
				continue
			}
			for location := range positions {
				touched[location] = true
			}
		}
	}
	return touched
}

// followFiles makes data out of an earlier layout's.
func (lay *layout) followFiles(earlier *layout) {
	data := earlier.data.Edit()
	for _, file := range earlier.dataOutside(lay) {
		if data.Get(file.location) == file {
			data.Delete(file.location)
		}
	}
	for _, file := range lay.dataOutside(earlier) {
		data.Set(file.location, file)
	}
	lay.data = data.Snapshot()
}

// followDeletes makes deleted and rows out of an earlier layout's.
func (lay *layout) followDeletes(earlier *layout) {
	touched, sums := lay.touchedSince(earlier), rowSets{}
	for _, deletes := range lay.deletes {
		positions := lay.positions[deletes.location]
		locations := maps.Keys(positions)
		if len(touched) < len(positions) {
			locations = maps.Keys(touched)
		}
		for location := range locations {
			if rows := positions[location]; rows != nil && touched[location] && lay.applies(deletes, location) {
				sums.of(location).Or(rows)
			}
		}
	}
	deleted := earlier.deleted.Edit()
	for location := range touched {
		deleted.Delete(location)
	}
	for location, rows := range sums {
		deleted.Set(location, rows)
	}
	lay.deleted, lay.rows = deleted.Snapshot(), earlier.rows
	for location := range touched {
		if file := earlier.data.Get(location); file != nil {
			lay.rows -= earlier.liveRows(file)
		}
		if file := lay.data.Get(location); file != nil {
			lay.rows += lay.liveRows(file)
		}
	}
}
