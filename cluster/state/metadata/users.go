package metadata

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	maxUsers         = 100_000
	maxUserNameBytes = 1024
	maxSaltBytes     = 1024
)

// AlterUser sets one SCRAM credential of a user, or without Set deletes it. A user exists while
// they have a credential.
type AlterUser struct {
	Name      string           `cbor:"1,keyasint"`
	Mechanism auth.Mechanism   `cbor:"2,keyasint"`
	Set       *auth.Credential `cbor:"3,keyasint,omitempty"`
}

// Check returns the reason for which the record would be rejected, whatever the state.
func (a *AlterUser) Check() error {
	switch c := a.Set; {
	case a.Name == "" || len(a.Name) > maxUserNameBytes:
		return refusal.New(kerr.UnacceptableCredential, "a user's name must have from 1 to %d bytes", maxUserNameBytes)
	case !a.Mechanism.IsScram():
		return refusal.New(kerr.UnsupportedSaslMechanism, "the mechanism must be %s or %s", auth.ScramSHA256, auth.ScramSHA512)
	case c == nil:
	case c.Iterations < auth.MinIterations || c.Iterations > auth.MaxIterations:
		return refusal.New(kerr.UnacceptableCredential, "a credential must have from %d to %d iterations", auth.MinIterations, auth.MaxIterations)
	case len(c.Salt) == 0 || len(c.Salt) > maxSaltBytes:
		return refusal.New(kerr.UnacceptableCredential, "a salt must have from 1 to %d bytes", maxSaltBytes)
	}
	return nil
}

func (a *AlterUser) applyTo(d *draft) (any, error) {
	if err := a.Check(); err != nil {
		return nil, err
	}
	account := writable(d.Users.Accounts[a.Name])
	switch _, had := account[a.Mechanism]; {
	case a.Set == nil && !had:
		return nil, refusal.New(kerr.ResourceNotFound, "the user has no credential for %s", a.Mechanism)
	case a.Set == nil:
		delete(account, a.Mechanism)
	case len(account) == 0 && len(d.Users.Accounts) >= maxUsers:
		return nil, refusal.New(kerr.PolicyViolation, "the cluster has %d users, which is the limit", maxUsers)
	default:
		account[a.Mechanism] = *a.Set
	}
	d.Users.Accounts = writable(d.Users.Accounts)
	if d.Users.Accounts[a.Name] = account; len(account) == 0 {
		delete(d.Users.Accounts, a.Name)
	}
	return nil, nil
}

// SeedUsers creates those of a node's initial users that do not exist and were never seeded.
type SeedUsers struct {
	Accounts map[string]auth.Account `cbor:"1,keyasint"`
}

func (s *SeedUsers) applyTo(d *draft) (any, error) {
	d.Users = auth.Users{Accounts: writable(d.Users.Accounts), Seeded: writable(d.Users.Seeded)}
	for name, account := range s.Accounts {
		if d.Users.Awaits(name) && d.Users.Accounts[name] == nil && len(account) > 0 {
			d.Users.Accounts[name] = account
		}
		d.Users.Seeded[name] = true
	}
	return nil, nil
}

// writable returns a copy of a map that can be written to, even if the map is nil.
func writable[M ~map[K]V, K comparable, V any](shared M) M {
	if shared == nil {
		return M{}
	}
	return maps.Clone(shared)
}
