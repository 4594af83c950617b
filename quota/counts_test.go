package quota

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestATallySavesUpRunsIntoDebtAndPaysItOff(t *testing.T) {
	var tallies Tallies[string]
	now, pace := time.Unix(100, 0), Pace{PerSecond: 2, Saved: 10 * time.Second}
	require.Zero(t, tallies.Spend(now, "a", pace, 20))
	require.Equal(t, 5*time.Second, tallies.Spend(now, "a", pace, 10))
	require.Zero(t, tallies.Spend(now, "b", pace, 1))
	require.Equal(t, time.Second, tallies.Spend(now.Add(4*time.Second), "a", pace, 0))

	now = now.Add(time.Hour)
	for range 20 {
		require.True(t, tallies.Take(now, "a", pace))
	}
	require.False(t, tallies.Take(now, "a", pace))
	require.True(t, tallies.Take(now.Add(time.Second/2), "a", pace), "a refusal costs nothing")
	require.Len(t, tallies.byKey, 1)
}

func TestEverNewKeysShareOneTally(t *testing.T) {
	var tallies Tallies[int]
	for key := range maxTallies + 100 {
		tallies.Take(time.Unix(100, 0), key+1, Pace{PerSecond: 1, Saved: time.Second})
	}
	require.Len(t, tallies.byKey, maxTallies+1)
}

func TestTheMostSpecificCountedQuotaHolds(t *testing.T) {
	own, other := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	rules := CountRules{
		Mutations:   map[Entity]float64{{User: Default}: 1, {User: Named("ada"), ClientID: Named("etl")}: 2},
		Connections: map[netip.Addr]float64{{}: 3, own: 4},
	}
	sharers, rate := rules.MutationRate(Client{"User:ada", "app"})
	require.Equal(t, []any{Entity{User: Named("ada")}, 1.0}, []any{sharers, rate})
	_, rate = rules.MutationRate(Client{"User:ada", "etl"})
	require.Equal(t, []float64{2, 3, 4}, []float64{rate, rules.ConnectionRate(other), rules.ConnectionRate(own)})
}
