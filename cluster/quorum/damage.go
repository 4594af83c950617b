package quorum

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/fxamacker/cbor/v2"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/tarnlog/tarn/cluster/quorum/peer"
	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/pause"
)

const quorumProbeInterval = 100 * time.Millisecond

// DamageError says that the node's log or snapshot is not what was written. It can be what Failed
// delivers, and SetAsideIfDamaged then finds the same.
type DamageError struct{ error }

func (e DamageError) Unwrap() error { return e.error }

// SetAsideIfDamaged comes before Open. If the node's log or snapshot is damaged, it waits until the other
// voters have a quorum without this node, and then moves the folder aside. So Open finds the node wiped,
// and it neither votes nor leads until it has caught up. Until then no file is changed.
//
// It leaves a node alone that the others could never do without.
func SetAsideIfDamaged(ctx context.Context, config Config) error {
	config, err := config.complete()
	if err != nil || config.indispensable() {
		return nil // Open reports the error.
	}
	damage := findDamage(config.Dir)
	if damage == nil {
		return nil
	}
	config.Findings.Found(findings.Raft, config.Dir, damage)
	if err := awaitOthersQuorum(ctx, config, damage); err != nil {
		return err
	}
	aside := asidePath(config.Dir)
	if err := os.Rename(config.Dir, aside); err != nil {
		return fmt.Errorf("set the damaged metadata log aside: %w", err)
	}
	config.Log.Warn().Err(damage).Str("aside", aside).
		Msg("The metadata log is damaged, and is copied afresh from the other voters")
	return datadir.Sync(filepath.Dir(config.Dir))
}

func asidePath(dir string) string {
	return dir + ".damaged-" + time.Now().UTC().Format("20060102T150405.000Z")
}

// indispensable reports whether the settings name too few other voters for a quorum.
func (c Config) indispensable() bool {
	if _, votes := c.Voters[c.Node]; votes {
		return len(c.Voters)-1 < majority(len(c.Voters))
	}
	return !slices.ContainsFunc(c.seeds(), func(address string) bool { return address != c.Advertised })
}

// findDamage reads all that a stopped node's folder holds. An error of the system, or the work of a newer
// release, is no damage, and is left for Open to report.
func findDamage(dir string) error {
	info, err := os.Stat(filepath.Join(dir, logFile))
	if err != nil || info.Size() == 0 {
		return nil
	}
	used, err := checkPages(filepath.Join(dir, logFile))
	var snapshots checked
	if err == nil {
		snapshots, err = checkSnapshots(filepath.Join(dir, snapshotFolder))
	}
	if err == nil && used {
		err = checkValues(dir, snapshots.latest)
	}
	if !isDamage(err) {
		return nil
	}
	return err
}

func isDamage(err error) bool {
	_, ofTheSystem := errors.AsType[syscall.Errno](err)
	if ofTheSystem && !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	return err != nil && !errors.Is(err, errUnknownVersion) && !errors.Is(err, bolterrors.ErrTimeout)
}

// checkValues reads the entries after the snapshot and the other keys of a file whose pages are sound.
func checkValues(dir string, snapshotted position) (err error) {
	s := &store{
		path: filepath.Join(dir, logFile), snapshotDir: filepath.Join(dir, snapshotFolder), corrupt: func(error) {},
	}
	s.latest.Store(&snapshotted)
	options := &bbolt.Options{ReadOnly: true, Timeout: time.Second}
	s.db, err = raftboltdb.New(raftboltdb.Options{Path: s.path, BoltOptions: options})
	if err != nil {
		return fmt.Errorf("opening %s: %w", s.path, err)
	}
	defer s.close()
	if err := s.verifyLog(); err != nil {
		return err
	}
	for _, key := range knownKeys {
		if _, err := s.read([]byte(key)); err != nil {
			return err
		}
	}
	return nil
}

// awaitOthersQuorum returns once a majority of the voters answers without this node, and one of them leads.
func awaitOthersQuorum(ctx context.Context, config Config, damage error) error {
	mesh := peer.New(peer.Config{
		Node: config.Node, Cluster: config.ClusterID, Dial: config.Dial, Log: config.Log,
		Handle:  func(context.Context, NodeID, peer.Request) ([]byte, error) { return nil, errMayNotFollow },
		Changed: func() {}, Gone: func(NodeID) {},
	})
	defer mesh.Close()
	addresses := config.seeds()
	for notice := time.Now().Add(firstWaitNotice); ; {
		addresses = slices.DeleteFunc(addresses, func(address string) bool { return address == config.Advertised })
		mesh.Keep(slices.Clone(addresses))
		answers := askStandings(ctx, mesh, addresses, config.ElectionTimeout)
		if answers.hasQuorumWithout(config.Node) {
			return nil
		}
		for _, answer := range answers {
			for id, recorded := range answer.Voters {
				if address := config.dialAddress(id, recorded); id != config.Node && address != "" {
					addresses = append(addresses, address)
				}
			}
		}
		addresses = slices.Compact(slices.Sorted(slices.Values(addresses)))
		if time.Now().After(notice) {
			notice = time.Now().Add(nextWaitNotice)
			config.Log.Error().Err(damage).
				Msg("The metadata log is damaged; waiting for the other voters to have a quorum, to copy it from them")
		}
		if !pause.For(ctx, quorumProbeInterval) {
			return fmt.Errorf("%w; waiting for the other voters to have a quorum: %w", damage, ctx.Err())
		}
	}
}

func askStandings(ctx context.Context, mesh *peer.Mesh, addresses []string, patience time.Duration) survey {
	question, _ := cbor.Marshal(nothing{}) // It cannot fail.
	answers := survey{}
	for _, address := range addresses {
		contact := mesh.Contact(address)
		if !contact.Answered {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, patience)
		encoded, err := mesh.Call(asking, contact.Node, peer.Request{Kind: callStanding, Payload: question})
		cancel()
		var answer standing
		if err == nil && cbor.Unmarshal(encoded, &answer) == nil {
			answers[contact.Node] = answer
		}
	}
	return answers
}

// hasQuorumWithout reports whether another node leads, and a majority of its voters have answered that
// they have their logs.
func (s survey) hasQuorumWithout(self NodeID) bool {
	leader, led := s.leader()
	if !led {
		return false
	}
	complete := 0
	for id := range s[leader].Voters {
		if id != self && s[id].Complete {
			complete++
		}
	}
	return complete >= majority(len(s[leader].Voters))
}
