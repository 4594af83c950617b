package table

import (
	"bytes"
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
)

// mendSummaries writes the manifest list of the draft's new snapshot again, if a partition's bound is the empty text.
// iceberg-go stores that as a null, which tells engines that the manifest has no value at all, so they pass over it.
func (d *draft) mendSummaries(ctx context.Context) error {
	snapshot := d.now.CurrentSnapshot()
	hasTexts := func(spec iceberg.PartitionSpec) bool { return slices.Contains(textFields(d.now, &spec), true) }
	if snapshot == nil || d.base.SnapshotByID(snapshot.SnapshotID) != nil || !slices.ContainsFunc(d.now.PartitionSpecs(), hasTexts) {
		return nil
	}
	manifests, err := snapshot.Manifests(d.Warehouse.Files(ctx, d.now.Location()))
	if err != nil {
		return err
	}
	manifests, mended := slices.Clone(manifests), false
	for i, m := range manifests {
		if summaries, changed := withEmptyBounds(m.Partitions(), textFields(d.now, d.now.PartitionSpecByID(int(m.PartitionSpecID())))); changed {
			manifests[i], mended = withSummaries(m, summaries), true
		}
	}
	if !mended {
		return nil
	}
	var list bytes.Buffer
	err = iceberg.WriteManifestList(d.now.Version(), &list, snapshot.SnapshotID, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, manifests)
	if err != nil {
		return err
	}
	return d.Warehouse.Write(ctx, snapshot.ManifestList, list.Bytes())
}

// textFields says which of a spec's fields have values that can be empty.
func textFields(table ice.Metadata, spec *iceberg.PartitionSpec) (isText []bool) {
	if spec == nil {
		return nil
	}
	for _, field := range spec.PartitionType(table.CurrentSchema()).FieldList {
		isText = append(isText, field.Type.Equals(iceberg.PrimitiveTypes.String) || field.Type.Equals(iceberg.PrimitiveTypes.Binary))
	}
	return isText
}

// withEmptyBounds also gives bounds to a field that has only nulls, which at worst has its manifest read in vain.
func withEmptyBounds(summaries []iceberg.FieldSummary, isText []bool) (_ []iceberg.FieldSummary, changed bool) {
	summaries = slices.Clone(summaries)
	for i := range min(len(summaries), len(isText)) {
		for _, bound := range []**[]byte{&summaries[i].LowerBound, &summaries[i].UpperBound} {
			if isText[i] && (*bound == nil || **bound == nil) {
				*bound, changed = &[]byte{}, true
			}
		}
	}
	return summaries, changed
}

func withSummaries(m iceberg.ManifestFile, summaries []iceberg.FieldSummary) iceberg.ManifestFile {
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).KeyMetadata(m.KeyMetadata()).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).
		Partitions(summaries).Build()
}
