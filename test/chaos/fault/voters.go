package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/lab"
)

// VoterLane changes the voters by requests alone, so that kills and wipes can meet a change half made.
const VoterLane Lane = "voters"

// claimPatience is how long a change of voters waits for another to end.
const claimPatience = 6 * time.Second

func voterFaults() []Fault {
	return []Fault{
		{
			Name: "replace-voter", Lane: VoterLane, Inject: replaceVoter,
			Summary: "the fourth broker becomes a voter, and later one of the four is removed",
		},
		{
			Name: "remove-voter", Lane: NodeLane, Inject: removeVoter,
			Summary: "one of three voters is removed, often restarts as a plain broker, and is added again",
		},
	}
}

func replaceVoter(t *Turn) error {
	return t.changeVoters(func(ctx context.Context) error {
		added := t.Nodes[slices.IndexFunc(t.Nodes, func(n *lab.Node) bool { return !n.Votes() })]
		t.Notef("%s is added", added)
		if err := t.AddVoter(ctx, added); err != nil {
			return err
		}
		t.Hold()
		removed := t.Victims()[0]
		t.Notef("%s is added, and %s removed", added, removed)
		t.Stir()
		return t.RemoveVoter(ctx, removed)
	})
}

// removeVoter leaves two voters, which do not survive the loss of a disk. So it counts as such a loss, and
// keeps the lane of those that could destroy one.
func removeVoter(t *Turn) (failure error) {
	patient, cancel := context.WithTimeout(t.ctx, repairPatience)
	defer cancel()
	if err := t.ClaimLoss(patient); err != nil {
		return fmt.Errorf("%w: %w", errWithheld, err)
	}
	restartAs := func(n, plain *lab.Node) {
		t.SetPlainBroker(plain)
		n.Stop()
		failure = errors.Join(failure, n.Start())
	}
	err := t.changeVoters(func(ctx context.Context) error {
		victims := t.Victims()
		n := victims[slices.IndexFunc(victims, (*lab.Node).Votes)]
		t.Notef("%s", n)
		if err := t.RemoveVoter(ctx, n); err != nil {
			return err
		}
		if t.Rand.IntN(3) == 0 {
			t.Hold()
			return t.AddVoter(ctx, n)
		}
		t.Notef("%s, as a plain broker", n)
		restartAs(n, n)
		t.Hold()
		if failure == nil {
			restartAs(n, nil)
		}
		return t.AddVoter(ctx, n)
	})
	return errors.Join(err, failure)
}

// changeVoters runs change while no other fault changes the voters. The other lanes may hold it up for as
// long as they go on. It is an anomaly if it has not succeeded lab.Patience after that.
func (t *Turn) changeVoters(change func(context.Context) error) error {
	patient, cancel := context.WithTimeout(t.ctx, t.Scaled(claimPatience))
	defer cancel()
	release, err := t.ClaimVoters(patient)
	if err != nil {
		return fmt.Errorf("%w: %w", errWithheld, err)
	}
	ctx, giveUp := context.WithCancel(context.WithoutCancel(t.ctx))
	defer giveUp()
	defer context.AfterFunc(t.ctx, func() {
		if !interrupted(t.ctx) {
			lab.Sleep(ctx, lab.Patience)
		}
		giveUp()
	})()
	if err := change(ctx); err != nil {
		t.History.Trouble("operator", "stalled", "%v", err)
		return nil // The claim stays, as it is no longer known who votes.
	}
	release()
	return nil
}
