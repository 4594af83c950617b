package tables

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestAWideningShowsItsProgressAndClashingNamesShow(t *testing.T) {
	c := rig.WithTables(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	describe := func() string {
		printed, err := rig.RunCommand(t, "topic", "describe", "t", "--bootstrap-server", c.Addr())
		require.NoError(t, err)
		return printed
	}
	rig.ProduceValues(t, rig.Client(t, c), "t", `{"n":10,"ID":7}`)
	awaitNumbers(t, catalogAt(c, 1), "0 10")

	// While the table's one file cannot be read, the widening stays where it is.
	tasks, err := loadTable(t, catalogAt(c, 1), "default.t").Scan().PlanFiles(rig.Patient(t))
	require.NoError(t, err)
	file := strings.TrimPrefix(tasks[0].File.FilePath(), "file://")
	require.NoError(t, os.Rename(file, file+".away"))
	rig.ProduceValues(t, rig.Client(t, c), "t", `{"n":2.5,"id":8}`, `null`)
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) {
		require.Equal(t, &tablestate.Widening{Columns: "n to double", Files: 1}, state.Widening)
	})
	require.Regexp(t, `Widening +n to double: 0 of 1 file done`, describe())
	_, body := rig.HTTPGet(t, c.URL(1)+"/api/v1/tables")
	require.Contains(t, body, `"widening":{"columns":"n to double","files_done":0,"files":1}`)

	require.NoError(t, os.Rename(file+".away", file))
	awaitNumbers(t, catalogAt(c, 1), "0 10", "1 2.5", "2 null")
	awaitDeadLetters(t, c, 0)
	described := describe()
	require.Regexp(t, `Name clash +field "ID" is column ID_1\nName clash +field "id" is column id_2\n`, described)
	require.NotContains(t, described, "\nWidening")
}
