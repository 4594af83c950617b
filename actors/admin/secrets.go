package admin

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// TokenKey returns the key that seals HTTP's bearer tokens. If the cluster has none, it makes one
// where it may, and otherwise returns nil.
func TokenKey(ctx context.Context, n *local.Node, mayMake bool) ([]byte, error) {
	if key := n.View().TokenKey; key != nil {
		return key, nil
	}
	if !mayMake {
		return n.Refresh(ctx).TokenKey, nil // Another node may have made it a moment ago.
	}
	record := &metadata.SetTokenKey{Key: make([]byte, metadata.TokenKeyBytes)}
	rand.Read(record.Key)
	if _, err := n.Propose(ctx, record); err != nil {
		return nil, err
	}
	return n.View().TokenKey, nil
}

// SeedUsers stores the initial users that the cluster has not had yet.
func SeedUsers(ctx context.Context, n *local.Node, guard *auth.Guard) error {
	for ctx.Err() == nil {
		record := &metadata.SeedUsers{Accounts: map[string]auth.Account{}}
		for name, account := range guard.InitialUsers {
			if n.State.Image().Users.Awaits(name) {
				record.Accounts[name] = account
			}
		}
		if len(record.Accounts) == 0 {
			checkOwnLogin(n, guard)
			return nil
		}
		if _, err := n.Propose(ctx, record); err != nil && ctx.Err() == nil {
			n.Log.Warn().Err(err).Msg("cannot store the initial users yet")
			if err := n.Barrier(ctx); err != nil {
				return fmt.Errorf("store the initial users: %w", err)
			}
		}
	}
	return ctx.Err()
}

// checkOwnLogin warns if other brokers will not let this one in.
func checkOwnLogin(n *local.Node, guard *auth.Guard) {
	login := guard.Listener(guard.InterBroker).Login
	if _, stored := n.State.Image().Users.Accounts[login.User][login.Mechanism]; login.Mechanism.IsScram() && !stored {
		n.Log.Warn().Msgf("brokers log in to each other as %s, who has no %s credential: add one with kafka-configs or %s",
			login.User, login.Mechanism, settings.TarnScramInitialUsers.Name())
	}
}
