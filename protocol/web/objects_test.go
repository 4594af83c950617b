package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/protocol/web/access"
	"github.com/tarnlog/tarn/storage/producer"
)

func TestObjectsTellsTheIndexedFromTheDead(t *testing.T) {
	live, dead := sequencer.Object{Sequence: 1, Bytes: 10}, sequencer.Object{Sequence: 2, Bytes: 20}
	worker := &metadata.Node{ID: 101}
	survey := sequencer.Thaw(
		[]sequencer.Stored{{Extents: []sequencer.Extent{{Object: live}}, Producers: new(producer.Table)}},
		sequencer.StoredLedger{
			Counters: sequencer.Counters{Applied: 9, Floor: 4},
			Objects:  []sequencer.StoredObject{{Object: live, Entry: sequencer.Entry{LiveExtents: 1}}, {Object: dead}},
			Jobs:     []sequencer.Job{{Worker: sequencer.Worker{Node: worker.ID}, Objects: []sequencer.Object{live}}},
		},
	).Survey(metadata.NewImage(metadata.Globals{}, []*metadata.Node{worker}, nil))
	ask := func(err error) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		Handler(Config{
			Gate: access.NewGate(access.Config{AllowAnonymous: true, Hosts: []string{"*"}}),
			API:  http.NotFoundHandler(), Catalog: http.NotFoundHandler(),
			Survey: func() (string, *sequencer.Survey, error) { return "c", survey, err },
		}).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/api/v1/objects", nil))
		return answer
	}
	require.JSONEq(t, fmt.Sprintf(`{"cluster": "c", "index": 9, "floor": 4, "objects": [
		{"key": %q, "bytes": 10, "indexed": true, "claimed_by": 101}, {"key": %q, "bytes": 20, "indexed": false}]}`,
		live.Key("c"), dead.Key("c")), ask(nil).Body.String())
	require.Equal(t, http.StatusServiceUnavailable, ask(errors.New("starting")).Code)
}
