package actors

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/refusal"
)

const holdCheckInterval, holdWarningInterval = time.Second, time.Minute

// held reports whether the cluster was recovered, and the operator has yet to confirm.
func (s *System) held() bool { return s.state.Summary().Held }

// setAside keeps a replica that the recovered metadata does not know: its topic may be newer.
func (s *System) setAside(name locallog.Name) error {
	path, err := s.config.Dirs.SetAside(name)
	if err == nil {
		s.config.Log.Warn().Stringer("partition", name).Str("path", path).
			Msg("keeping a replica that the recovered metadata does not know; delete it when it is not needed")
	}
	return err
}

// awaitConfirmation does a node's part after a recovery, and warns while the cluster is held. A hold
// begins only before a node starts.
func (s *System) awaitConfirmation() {
	s.background.Go(s.claimInheritedTransactions)
	for warned := (time.Time{}); s.held(); {
		if time.Since(warned) >= holdWarningInterval {
			warned = time.Now()
			s.config.Log.Warn().Msg("the cluster was recovered, and frees no space until `tarn recover --confirm` is run")
		}
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(holdCheckInterval):
		}
	}
}

func (e ConfigEdit) concernsRecovery() bool {
	return e.Type == kmsg.ConfigResourceTypeBroker &&
		slices.ContainsFunc(e.Changes, func(c settings.Change) bool { return c.Key == settings.RecoveryHeldKey })
}

// restatesRecovery reports whether a change only sends back what a held cluster describes.
func (e ConfigEdit) restatesRecovery(c settings.Change) bool {
	clusterWide := e.Type == kmsg.ConfigResourceTypeBroker && e.Name == ""
	setsTrue := c.Op == settings.Set && c.Value != nil && strings.EqualFold(*c.Value, "true")
	return clusterWide && c.Key == settings.RecoveryHeldKey && setsTrue
}

// confirmRecovery gives up on the brokers that have not come back, and ends the hold.
func (s *System) confirmRecovery(ctx context.Context, edit ConfigEdit) error {
	change := edit.Changes[0]
	if len(edit.Changes) > 1 || edit.Name != "" || change.Op != settings.Set || change.Value == nil || !strings.EqualFold(*change.Value, "false") {
		return refusal.New(kerr.InvalidRequest, "%s can only be set to false, by itself and for the whole cluster", settings.RecoveryHeldKey)
	}
	if edit.ValidateOnly || !s.held() {
		return nil
	}
	if err := s.checkForRival(ctx); err != nil {
		return err
	}
	if waiting := s.state.Image().AwaitingTheLost(); len(waiting) > 0 {
		if _, err := s.Propose(ctx, &metadata.ElectLeaders{Partitions: waiting, Unclean: true}); err != nil {
			return err
		}
	}
	if err := s.giveUpOnCoordinators(ctx); err != nil {
		return err
	}
	_, err := s.Propose(ctx, &sequencer.HoldReclaiming{})
	if err == nil {
		s.config.Log.Info().Msg("the recovery is confirmed")
	}
	return err
}

// giveUpOnCoordinators speaks for the transactions' coordinators that have no broker. The transactions that
// were open at the recovery, and that no other coordinator claims, are then aborted.
func (s *System) giveUpOnCoordinators(ctx context.Context) error {
	topic, claim := s.state.Image().Topic(metadata.TransactionsTopic), &sequencer.ClaimTransactions{TimeMs: time.Now().UnixMilli()}
	for _, index := range s.state.Inheritance().Unheard {
		if topic == nil || !topic.Has(index) || topic.Partitions[index].Leader == metadata.NoNode {
			claim.Coordinators = append(claim.Coordinators, index)
		}
	}
	if len(claim.Coordinators) == 0 {
		return nil
	}
	_, err := s.Propose(ctx, claim)
	return err
}

// checkForRival refuses to go on while the cluster that this one was recovered from is still at work.
func (s *System) checkForRival(ctx context.Context) error {
	if s.config.Store == nil {
		return nil
	}
	rival, err := backup.FindRival(ctx, s.config.Store, s.ClusterID(), s.state.Summary().Counters)
	if err != nil {
		return refusal.New(kerr.KafkaStorageError, "cannot make sure that the lost cluster has stopped writing to the bucket: %v", err)
	}
	if rival != nil {
		return refusal.New(kerr.PolicyViolation, "the cluster that this one was recovered from has gone on: it wrote a copy at %s, "+
			"which the recovery did not see. Confirming would delete its records. Stop this cluster, or stop both and recover again",
			rival.Time.Format(time.RFC3339))
	}
	return nil
}
