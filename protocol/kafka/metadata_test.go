package kafka

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzZonesAreFoundInClientIDs(f *testing.F) {
	f.Add("orders, zone_id= z2 ,zone_id=z3")
	f.Add("my_zone_id=z2")
	f.Fuzz(func(t *testing.T, clientID string) {
		zone := zoneOf(clientID)
		require.Contains(t, clientID, zone)
		require.NotContains(t, zone, ",")
		require.True(t, zone == "" || strings.Contains(clientID, "zone_id="))
		require.Equal(t, zone, zoneOf("app,zone_id="+zone))
	})
}
