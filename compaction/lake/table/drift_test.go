package table

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

var driftSeeds = flag.Int("drift.seeds", 4, "how many seeds TestDriftingJSONComesBackWhereverCommitsFall runs")

var errCrash = errors.New("the node crashed")

func TestDriftingJSONComesBackWhereverCommitsFall(t *testing.T) {
	t.Parallel()
	for seed := range *driftSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, random := newRig(t, "json"), rand.New(rand.NewPCG(uint64(seed), 16))
			r.Catalog = meddling{r.builtin, func(_ catalog.Change, send func() (*catalog.Table, error)) (*catalog.Table, error) {
				switch random.IntN(8) {
				case 0:
					return nil, errCrash
				case 1:
					_, _ = send()
					return nil, errCrash
				}
				return send()
			}}
			var documents []string
			whole := decodetest.NewRows(t, "json", nil, nil)
			for range 5 {
				for range 1 + random.IntN(12) {
					document := decodetest.DriftingJSON(random.IntN)
					documents = append(documents, document)
					r.produce(0, document)
					require.NoError(t, whole.Add(t.Context(), []byte(document)))
				}
				outcome := r.catchUpThroughCrashes(random)
				require.Zero(t, outcome.DeadLetters)
				require.Equal(t, whole.RestValues(), outcome.RestValues)
				fields, rows := r.scanValues()
				require.Len(t, rows, len(documents))
				for i, document := range documents {
					decodetest.RequireGivesBack(t, document, fields, rows[i])
				}
			}
			fields, rows := r.scanValues()
			inOneCommit := decodetest.Finish(t, whole)
			require.Equal(t, leavesOf("", arrow.StructOf(inOneCommit.Fields...)), leavesOf("", arrow.StructOf(fields...)))
			require.Equal(t, inOneCommit.Rows, rows)
		})
	}
}

// catchUpThroughCrashes appends in the smallest steps, with restarts and upkeep between them.
func (r *rig) catchUpThroughCrashes(random *rand.Rand) *Outcome {
	for {
		source := r.now()
		source.Patience = time.Nanosecond
		outcome, err := r.Append(r.t.Context(), source)
		if err == nil && outcome.Current {
			return outcome
		}
		if err == nil && random.IntN(8) == 0 {
			tidying := keeping(1)
			tidying.OrphanAge = time.Nanosecond
			_, err = r.Merge(r.t.Context(), Merging{})
			err = errors.Join(err, r.Tidy(r.t.Context(), tidying))
		}
		if err != nil {
			require.ErrorIs(r.t, err, errCrash)
		}
		if err != nil || random.IntN(8) == 0 {
			r.restart()
		}
	}
}

// leavesOf describes a type without regard to the order of its structs' members.
func leavesOf(path string, dataType arrow.DataType) (leaves []string) {
	nested, ok := dataType.(arrow.NestedType)
	if !ok {
		return []string{path + " " + dataType.String()}
	}
	for _, field := range nested.Fields() {
		leaves = append(leaves, leavesOf(strings.TrimPrefix(path+"."+field.Name, "."), field.Type)...)
	}
	slices.Sort(leaves)
	return leaves
}
