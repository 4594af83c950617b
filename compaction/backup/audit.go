package backup

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/wal"
)

// Findings is how the bucket differs from a restored state.
type Findings struct {
	// NewerWAL has the keys of the WAL objects that the state does not know.
	NewerWAL []string `json:"newer_wal_objects"`
	// NewerBatches counts their batches, once Count has been called. Unreadable says what is damaged in them.
	NewerBatches []NewerBatches `json:"newer_batches"`
	Unreadable   []string       `json:"unreadable_wal_objects"`
	// Missing lists the objects that an index points to and the bucket lacks.
	Missing []MissingObject `json:"missing_objects"`
	// CopyIndex is the raft index of the newest piece of the cluster's copy, whole or not.
	CopyIndex uint64 `json:"newest_copy_index"`
	// Remains is what a recovery needs to know of all this.
	Remains state.Remains `json:"-"`
}

// NewerBatches is one partition's share of the newer WAL objects.
type NewerBatches struct {
	Topic     string `json:"topic"` // Empty if the topic has been deleted.
	TopicID   string `json:"topic_id"`
	Partition int32  `json:"partition"`
	Batches   int    `json:"batches"`
	// The records that were restored. The other batches were duplicates, or had been refused.
	AtOldOffsets int64 `json:"records_at_old_offsets"`
	AfterGap     int64 `json:"records_after_gap"`
}

// MissingObject is an object that is gone, and the ranges of offsets that lay in it.
type MissingObject struct {
	Key    string  `json:"key"`
	Ranges []Range `json:"ranges"`
}

// Range is the offsets of a partition from Base up to End.
type Range struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Base      int64  `json:"base"`
	End       int64  `json:"end"`
}

// Audit compares a cluster's objects with a restored state. It only reads.
func Audit(ctx context.Context, store object.Store, clusterID string, survey *sequencer.Survey) (*Findings, error) {
	f := &Findings{NewerWAL: []string{}, NewerBatches: []NewerBatches{}, Unreadable: []string{}, Missing: []MissingObject{}}
	pieces, err := listPieces(ctx, store, clusterID)
	if err != nil {
		return nil, err
	}
	if len(pieces) > 0 {
		f.CopyIndex = pieces[len(pieces)-1].through
		f.Remains.Seen = f.CopyIndex
	}
	unseen := make(map[string]sequencer.Object, survey.Ledger.Len())
	for o := range survey.Ledger.Keys() {
		unseen[o.Key(clusterID)] = o
	}
	var newer, newerPacked []object.Info
	for prefix, parse := range map[string]func(string) (string, wal.ID, error){wal.Prefix(clusterID): wal.ParseKey, packed.Prefix(clusterID): packed.ParseKey} {
		err := store.List(ctx, prefix, func(info object.Info) error {
			if _, id, err := parse(info.Key); err == nil {
				// One below the floor can never have been committed.
				_, listed := unseen[info.Key]
				switch {
				case listed || id.Generation < survey.Floor:
				case packed.IsKey(info.Key):
					newerPacked = append(newerPacked, info)
				default:
					newer = append(newer, info)
				}
				delete(unseen, info.Key)
				f.Remains.Seen = max(f.Remains.Seen, id.Generation)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	f.findMissing(survey, unseen)

	objects, damage, err := readNewer(ctx, store, newer)
	if err != nil {
		return nil, err
	}
	f.Remains.Objects = objects
	f.Remains.Uploads, f.Unreadable, err = readUploads(ctx, store, newerPacked)
	if err != nil {
		return nil, err
	}
	for i, info := range newer {
		f.NewerWAL = append(f.NewerWAL, info.Key)
		if damage[i] != nil {
			f.Unreadable = append(f.Unreadable, damage[i].Error())
		}
	}
	slices.Sort(f.NewerWAL)
	slices.Sort(f.Unreadable)
	return f, nil
}

func (f *Findings) findMissing(survey *sequencer.Survey, gone map[string]sequencer.Object) {
	ranges := map[sequencer.Object][]Range{}
	for _, o := range gone {
		ranges[o] = nil
	}
	for id, index := range survey.Indexes.All() {
		for extent := range index.Extents.All() {
			if found, isGone := ranges[extent.Object]; isGone {
				ranges[extent.Object] = append(found, Range{survey.Image.StoredTopic(id.Topic).Name, id.Index, int64(extent.Base), int64(extent.End)})
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(gone)) {
		if found := ranges[gone[key]]; len(found) > 0 {
			f.Missing = append(f.Missing, MissingObject{Key: key, Ranges: found})
		}
	}
}

// Count fills in NewerBatches, given the recovered image and what was replayed into it.
func (f *Findings) Count(image *metadata.Image, replayed state.Replayed) {
	batches := map[metadata.PartitionID]int{}
	for _, o := range f.Remains.Objects {
		for _, b := range o.Batches {
			batches[b.Partition]++
		}
	}
	for id, count := range batches {
		records := replayed.Partitions[id]
		share := NewerBatches{
			TopicID: id.Topic.String(), Partition: id.Index, Batches: count,
			AtOldOffsets: records.AtOldOffsets, AfterGap: records.AfterGap,
		}
		if topic := image.Topics.Get(id.Topic); topic != nil {
			share.Topic = topic.Name
		}
		f.NewerBatches = append(f.NewerBatches, share)
	}
	slices.SortFunc(f.NewerBatches, func(a, b NewerBatches) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.TopicID, b.TopicID), cmp.Compare(a.Partition, b.Partition))
	})
}
