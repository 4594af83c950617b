package backup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
)

// Offsets keeps in the bucket one object for each partition of __consumer_offsets, with the offsets that
// its groups have committed. Load is safe for concurrent use. The other methods are for one caller at a time.
type Offsets struct {
	reader *bucket.Reader
	saved  map[metadata.PartitionID]savedOffsets
}

// savedOffsets is the last copy that this node wrote of a partition. At another leader epoch, another
// node may have replaced it.
type savedOffsets struct {
	epoch  batch.LeaderEpoch
	digest [sha256.Size]byte
}

// NewOffsets returns the keeper of a cluster's copies.
func NewOffsets(reader *bucket.Reader) *Offsets {
	return &Offsets{reader: reader, saved: map[metadata.PartitionID]savedOffsets{}}
}

func (o *Offsets) key(id metadata.PartitionID) string {
	return fmt.Sprintf("%soffsets-%s-%d.groups", Prefix(o.reader.ClusterID), id.Topic, id.Index)
}

// Save replaces a partition's copy, unless it is known to hold these records already.
func (o *Offsets) Save(ctx context.Context, id metadata.PartitionID, epoch batch.LeaderEpoch, records []journal.Record) error {
	pairs := make([][2][]byte, len(records))
	for i, record := range records {
		pairs[i] = [2][]byte{record.Key, record.Value}
	}
	body, err := cbor.Marshal(pairs)
	if err != nil {
		return err
	}
	saving := savedOffsets{epoch: epoch, digest: sha256.Sum256(body)}
	if o.saved[id] == saving {
		return nil
	}
	delete(o.saved, id) // An upload that fails may still replace the object.
	ctx, cancel := context.WithTimeout(ctx, o.reader.Patience(len(body)))
	defer cancel()
	key := o.key(id)
	if err := o.reader.Store.Put(ctx, key, seal(key, append(header(), body...))); err != nil {
		return err
	}
	o.saved[id] = saving
	return nil
}

// Load returns the records of a partition's copy, or none if there is no copy. Trying again will not help
// if the error IsDamage.
func (o *Offsets) Load(ctx context.Context, id metadata.PartitionID) ([]journal.Record, error) {
	key := o.key(id)
	data, err := o.download(ctx, key)
	if err != nil || data == nil {
		return nil, err
	}
	body, err := unseal(key, data)
	if err != nil {
		return nil, err
	}
	var pairs [][2][]byte
	if err := decodeList(body, &pairs); err != nil {
		return nil, fmt.Errorf("%s is %w: %w", key, errDamaged, err)
	}
	records := make([]journal.Record, len(pairs))
	for i, pair := range pairs {
		records[i] = journal.Record{Key: pair[0], Value: pair[1]}
	}
	return records, nil
}

// IsDamage reports whether an error says that a copy is damaged.
func IsDamage(err error) bool { return errors.Is(err, errDamaged) }

// download returns nil if there is no such object.
func (o *Offsets) download(ctx context.Context, key string) (data []byte, err error) {
	listing, cancel := context.WithTimeout(ctx, o.reader.Timeout)
	defer cancel()
	err = o.reader.Store.List(listing, key, func(info object.Info) error {
		if info.Key == key {
			data = make([]byte, info.Size)
		}
		return nil
	})
	if err != nil || data == nil {
		return nil, err
	}
	reading, cancel := context.WithTimeout(ctx, o.reader.Patience(len(data)))
	defer cancel()
	return data, o.reader.Store.Get(reading, key, 0, data)
}
