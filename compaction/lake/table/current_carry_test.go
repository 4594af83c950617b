package table

import (
	"fmt"
	"testing"

	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

// whereverCommitsFall runs a test whose steps are one commit, and again with a commit and a restart after each.
func whereverCommitsFall(t *testing.T, test func(t *testing.T, c *connector, step func(fields string))) {
	t.Parallel()
	for _, apart := range []bool{false, true} {
		t.Run(fmt.Sprint("apart=", apart), func(t *testing.T) {
			c := newConnector(t)
			test(t, c, func(fields string) {
				c.put(0, "1", fields)
				if apart {
					c.catchUp()
					c.restart()
				}
			})
		})
	}
}

// rests returns the _rest of the only row.
func (c *connector) rests() map[string]string {
	c.catchUp()
	_, rows := c.scanValues()
	require.Len(c.t, rows, 1)
	rest := map[string]string{}
	entries, _ := rows[0]["_rest"].(map[string]any)
	for key, text := range entries {
		rest[key] = fmt.Sprint(text)
	}
	return rest
}

func missingFrom(places string) string { return `{` + unavailable + `:[` + places + `]}` }

func TestALargeValueStaysInItsOldColumnUntilTheRenamedOneGetsAValue(t *testing.T) {
	whereverCommitsFall(t, func(t *testing.T, c *connector, step func(string)) {
		step(`"bio":"long","note":"cleared","n":1`)
		step(`"story":` + unavailable + `,"note":"cleared","n":2`)
		step(`"story":` + unavailable + `,"note":null,"n":3`)
		require.Equal(t, map[string]string{"story": missingFrom(`"bio"`)}, c.rests())
		require.Equal(t, []string{`"long" null 3`}, c.rows(name, all, "bio", "note", "n"))

		step(`"about":` + unavailable + `,"note":null,"n":4`)
		require.Equal(t, map[string]string{"about": missingFrom(`"bio"`)}, c.rests())
		require.Equal(t, []string{`"long" 4`}, c.rows(name, all, "bio", "n"))

		step(`"about":"new","n":5`)
		step(`"about":` + unavailable + `,"n":6`)
		require.Empty(t, c.rests())
		require.Equal(t, []string{`null "new" 6`}, c.rows(name, all, "bio", "about", "n"))
	})
}

func TestALargeValueIsSetAsideWhenAnotherColumnTakesItsOldName(t *testing.T) {
	for title, steps := range map[string][]string{
		"at once":       {`"old":` + unavailable + `,"bio":"short"`},
		"later":         {`"old":` + unavailable, `"old":` + unavailable + `,"bio":"short"`},
		"and unchanged": {`"old":` + unavailable, `"old":` + unavailable + `,"bio":` + unavailable, `"old":` + unavailable + `,"bio":"short"`},
	} {
		t.Run(title, func(t *testing.T) {
			whereverCommitsFall(t, func(t *testing.T, c *connector, step func(string)) {
				step(`"bio":"long"`)
				for _, fields := range steps {
					step(fields)
				}
				step(`"old":` + unavailable + `,"bio":"shorter"`)
				require.Equal(t, map[string]string{"old": missingFrom(`"bio#1"`), "bio#1": `"long"`}, c.rests())
				require.Equal(t, []string{`"shorter"`}, c.rows(name, all, "bio"))
			})
		})
	}
}

func TestAColumnThatGetsItsNameBackHasItsValue(t *testing.T) {
	whereverCommitsFall(t, func(t *testing.T, c *connector, step func(string)) {
		step(`"bio":"long"`)
		step(`"story":` + unavailable)
		step(`"bio":` + unavailable)
		require.Empty(t, c.rests())
		require.Equal(t, []string{`"long"`}, c.rows(name, all, "bio"))
	})
}

func TestAnUnavailableValueIsKeptFromRest(t *testing.T) {
	whereverCommitsFall(t, func(t *testing.T, c *connector, step func(string)) {
		step(`"tags":[1],"n":1`)
		step(`"tags":"no list","n":"no number"`)
		step(`"tags":` + unavailable + `,"n":3`)
		step(`"tags":` + unavailable + `,"n":"odd"`)
		require.Equal(t, map[string]string{"tags": `"no list"`, "n": `"odd"`}, c.rests())
		require.Zero(t, c.catchUp().Unfilled)

		step(`"labels":` + unavailable + `,"n":5`)
		step(`"labels":` + unavailable + `,"n":6`)
		require.Equal(t, `"no list"`, c.rests()["tags"])
	})
}

func TestAColumnThatIsRenamedInTheTableTooKeepsItsValues(t *testing.T) {
	const schema = `{"type":"struct","fields":[{"field":"op","type":"string"},{"field":"after","type":"struct","fields":[
		{"field":"id","type":"int32"},{"field":%[1]q,"type":"string"},{"field":"n","type":"int32"}]}]}`
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint("late=", late), func(t *testing.T) {
			c := newConnector(t)
			update := func(id int, field, value string, n int) {
				event := `{"schema":` + schema + `,"payload":{"op":"u","source":{},"after":{"id":%d,%[1]q:%[3]s,"n":%d}}}`
				c.add(0, batch.Record{Key: fmt.Append(nil, id), Value: fmt.Appendf(nil, event, field, id, value, n)})
				c.catchUp()
			}
			update(1, "bio", `"one"`, 1)
			update(2, "bio", `"two"`, 1)
			if late {
				update(1, "story", unavailable, 2)
				require.Equal(t, []string{`"one" null`, `"two" null`}, c.rows(name, all, "bio", "story"))
				c.outside(func(tx *ice.Transaction) error {
					return tx.UpdateSchema(true, false).DeleteColumn([]string{"story"}).Commit()
				})
			}
			c.outside(func(tx *ice.Transaction) error {
				return tx.UpdateSchema(true, false).RenameColumn([]string{"bio"}, "story").Commit()
			})
			update(1, "story", unavailable, 3)
			require.Equal(t, []string{`1 "one" 3`, `2 "two" 1`}, c.rows(name, all, "id", "story", "n"))
			_, readded := c.load(name).CurrentSchema().FindFieldByName("bio")
			require.False(t, readded)
		})
	}
}

func TestKeysWithOtherFieldsAreOtherRows(t *testing.T) {
	r := newUpsertRig(t)
	r.source.Settings.KeyFormat = "json"
	for n, key := range []string{`{"user":1}`, `{"order":1}`, `1`, `{"a":1,"b":2}`, `{"b":2,"a":1,"added":null}`} {
		r.upsert(0, 0, key, fmt.Sprintf(`{"n":%d}`, n))
		r.catchUp()
	}
	require.Equal(t, []string{"0", "1", "2", "4"}, r.rows(name, all, "n"))
}

func TestARenamedColumnOfThePrimaryKeyKeepsItsRows(t *testing.T) {
	c := newConnector(t)
	update := func(key string, n int) {
		value := fmt.Appendf(nil, `{"op":"u","source":{"table":"t"},"after":{%s,"n":%d}}`, key, n)
		c.add(0, batch.Record{Key: []byte("{" + key + "}"), Value: value})
		c.catchUp()
		c.restart()
	}
	update(`"a":1,"b":2`, 1)
	update(`"a":2,"b":1`, 2)
	update(`"z":1,"b":2`, 3) // The fields' names now sort the other way.
	require.Equal(t, []string{"1 2", "2 3"}, c.rows(name, all, "b", "n"))
	c.add(0, batch.Record{Key: []byte(`{"z":2,"b":1}`)})
	c.catchUp()
	require.Equal(t, []string{"2 3"}, c.rows(name, all, "b", "n"))
}
