package table

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
)

// smallManifests is how many manifests of under half the full size a snapshot may have before they are joined.
const smallManifests = 16

// fileChange is what one snapshot does to the files of the one before.
type fileChange struct {
	operation ice.Operation
	added     []iceberg.DataFile // Data and position delete files.
	removed   map[string]bool    // By location.
}

// changeFiles adds a snapshot to a draft whose current one has the given layout. It rewrites only the manifests
// that lose a file, and the small ones once they are many.
func (d *draft) changeFiles(ctx context.Context, lay *layout, change fileChange) error {
	isSmall := func(m listedManifest) bool { return m.Length() < manifestBytes/2 }
	small := 0
	for _, m := range lay.manifests {
		if isSmall(m) {
			small++
		}
	}
	// The writer begins a new manifest whenever the kind of file changes.
	manifests := slices.SortedStableFunc(slices.Values(lay.manifests), func(a, b listedManifest) int {
		return cmp.Or(cmp.Compare(a.ManifestContent(), b.ManifestContent()), cmp.Compare(a.PartitionSpecID(), b.PartitionSpecID()))
	})
	s := newSnapshotWriter(d, change.operation)
	if err := s.addAll(ctx, change.added); err != nil {
		return err
	}
	losing := lay.manifestsOf(change.removed)
	for _, m := range manifests {
		switch {
		case m.isEmpty(): // It only tells what an earlier snapshot removed.
		case losing[m.FilePath()] || isSmall(m) && small >= smallManifests:
			if err := s.rewrite(ctx, m, change.removed); err != nil {
				return err
			}
		default:
			s.carry(m)
		}
	}
	return s.finish(ctx)
}

// manifestsOf returns the locations of the manifests that list some files.
func (lay *layout) manifestsOf(locations map[string]bool) map[string]bool {
	manifests := map[string]bool{}
	for location := range locations {
		if file := lay.data.Get(location); file != nil {
			manifests[file.manifest] = true
		}
	}
	for _, file := range lay.deletes {
		if locations[file.location] {
			manifests[file.manifest] = true
		}
	}
	return manifests
}

func (s *snapshotWriter) addAll(ctx context.Context, files []iceberg.DataFile) error {
	files = slices.SortedStableFunc(slices.Values(files), func(a, b iceberg.DataFile) int {
		return cmp.Or(cmp.Compare(b.ContentType(), a.ContentType()), cmp.Compare(a.SpecID(), b.SpecID()))
	})
	for _, file := range files {
		entry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &s.id, nil, nil, file)
		if err := s.put(ctx, iceberg.EntryStatusADDED, entry); err != nil {
			return err
		}
	}
	return nil
}

func (s *snapshotWriter) rewrite(ctx context.Context, m listedManifest, removed map[string]bool) error {
	for entry, err := range m.Entries(s.draft.Warehouse.Files(ctx, s.draft.now.Location()), true) {
		if err != nil {
			return err
		}
		status := iceberg.EntryStatusEXISTING
		if removed[entry.DataFile().FilePath()] {
			status = iceberg.EntryStatusDELETED
		}
		if err := s.put(ctx, status, entry); err != nil {
			return err
		}
	}
	return nil
}

// carry lists a manifest as it is.
func (s *snapshotWriter) carry(m listedManifest) {
	s.manifests = append(s.manifests, m.ManifestFile)
	for content, totals := range m.totals {
		if totals.files > 0 {
			s.count("total", iceberg.ManifestEntryContent(content), totals)
		}
	}
}
