package table

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

func TestAFilterFindsRowsBesideValuesTooLongForBounds(t *testing.T) {
	tail := strings.Repeat("x", 5000)
	for situation, values := range map[string][]string{
		"the greatest is long": {"b", "m", "y" + tail},
		"the least is long":    {"b" + tail, "m", "y"},
		"both are long":        {"b" + tail, "m", "y" + tail},
	} {
		t.Run(situation, func(t *testing.T) {
			r := newRig(t, "json")
			var records []string
			for _, value := range values {
				records = append(records, fmt.Sprintf(`{"s":%q,"n":1}`, value))
			}
			requireFound := func(times int) {
				column := iceberg.Reference("s")
				for _, value := range values {
					require.Len(t, r.rows(name, iceberg.EqualTo(column, value), "n"), times, "s = %.5s", value)
				}
				require.Len(t, r.rows(name, iceberg.GreaterThan(column, "c"), "n"), 2*times)
				require.Len(t, r.rows(name, iceberg.LessThan(column, "n"), "n"), 2*times)
			}
			for range tierFiles {
				r.produce(0, records...)
				r.catchUp()
			}
			requireFound(tierFiles)

			_, err := r.Merge(t.Context(), Merging{})
			require.NoError(t, err)
			require.Len(t, r.liveFiles(), 1)
			requireFound(tierFiles)
		})
	}
}
