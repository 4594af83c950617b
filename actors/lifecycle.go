package actors

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tarnlog/tarn/actors/admin"
	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/disks"
	"github.com/tarnlog/tarn/actors/flusher"
	"github.com/tarnlog/tarn/actors/groups"
	"github.com/tarnlog/tarn/actors/registrar"
	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/actors/transactions"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// CatchUp waits until the node has passed a read barrier, and so knows the cluster as it is.
func (s *System) CatchUp(ctx context.Context) error { return s.unlessFailed(ctx, s.Quorum.WaitReady) }

// Join recovers the node's logs, registers it and takes up the roles that it is given.
func (s *System) Join(ctx context.Context) error {
	return s.unlessFailed(ctx, s.startActors, s.register, s.announce)
}

// unlessFailed runs steps of the start-up, and cuts them short if the node fails.
func (s *System) unlessFailed(ctx context.Context, steps ...func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer close(done)
		for _, step := range steps {
			if err := step(ctx); err != nil {
				done <- err
				return
			}
		}
	}()
	select {
	case err := <-done:
		return err
	case cause := <-s.failed:
		cancel()
		<-done
		return cause
	}
}

// startActors starts all that runs before the node is registered. Of the partitions, that is those with logs on disk.
func (s *System) startActors(ctx context.Context) error {
	if err := s.Authorizer.CheckSettings(); err != nil {
		return err
	}
	s.Supervisor.AdoptSettings()
	s.residents = append(s.residents, s.Controller.Spawn(s.stage, controller.Config{
		Quorum: s.Quorum, State: s.State, Views: s.Supervisor, Membership: s.Membership, Dial: s.Authorizer.Guard.Dial, Log: s.Log,
	}))
	if s.config.Store != nil {
		s.openBucket(ctx)
	}
	s.Tables = &admin.Tables{
		Node: s.Node, Authorizer: s.Authorizer, HasStore: s.config.Store != nil, Lake: s.bucket.lake,
		CatalogURL: s.config.Tables.CatalogURL, TokenURL: s.config.Tables.TokenURL,
	}
	s.Topics = &admin.Topics{Node: s.Node, Tables: s.Tables}
	s.Configs = &admin.Configs{LogLevel: s.config.LogLevel, Node: s.Node, Tables: s.Tables, Store: s.config.Store}
	s.Registrar = registrar.New(s.Node, s.bucket.copier)
	s.Shares = shares.New(s.Node, s.config.Metrics)
	s.Groups = groups.New(s.Node, s.Shares)
	s.Transactions = transactions.New(s.Node, s.Groups, s.bucket.scribe, s.config.Metrics)
	if s.config.Store != nil {
		s.spawnBucketActors()
	}
	if s.isBroker() {
		s.spawnTracker()
		s.spawnMirrors()
		if err := s.Disks.Tidy(); err != nil {
			return err
		}
	}
	s.run("recovery", s.Transactions.ClaimInherited)
	s.run("recovery", s.Transactions.DeliverOverdue)
	s.run("recovery", func(ctx context.Context) { admin.WarnWhileHeld(ctx, s.Node) })
	return s.Supervisor.Start(ctx, s.crew())
}

func (s *System) isBroker() bool { return s.config.Settings.Node().Broker }

// register returns once the cluster counts on the node.
func (s *System) register(ctx context.Context) error {
	dirs, registration, err := s.Disks.Account(ctx)
	if err != nil {
		return err
	}
	raftDir, err := os.Stat(s.config.Quorum.Dir)
	if err != nil {
		return err
	}
	s.run("disks", func(ctx context.Context) { s.Disks.Watch(ctx, s.config.Quorum.Dir, raftDir) })
	s.Membership.Join(dirs, registration)
	s.Controller.Send(controller.MetadataChanged{})
	if err := s.Supervisor.Await(ctx, func(view *supervisor.View) bool { return s.Membership.Active(view.Image) }); err != nil {
		return err
	}
	if s.isBroker() {
		s.run("disks", s.Disks.KeepRosters)
	}
	s.run("scrubber", disks.NewScrubber(s.Disks, s.config.MetadataDir, s.config.Metrics).Run)
	return nil
}

// announce tells the cluster what the node brings: its format, its defaults and its initial users.
func (s *System) announce(ctx context.Context) error {
	admin.SettleFormat(ctx, s.Node)
	s.run("defaults", func(ctx context.Context) { admin.WarnOfDisagreements(ctx, s.Node) })
	if s.View().Format() < metadata.Format2 {
		// It fails only when the node closes.
		s.run("defaults", func(ctx context.Context) { _ = admin.PublishDefaults(ctx, s.Node, s.config.Settings) })
	} else if err := admin.PublishDefaults(ctx, s.Node, s.config.Settings); err != nil {
		return err
	}
	return admin.SeedUsers(ctx, s.Node, s.Authorizer.Guard)
}

// Leave hands the node's partitions over to the other brokers: a controlled shutdown.
func (s *System) Leave(ctx context.Context) error {
	s.Membership.Leave()
	s.Controller.Send(controller.MetadataChanged{})
	if err := s.Supervisor.Await(ctx, func(view *supervisor.View) bool { return !s.Membership.Active(view.Image) }); err != nil {
		return fmt.Errorf("hand over to the other brokers: %w", err)
	}
	return nil
}

// Drain stops holding diskless writes back for the flush interval, as no more will come.
func (s *System) Drain() {
	if s.bucket.flusher != nil {
		s.bucket.flusher.Send(flusher.Drain{})
	}
}

// Close stops the actors, syncs the logs and leaves the quorum. It must not run beside Join.
func (s *System) Close() error {
	stopAll(s.chores)
	<-s.Governor.Stop()
	s.Supervisor.Stop()
	s.fetchers.stop()
	s.Courier.Close()
	for _, resident := range slices.Backward(s.residents) {
		<-resident.Stop()
	}
	s.bucket.close()
	err := s.Quorum.Close()
	s.stage.Close()
	if epoch := s.Membership.Epoch(s.View().Image); epoch != 0 && s.isBroker() && !s.Supervisor.Broken() {
		if err := s.config.Dirs.UpdateRosters(context.Background()); err != nil {
			s.Log.Warn().Err(err).Msg("cannot note which replicas a log directory holds")
		}
		err = errors.Join(err, s.config.Dirs.MarkClean(int64(epoch)))
	}
	return err
}

// stopAll stops actors side by side, and waits for them.
func stopAll(refs []*shell.Ref) {
	for _, ref := range refs {
		ref.Stop()
	}
	for _, ref := range refs {
		<-ref.Stop()
	}
}
