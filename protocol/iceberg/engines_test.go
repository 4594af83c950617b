package iceberg_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestACommitThatAnotherBranchHasOvertakenMayBeRetried(t *testing.T) {
	s := withNamespace(t)
	s.expect(200, "POST /namespaces/n/tables", `{"name":"t","properties":{"format-version":"3"},`+schema+`}`)
	type snapshot struct {
		id, parent, sequence, firstRow int
		age                            time.Duration
	}
	commit := func(status int, branch string, add snapshot) string {
		parent := ""
		if add.parent != 0 {
			parent = fmt.Sprintf(`"parent-snapshot-id":%d,`, add.parent)
		}
		return s.expect(status, "POST /namespaces/n/tables/t", fmt.Sprintf(`{"requirements":[],"updates":[
			{"action":"add-snapshot","snapshot":{"snapshot-id":%d,%s"sequence-number":%d,"first-row-id":%d,"added-rows":10,
				"timestamp-ms":%d,"manifest-list":"file://%s/list.avro","summary":{"operation":"append"}}},
			{"action":"set-snapshot-ref","ref-name":%q,"type":"branch","snapshot-id":%[1]d}]}`,
			add.id, parent, add.sequence, add.firstRow, time.Now().Add(-add.age).UnixMilli(), s.dir, branch))
	}
	commit(200, "main", snapshot{id: 1, sequence: 1})
	commit(200, "main", snapshot{id: 2, parent: 1, sequence: 2, firstRow: 10})
	for cause, stale := range map[string]snapshot{
		"sequence number 2": {id: 3, parent: 1, sequence: 2, firstRow: 20},
		"sequence number 1": {id: 3, sequence: 1, firstRow: 20},
		"first row id":      {id: 3, parent: 1, sequence: 3, firstRow: 10},
		"over a minute":     {id: 3, parent: 1, sequence: 3, firstRow: 20, age: time.Hour},
	} {
		refusal := commit(409, "audit", stale)
		require.Contains(t, refusal, "CommitFailedException")
		require.Contains(t, refusal, cause)
	}
	commit(200, "audit", snapshot{id: 3, parent: 1, sequence: 3, firstRow: 20})
	commit(400, "audit", snapshot{id: 3, parent: 1, sequence: 4, firstRow: 30}) // No retry mends a repeated id.
}

func TestRegisteringReplacesATableOnlyWhenAskedTo(t *testing.T) {
	s := withNamespace(t)
	first := s.create("t")
	s.expect(200, "POST /namespaces/n/tables/t", `{"requirements":[],"updates":[{"action":"set-properties","updates":{"mark":"x"}}]}`)
	register := func(status int, name string, overwrite bool) {
		s.expect(status, "POST /namespaces/n/register", fmt.Sprintf(`{"name":%q,"metadata-location":%q,"overwrite":%t}`, name, first, overwrite))
	}
	register(409, "t", false)
	require.Contains(t, s.expect(200, "GET /namespaces/n/tables/t", ""), "mark")
	register(200, "t", true)
	require.NotContains(t, s.expect(200, "GET /namespaces/n/tables/t", ""), "mark")

	s.create("other")
	register(400, "other", true) // Two tables would share a folder.
	s.expect(204, "DELETE /namespaces/n/tables/t", "")
	register(200, "new", true)
}

func TestAPurgeSparesFilesThatOthersMayShare(t *testing.T) {
	s := withNamespace(t)
	file := strings.TrimPrefix(s.create("t"), "file://")
	s.expect(200, "POST /namespaces/n/tables/t", `{"requirements":[],"updates":[{"action":"set-properties","updates":{"gc.enabled":"false"}}]}`)
	s.expect(204, "DELETE /namespaces/n/tables/t?purgeRequested=true", "")
	s.expect(404, "GET /namespaces/n/tables/t", "")
	require.FileExists(t, file)

	damaged := strings.TrimPrefix(s.create("damaged"), "file://")
	require.NoError(t, os.WriteFile(damaged, nil, 0o644))
	require.Contains(t, s.expect(500, "DELETE /namespaces/n/tables/damaged?purgeRequested=true", ""), "a drop without purge")
	s.expect(204, "DELETE /namespaces/n/tables/damaged", "")
}
