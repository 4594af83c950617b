package quorum

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"github.com/hashicorp/raft"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/storage/datadir"
)

// indexesPerTerm ties a refounded cluster's term to its index, so that it leaps when the index does.
const indexesPerTerm = 1 << 20

// Remains describes what a stopped node's directory holds.
type Remains struct {
	Cluster string
	// Index is that of the last entry, or 0 if there is none.
	Index uint64
}

// Salvage reads the directory of a stopped node. Unless machine is nil, it is given the snapshot and
// every entry of the log, committed or not: any of them may have been acknowledged.
func Salvage(dir string, machine StateMachine) (Remains, error) {
	if entries, err := os.ReadDir(dir); errors.Is(err, os.ErrNotExist) || err == nil && len(entries) == 0 {
		return Remains{}, nil
	}
	s, err := openOffline(dir)
	if err != nil {
		return Remains{}, err
	}
	defer s.close()
	var own identity
	stored, err := s.Get([]byte(keyIdentity))
	if stored != nil {
		err = cbor.Unmarshal(stored, &own)
	}
	if err == nil && machine != nil {
		err = s.replay(machine)
	}
	return Remains{Cluster: own.Cluster, Index: s.end().Index}, err
}

func openOffline(dir string) (*store, error) {
	return openStore(dir, 0, newRaftLogger(zerolog.Nop()), func(error) {})
}

func (s *store) replay(machine StateMachine) error {
	sessions, err := s.restoreInto(machine)
	if err != nil {
		return fmt.Errorf("restoring the snapshot in %s: %w", s.snapshotDir, err)
	}
	for index, last := s.snapshotted().Index+1, s.end().Index; index <= last; index++ {
		var entry raft.Log
		if err := s.GetLog(index, &entry); err != nil {
			return err
		}
		if entry.Type != raft.LogCommand {
			continue
		}
		e, err := decodeEnvelope(entry.Data)
		if err != nil {
			return fmt.Errorf("%s: entry %d: %w", s.path, index, err)
		}
		if sessions.take(index, e) && e.kind == kindProposal {
			machine.Apply(index, e.payload)
		}
	}
	return nil
}

func (s *store) restoreInto(machine StateMachine) (ledger, error) {
	found, err := s.List()
	if err != nil || len(found) == 0 {
		return ledger{}, err
	}
	_, source, err := s.Open(found[0].ID)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	r := bufio.NewReader(source)
	header, err := readSnapshotHeader(r)
	if err != nil {
		return nil, err
	}
	return header.Ledger, machine.Restore(r)
}

// Refound fills config.Dir, which must be empty, with a log that begins with a snapshot at index. That
// must lie far above any index of the lost cluster, so that its observers take the snapshot too.
//
// The node is the only voter, and so needs nobody's vote. The other controllers in its settings join
// as observers, and it makes voters of them once they have caught up.
func Refound(config Config, index uint64, writeState func(io.Writer) error) (err error) {
	s, err := openOffline(config.Dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()

	term := max(index/indexesPerTerm, 1)
	alone := charter{Founders: map[NodeID]founder{config.Node: {Address: cmp.Or(config.Advertised, config.Voters[config.Node])}}}
	sink, err := s.Create(raft.SnapshotVersionMax, index, term, alone.configuration(), index, &transport{})
	if err != nil {
		return err
	}
	if err := (snapshot{snapshotHeader{Index: index, Ledger: ledger{}}, writeState}).Persist(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	if err := errors.Join(sink.Close(), s.SetUint64([]byte(keyCurrentTerm), term)); err != nil {
		return err
	}
	m := &membership{store: s}
	m.current.Store(&identity{Node: config.Node, Disk: rand.Uint64(), Cluster: config.ClusterID, Complete: true})
	if err := m.update(func(own *identity) { own.Awaited = config.seeds() }); err != nil {
		return err
	}
	return datadir.Sync(config.Dir)
}

// restoreVoters makes a voter of each controller that a refounded cluster awaits, once.
func (q *Quorum) restoreVoters() {
	for len(q.membership.identity().Awaited) > 0 && q.pause(nil, q.config.ElectionTimeout/4) {
		before := q.membership.identity().Awaited
		left := slices.DeleteFunc(slices.Clone(before), q.restoreVoter)
		if len(left) == len(before) {
			continue
		}
		if err := q.membership.update(func(own *identity) { own.Awaited = left }); err != nil {
			q.config.Log.Warn().Err(err).Msg("Could not note which voters have been restored")
		}
	}
}

// restoreVoter reports whether the controller at an address is no longer awaited.
func (q *Quorum) restoreVoter(address string) bool {
	if !slices.Contains(q.config.seeds(), address) { // The operator has struck it from the settings.
		return true
	}
	contact := q.mesh.Contact(address)
	if !contact.Answered {
		return false
	}
	if _, votes := q.voters()[contact.Node]; votes {
		return true
	}
	ctx, cancel := context.WithTimeout(q.ctx, maxAnswerTime)
	defer cancel()
	if err := q.AddVoter(ctx, contact.Node, address); err != nil {
		q.config.Log.Debug().Err(err).Str("address", address).Msg("Could not restore a voter yet")
		return false
	}
	q.config.Log.Info().Int32("voter", int32(contact.Node)).Msg("Restored a voter of the recovered cluster")
	return true
}
