package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/pause"
	"github.com/tarnlog/tarn/storage/refusal"
)

const holdCheckInterval, holdWarningInterval = time.Second, time.Minute

var allBrokers = plan.Resource{Type: kmsg.ConfigResourceTypeBroker}

// WarnWhileHeld reminds the operator of a recovery that is not confirmed. A hold begins only before a node starts.
func WarnWhileHeld(ctx context.Context, n *local.Node) {
	var warned time.Time
	for n.Held() {
		if time.Since(warned) >= holdWarningInterval {
			warned = time.Now()
			n.Log.Warn().Msg("the cluster was recovered, and frees no space until `tarn recover --confirm` is run")
		}
		if !pause.For(ctx, holdCheckInterval) {
			return
		}
	}
}

func concernsRecovery(edit plan.ConfigEdit) bool {
	return edit.Type == kmsg.ConfigResourceTypeBroker &&
		slices.ContainsFunc(edit.Changes, func(c settings.Change) bool { return c.Key == settings.RecoveryHeldKey })
}

// restatesRecovery reports whether a change only sends back what a held cluster describes.
func restatesRecovery(c settings.Change) bool {
	return c.Key == settings.RecoveryHeldKey && setsTo(c, "true")
}

func setsTo(c settings.Change, value string) bool {
	return c.Op == settings.Set && c.Value != nil && strings.EqualFold(*c.Value, value)
}

// confirmRecovery gives up on the brokers that have not come back, and ends the hold.
func (c *Configs) confirmRecovery(ctx context.Context, edit plan.ConfigEdit) error {
	if len(edit.Changes) > 1 || edit.Name != "" || !setsTo(edit.Changes[0], "false") {
		return refusal.New(kerr.InvalidRequest, "%s can only be set to false, by itself and for the whole cluster", settings.RecoveryHeldKey)
	}
	if edit.ValidateOnly || !c.Node.Held() {
		return nil
	}
	if err := c.checkForRival(ctx); err != nil {
		return err
	}
	if waiting := c.Node.State.Image().AwaitingTheLost(); len(waiting) > 0 {
		if _, err := c.Node.Propose(ctx, &metadata.ElectLeaders{Partitions: waiting, Unclean: true}); err != nil {
			return err
		}
	}
	if err := c.giveUpOnCoordinators(ctx); err != nil {
		return err
	}
	_, err := c.Node.Propose(ctx, &sequencer.HoldReclaiming{})
	if err == nil {
		c.Node.Log.Info().Msg("the recovery is confirmed")
	}
	return err
}

// giveUpOnCoordinators speaks for the transactions' coordinators that have no broker. The transactions that
// were open at the recovery, and that no other coordinator claims, are then aborted.
func (c *Configs) giveUpOnCoordinators(ctx context.Context) error {
	topic, claim := c.Node.State.Image().Topic(metadata.TransactionsTopic), &sequencer.ClaimTransactions{TimeMs: time.Now().UnixMilli()}
	for _, index := range c.Node.State.Inheritance().Unheard {
		if topic == nil || !topic.Has(index) || topic.Partitions[index].Leader == metadata.NoNode {
			claim.Coordinators = append(claim.Coordinators, index)
		}
	}
	if len(claim.Coordinators) == 0 {
		return nil
	}
	_, err := c.Node.Propose(ctx, claim)
	return err
}

// checkForRival refuses to go on while the cluster that this one was recovered from is still at work.
func (c *Configs) checkForRival(ctx context.Context) error {
	if c.Store == nil {
		return nil
	}
	rival, err := backup.FindRival(ctx, c.Store, c.Node.ClusterID(), c.Node.State.Summary().Counters)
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
