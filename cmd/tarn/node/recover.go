package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/object"
)

// Recovery says how to rebuild a controller's raft directory.
type Recovery struct {
	// FromDisk takes the node's own log in place of the bucket's copy.
	FromDisk bool
	// ClusterID chooses among the clusters in the bucket.
	ClusterID string
	// UpToIndex, unless it is 0, leaves out the pieces of the bucket's copy that reach past it.
	UpToIndex uint64
	// Force goes on although the node has a log, which it sets aside, or a broker's address takes connections.
	Force  bool
	DryRun bool
}

// Recovered is what a recovery restored, and what may be missing from it.
type Recovered struct {
	ClusterID string `json:"cluster_id"`
	Source    string `json:"source"` // "bucket" or "disk".
	DryRun    bool   `json:"dry_run"`
	// Index is the last raft index that was restored, and CopyTime when the bucket got it.
	Index    uint64    `json:"index"`
	CopyTime time.Time `json:"copy_time,omitzero"`
	// NextIndex is where the log goes on.
	NextIndex uint64 `json:"next_index"`
	// Damage names the pieces of the copy that were passed over.
	Damage []string         `json:"damage"`
	Topics []RecoveredTopic `json:"topics"`
	// SomeLost says that WAL objects which may have been acknowledged are damaged, or gone.
	SomeLost bool `json:"wal_objects_lost"`
	// Of the transactions that were open in diskless partitions, some were aborted. The others are left
	// to their coordinators, and aborted if those have forgotten them.
	AbortedTransactions int `json:"aborted_transactions"`
	OpenTransactions    int `json:"open_transactions"`
	// Bucket is nil if the node has no store.
	Bucket *backup.Findings `json:"bucket"`
	// RaftDir is the directory that was rebuilt, and FormerDir where what it held has gone.
	RaftDir   string `json:"raft_dir"`
	FormerDir string `json:"former_dir,omitempty"`
}

// RecoveredTopic is a topic in the restored metadata.
type RecoveredTopic struct {
	Name       string `json:"name"`
	Diskless   bool   `json:"diskless"`
	Partitions int    `json:"partitions"`
	// Each partition of a diskless topic has its records at their old offsets up to EndOffsets, then a gap,
	// and takes its next write at NextOffsets.
	EndOffsets  []int64 `json:"end_offsets,omitempty"`
	NextOffsets []int64 `json:"next_offsets,omitempty"`
	// Brokers are those whose disks held a classic topic's records.
	Brokers []int32 `json:"brokers,omitempty"`
	// Copied has the classic partitions that were copied to the bucket.
	Copied []RecoveredCopy `json:"copied,omitempty"`
}

// RecoveredCopy says what the bucket has of a classic partition. If its replicas are lost, so is all that came later.
type RecoveredCopy struct {
	Partition int32 `json:"partition"`
	// EndOffset is where the bucket's records end, and NextOffset where the partition goes on if its replicas are lost.
	EndOffset  int64 `json:"end_offset"`
	NextOffset int64 `json:"next_offset"`
	// UploadTime is that of its last upload, if it has had one. KnownMissing counts the offsets that were committed by
	// then and had to wait for the next.
	UploadTime   time.Time `json:"upload_time,omitzero"`
	KnownMissing int64     `json:"known_missing_offsets"`
}

// Recover rebuilds the raft directory of a controller that is stopped. It does not write to the
// bucket, and deletes nothing that the node had.
func Recover(ctx context.Context, values *settings.Values, how Recovery) (report *Recovered, err error) {
	self := values.Node()
	if _, votes := self.Voters[self.ID]; !self.Controller || !votes && len(self.Voters) > 0 {
		return nil, fmt.Errorf("node %d is not one of the quorum's voters: run this on a controller's settings", self.ID)
	}
	if settings.TarnFormatMax.IsSet(values) && metadata.Format(settings.TarnFormatMax.Of(values)) < metadata.Format2 {
		return nil, errors.New("a recovered cluster has format 2, as format 1 would give offsets out twice: remove tarn.format.max")
	}
	d, err := lockUsedDirs(self)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.release()) }()
	var store object.Store
	if settings.UrsaStorageEnable.Of(values) {
		if store, err = OpenStore(values, nil); err != nil {
			return nil, err
		}
	}

	r := &Recovered{DryRun: how.DryRun, Damage: []string{}, RaftDir: filepath.Join(self.MetadataDir, raftFolder)}
	var from source
	if how.FromDisk {
		from, err = r.readDisk(ctx, store, how)
	} else {
		from, err = r.readBucket(ctx, store, how, d.clusterID())
	}
	if err != nil {
		return nil, err
	}
	if own := d.clusterID(); own != "" && own != r.ClusterID {
		return nil, fmt.Errorf("this node's directories belong to cluster %s: empty them to recover cluster %s", own, r.ClusterID)
	}
	if !how.Force && !how.DryRun {
		if err := checkStopped(ctx, from.state.Image()); err != nil {
			return nil, err
		}
	}
	if err := r.replay(ctx, store, from); err != nil {
		return nil, err
	}
	r.listTopics(from.state)
	if how.DryRun {
		return r, nil
	}
	return r, r.write(self, from.state)
}

// replay adds all that is left beyond the source's state, and begins that state's next era.
func (r *Recovered) replay(ctx context.Context, store object.Store, from source) (err error) {
	var remains state.Remains
	if store != nil {
		r.Bucket, err = backup.Audit(ctx, store, r.ClusterID, from.state.Survey())
		if err != nil {
			return err
		}
		remains = r.Bucket.Remains
		// The objects that a newer copy has no more use for may have been deleted.
		remains.Incomplete = r.Bucket.CopyIndex > from.index
	}
	remains.Log = from.log
	replayed, err := from.state.Recover(remains, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	if store == nil && from.state.Image().HasBodies() {
		return errors.New("the cluster keeps records in a bucket, and only that knows the latest: add the brokers' ursa.storage.* keys")
	}
	r.NextIndex, r.SomeLost = replayed.NextIndex, replayed.SomeLost
	r.AbortedTransactions, r.OpenTransactions = replayed.Aborted, replayed.Inherited
	if r.Bucket != nil {
		r.Bucket.Count(from.state.Image(), replayed)
	}
	return nil
}

// lockUsedDirs keeps the node from running meanwhile, and creates no directory.
func lockUsedDirs(self settings.Node) (*disks, error) {
	paths := []string{self.MetadataDir}
	if self.Broker {
		paths = append(paths, self.LogDirs...)
	}
	claimed, failed, err := datadir.Claim(slices.DeleteFunc(paths, func(path string) bool {
		entries, _ := os.ReadDir(path)
		return len(entries) == 0
	}), self.ID)
	d := &disks{claimed: claimed}
	if cause := failed[self.MetadataDir]; cause != nil {
		return nil, errors.Join(fmt.Errorf("the metadata directory %s cannot be used: %w", self.MetadataDir, cause), d.release())
	}
	return d, err
}

func (r *Recovered) listTopics(restored *state.State) {
	r.Topics = []RecoveredTopic{}
	for _, topic := range restored.Image().SortedTopics() {
		listed := RecoveredTopic{Name: topic.Name, Diskless: topic.Diskless, Partitions: len(topic.Partitions)}
		for i, p := range topic.Partitions {
			listed.Brokers = append(listed.Brokers, p.Replicas.Int32s()...)
			index, _ := restored.Index(topic.PartitionID(int32(i)))
			if p.Mode() == metadata.Diskless {
				listed.EndOffsets = append(listed.EndOffsets, int64(p.Notes.LastGap().From))
				listed.NextOffsets = append(listed.NextOffsets, int64(index.End))
			} else if p.HasBody() {
				listed.Copied = append(listed.Copied, describeCopy(topic, int32(i), index))
			}
		}
		slices.Sort(listed.Brokers)
		listed.Brokers = slices.Compact(listed.Brokers)
		r.Topics = append(r.Topics, listed)
	}
}

func describeCopy(topic *metadata.Topic, partition int32, index sequencer.Index) RecoveredCopy {
	copied := RecoveredCopy{
		Partition: partition, EndOffset: int64(index.End), NextOffset: int64(index.Copying.GapEnd),
		KnownMissing: int64(max(index.Copying.HighWatermark-index.End, 0)),
	}
	if metadata.IsInternal(topic.Name) {
		copied.NextOffset = copied.EndOffset
	}
	if index.Copying.UploadedMs != 0 {
		copied.UploadTime = time.UnixMilli(index.Copying.UploadedMs).UTC()
	}
	return copied
}

// write builds the new directory beside the old, so that a crash leaves none that is half made.
func (r *Recovered) write(self settings.Node, restored *state.State) error {
	config := quorum.Config{
		Node: quorum.NodeID(self.ID), Controller: true, Dir: r.RaftDir + ".recovering", ClusterID: r.ClusterID,
		Voters: map[quorum.NodeID]string{}, Bootstrap: self.Bootstrap,
	}
	for id, address := range self.Voters {
		config.Voters[quorum.NodeID(id)] = address
	}
	if at := slices.IndexFunc(self.Listeners, func(l settings.Listener) bool { return l.Controller }); at >= 0 && self.Voters[self.ID] == "" {
		config.Advertised = net.JoinHostPort(self.Listeners[at].AdvertisedHost, strconv.Itoa(int(self.Listeners[at].AdvertisedPort)))
	}
	if err := os.RemoveAll(config.Dir); err != nil {
		return err
	}
	if err := quorum.Refound(config, r.NextIndex, restored.Snapshot()); err != nil {
		return err
	}
	former := fmt.Sprintf("%s.before-recovery-%d", r.RaftDir, time.Now().UnixMilli())
	if err := os.Rename(r.RaftDir, former); err == nil {
		r.FormerDir = former
	} else if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.Rename(config.Dir, r.RaftDir); err != nil {
		return err
	}
	return datadir.Sync(self.MetadataDir)
}
