// Package mirror runs a broker's part of the cluster's mirrors.
//
// For each mirror that is active, every broker has a crew of three. The copier is an actor that copies the partitions
// which the broker leads. The follower takes the offsets of the groups that it coordinates. The steward works on
// one broker only: it creates the topics, follows their configs, and leads a promotion. They share nothing but the
// metadata, so any of them can be restarted, or replaced by another broker's, at any time.
package mirror

import (
	"context"
	"errors"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/actors/groups"
	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/mirror/source"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

var errStopped = errors.New("the mirror's copier stopped")

// Mirrors starts, steers and runs mirrors on one node. It is safe for concurrent use.
type Mirrors struct {
	Node     *local.Node
	Stage    *shell.Stage
	Groups   *groups.Groups
	Governor *governor.Governor
	// Outlines says where partitions end, whichever broker leads them.
	Outlines func(context.Context, map[metadata.PartitionID][]batch.Offset) map[metadata.PartitionID]lag.Outline
	// HasACLs says that the cluster enforces ACLs.
	HasACLs bool
	// Dial opens the connections to sources. Nil means TCP.
	Dial    auth.DialFunc
	Metrics *Metrics
}

// post is what the members of one crew work with.
type post struct {
	*Mirrors
	name    string
	started uint64
	source  *source.Source
	log     zerolog.Logger
}

// mirrorIn returns the crew's mirror, or nil if that has ended or been started anew.
func (p *post) mirrorIn(view *supervisor.View) *metadata.Mirror {
	if m := view.Mirrors[p.name]; m != nil && m.IsActive() && m.Started == p.started {
		return m
	}
	return nil
}

// crew is one mirror's actors on this broker.
type crew struct {
	*post
	copier, follower, steward *shell.Ref
}

// Run keeps a crew for each active mirror, until ctx ends.
func (m *Mirrors) Run(ctx context.Context) {
	crews := map[string]*crew{}
	defer func() {
		for _, c := range crews {
			c.dismiss()
		}
	}()
	for {
		view := m.Node.View()
		for name, c := range crews {
			if c.mirrorIn(view) == nil {
				c.dismiss()
				delete(crews, name)
			} else {
				c.copier.Send(viewChanged{})
			}
		}
		for name, mirror := range view.Mirrors {
			if mirror.IsActive() && crews[name] == nil {
				m.hire(crews, mirror)
			}
		}
		select {
		case <-view.Outdated():
		case <-ctx.Done():
			return
		}
	}
}

func (m *Mirrors) hire(crews map[string]*crew, mirror *metadata.Mirror) {
	p := &post{Mirrors: m, name: mirror.Name, started: mirror.Started, log: m.Node.Log.With().Str("mirror", mirror.Name).Logger()}
	var err error
	p.source, err = source.Open(mirror.Name, mirror.Spec, m.Dial)
	if err != nil { // The broker that started the mirror could open it.
		p.log.Error().Err(err).Msg("this broker cannot use the mirror's settings")
		return
	}
	c := &crew{post: p}
	c.copier = m.Stage.Spawn("mirror", errStopped, func() shell.Behavior { return newCopier(p) })
	c.follower = m.Stage.Run("mirror", func(ctx context.Context) { (&follower{post: p, copier: c.copier}).run(ctx) })
	c.steward = m.Stage.Run("mirror", func(ctx context.Context) { (&steward{post: p}).run(ctx) })
	crews[mirror.Name] = c
}

func (c *crew) dismiss() {
	for _, member := range []*shell.Ref{c.steward, c.follower, c.copier} {
		<-member.Stop()
	}
	c.source.Close()
}
