package actors

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/flusher"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/locallog"
)

const dirCheckInterval = time.Second

// CatchUp waits until the node has passed a read barrier, and so knows the cluster as it is.
func (s *System) CatchUp(ctx context.Context) error {
	return s.unlessFailed(ctx, s.quorum.WaitReady)
}

// Join recovers the node's logs, registers it and takes up the roles that it is given.
func (s *System) Join(ctx context.Context) error {
	return s.unlessFailed(ctx, func(ctx context.Context) error {
		if err := s.checkAuthorizer(); err != nil {
			return err
		}
		s.settleFirstView()
		s.spawnResidents()
		if s.node.Broker {
			if err := s.config.Dirs.MendLabels(s.topicID, s.config.Findings.Rewritten); err != nil {
				return err
			}
			if err := s.removeStrays(s.state.Image()); err != nil {
				return err
			}
		}
		s.background.Go(s.awaitConfirmation)
		s.state.Observe(observer{s})

		dirs, registration := [][16]byte(nil), metadata.RegisterNode{CleanEpoch: -1}
		if s.node.Broker {
			var err error
			if dirs, registration, err = s.accountForReplicas(ctx); err != nil {
				return err
			}
			if err := s.disownVanished(ctx, registration.Missing); err != nil {
				return err
			}
			if err := s.config.Dirs.MarkRunning(); err != nil {
				return err
			}
		}
		raftDir, err := os.Stat(s.config.Quorum.Dir)
		if err != nil {
			return err
		}
		s.background.Go(func() { s.watchDirs(raftDir) })
		s.membership.Join(dirs, registration)
		s.controller.Send(controller.MetadataChanged{})
		if err := s.await(ctx, func(view *View) bool { return s.membership.Active(view.Image) }); err != nil {
			return err
		}
		if s.node.Broker {
			s.background.Go(s.keepRosters)
		}
		s.background.Go(s.scrub)
		s.settleFormat(ctx)
		if err := s.shareDefaults(ctx); err != nil {
			return err
		}
		return s.seedUsers(ctx)
	})
}

// unlessFailed runs a step of the start-up, and cuts it short if the node fails.
func (s *System) unlessFailed(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- step(ctx) }()
	select {
	case err := <-done:
		return err
	case cause := <-s.failed:
		cancel()
		<-done
		return cause
	}
}

// topicID returns the id of the topic that has a name in the replicated state, which the view may lag.
func (s *System) topicID(name string) (id [16]byte, exists bool) {
	if topic := s.state.Image().Topic(name); topic != nil {
		return topic.ID, true
	}
	return id, false
}

// removeStrays deletes the replicas whose topics were deleted, or that were moved away, while the
// broker was down. After a recovery it only sets them aside.
func (s *System) removeStrays(image *metadata.Image) error {
	for _, name := range s.config.Dirs.Replicas() {
		if p := image.Partition(metadata.PartitionID{Topic: name.TopicID, Index: name.Partition}); p != nil && p.Replicas.Has(s.id) {
			continue
		}
		if s.held() {
			if err := s.setAside(name); err != nil {
				return fmt.Errorf("set aside the replica %s: %w", name, err)
			}
			continue
		}
		s.config.Log.Info().Stringer("partition", name).Msg("deleting a replica that this broker no longer has")
		if err := s.config.Dirs.Remove(name); err != nil {
			s.config.Log.Error().Err(err).Stringer("partition", name).Msg("cannot delete the replica")
		}
	}
	return nil
}

// accountForReplicas waits for the logs on disk to be recovered, and says what became of each
// replica that the broker should have.
func (s *System) accountForReplicas(ctx context.Context) ([][16]byte, metadata.RegisterNode, error) {
	view, registration := s.View(), metadata.RegisterNode{CleanEpoch: metadata.NodeEpoch(s.config.Dirs.CleanEpoch())}
	dirs, allWork := s.config.Dirs.IDs()
	if previous := view.Nodes[s.id]; previous != nil && !allWork { // A failed directory is not a wiped one.
		dirs = append(dirs, slices.DeleteFunc(slices.Clone(previous.Dirs), func(id [16]byte) bool { return slices.Contains(dirs, id) })...)
	}
	for topic := range view.Topics.Values() {
		for id, p := range topic.Classic() {
			local := view.TopicByID(id.Topic).partitions[id.Index]
			switch {
			case !p.Replicas.Has(s.id):
			case local == nil && allWork:
				registration.Missing = append(registration.Missing, id)
			case local == nil:
				registration.Failed = append(registration.Failed, id)
			default:
				if _, err := local.Inspect(ctx); ctx.Err() != nil {
					return nil, registration, ctx.Err()
				} else if err != nil {
					registration.Failed = append(registration.Failed, id)
				}
			}
		}
	}
	s.reportMissing(view, registration.Missing)
	return dirs, registration, nil
}

func logName(topic *metadata.Topic, index int32) locallog.Name {
	return locallog.Name{Topic: topic.Name, TopicID: topic.ID, Partition: index}
}

// watchDirs notices directories that vanish, whose open files would go on taking writes. The node
// cannot go on without its metadata log.
func (s *System) watchDirs(raftDir os.FileInfo) {
	ticker := time.NewTicker(dirCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		if now, err := os.Stat(s.config.Quorum.Dir); err != nil || !os.SameFile(now, raftDir) {
			s.fail(fmt.Errorf("the metadata log is gone: %s was removed, replaced or unmounted", s.config.Quorum.Dir))
		}
		if s.node.Broker {
			s.checkLogDirs()
			s.hastenRetention()
			s.yieldHolds()
		}
	}
}

// checkLogDirs takes a failed directory's replicas offline, even those that are idle. With the last
// directory the node fails, as it could not hold the replicas that it would still be given.
func (s *System) checkLogDirs() {
	for _, dir := range s.config.Dirs.Check() {
		s.config.Log.Error().Err(dir.Failure).Str("dir", dir.Path).Msg("a log directory has failed; its replicas go offline")
		for p := range s.View().local() {
			p.ref.Send(msg.DirFailed{Dir: dir.Path, Cause: dir.Failure})
		}
		if working, _ := s.config.Dirs.IDs(); len(working) == 0 {
			s.fail(fmt.Errorf("none of log.dirs can be used: %w", dir.Failure))
		}
	}
}

// await waits for a view that satisfies a condition.
func (s *System) await(ctx context.Context, satisfied func(*View) bool) error {
	for view := s.View(); !satisfied(view); view = s.View() {
		select {
		case <-view.outdated:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Leave hands the node's partitions over to the other brokers: a controlled shutdown.
func (s *System) Leave(ctx context.Context) error {
	s.membership.Leave()
	s.tellController(controller.MetadataChanged{})
	if err := s.await(ctx, func(view *View) bool { return !s.membership.Active(view.Image) }); err != nil {
		return fmt.Errorf("hand over to the other brokers: %w", err)
	}
	return nil
}

// Drain stops holding diskless writes back for the flush interval, as no more will come.
func (s *System) Drain() {
	if s.flusher != nil {
		s.flusher.Send(flusher.Drain{})
	}
}

// Close stops the actors, syncs the logs and leaves the quorum. It must not run beside Join.
func (s *System) Close() error {
	s.cancel()
	s.state.Observe(nil)
	s.background.Wait()
	if s.tracker != nil {
		<-s.tracker.Stop()
	}
	<-s.governor.Stop()
	s.stopSupervised()
	s.transactions.courier.Close()
	for _, resident := range []*shell.Ref{s.compactor, s.flusher, s.controller} {
		if resident != nil {
			<-resident.Stop()
		}
	}
	err := s.quorum.Close()
	s.stage.Close()
	if epoch := s.membership.Epoch(s.View().Image); epoch != 0 && s.node.Broker {
		if err := s.config.Dirs.UpdateRosters(context.Background()); err != nil {
			s.config.Log.Warn().Err(err).Msg("cannot note which replicas a log directory holds")
		}
		err = errors.Join(err, s.config.Dirs.MarkClean(int64(epoch)))
	}
	return err
}
