package decode_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/identity"
)

// keyed gives each record to a new decoder, which has only the stored lineage to go on.
type keyed struct {
	t       *testing.T
	options decode.Options
	stored  []byte
}

func (k *keyed) is(want, key, value string) {
	k.t.Helper()
	k.options.Lineage = new(identity.Lineage)
	if k.stored != nil {
		require.NoError(k.t, json.Unmarshal(k.stored, k.options.Lineage))
	}
	require.Equal(k.t, want, string(newTopic(k.t, k.options).change(key, value).Identity))
	if k.options.Lineage.Changed {
		var err error
		k.stored, err = json.Marshal(k.options.Lineage)
		require.NoError(k.t, err)
	}
}

func TestAKeyKeepsItsIdentityAsItsSchemaEvolvesInEitherDirection(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	avro := func(fields string) string { return m.register("", avroFields(fields)) }
	proto := func(message string) string { return m.register("PROTOBUF", proto3+message) + "\x00" }
	added := avro(`{"name":"zone","type":"string","default":"eu"},{"name":"id","type":"long"},{"name":"n","type":"int","default":3}`)
	for title, test := range map[string]struct{ old, new, other, wantOld, wantNew string }{
		"Avro adds defaults": {
			avro(`{"name":"id","type":"int"}`) + avroLong(7), added + avroBytes("eu") + avroLong(7) + avroLong(3),
			added + avroBytes("us") + avroLong(7) + avroLong(3), `{"id":"7"}`, `{"id":"7","n":"3","zone":"eu"}`,
		},
		"Avro renames": {
			avro(`{"name":"id","type":"int"}`) + avroLong(7), avro(`{"name":"user","type":"int","aliases":["id"]}`) + avroLong(7),
			avro(`{"name":"order","type":"int"}`) + avroLong(7), `{"id":"7"}`, `{"user":"7"}`,
		},
		"Protobuf adds and renames": {
			proto(`message K { int32 id = 1; }`) + "\x08\x07",
			proto(`message K { string zone = 2; int64 user = 1; repeated int32 more = 3; }`) + "\x08\x07",
			proto(`message Order { int32 order = 1; }`) + "\x08\x07", `{"id":"7"}`, `{"more":[],"user":"7","zone":""}`,
		},
	} {
		t.Run(title, func(t *testing.T) {
			options := decode.Options{Mode: "upsert", ValueFormat: "raw", KeyFormat: "registry", Registry: m.Registry}
			for want, keys := range map[string][]string{test.wantOld: {test.old, test.new}, test.wantNew: {test.new, test.old}} {
				k := &keyed{t: t, options: options}
				k.is(want, keys[0], "v")
				k.is(want, keys[1], "v")
				k.is(want, keys[0], absent)
				require.NotEqual(t, want, string(newTopic(t, k.options).change(test.other, "v").Identity))
			}
		})
	}
}

func TestOnlyAColumnThatIsGoneFromTheSameTableIsTakenForRenamed(t *testing.T) {
	t.Parallel()
	of := func(table, row string) string {
		return `{"op":"u","source":{"table":"` + table + `"},"after":` + row + `}`
	}
	k := &keyed{t: t, options: debeziumIn("json")}
	k.is(`{"user":"1"}`, `{"user":1}`, of("users", `{"user":1}`))
	k.is(`{"order":"1"}`, `{"order":1}`, absent)
	k.is(`{"order":"1"}`, `{"order":1}`, of("orders", `{"order":1}`))
	k.is(`{"user":"1"}`, `{"person":1}`, of("users", `{"person":1}`))
	k.is(`{"user":"1"}`, `{"person":1}`, absent)
	k.is(`{"code":"1"}`, `{"code":1}`, of("users", `{"person":2,"code":1}`))
}

func TestAnUnwrappedKeyOfDebeziumsFollowsARenamedColumn(t *testing.T) {
	t.Parallel()
	key := func(typeName, field string) string {
		return fmt.Sprintf(`{"schema":{"type":"struct","name":%q,"fields":[{"field":%q,"type":"int32","default":0}]},"payload":{%[2]q:1}}`,
			typeName, field)
	}
	k := &keyed{t: t, options: decode.Options{Topic: "my-shop.public.users", Mode: "upsert", ValueFormat: "connect", KeyFormat: "connect"}}
	k.is(`{"id":"1"}`, key("my_shop.public.users.Key", "id"), `{"id":1}`)
	k.is(`{"id":"1"}`, key("my_shop.public.users.Key", "user"), absent)
	k.is(`{"user":"1"}`, key("acme.Key", "user"), `{}`)
	k.is(`{"order":"1"}`, key("acme.Key", "order"), `{}`)
}

func TestALineageStopsGrowingAndKeysStayApart(t *testing.T) {
	t.Parallel()
	k := &keyed{t: t, options: debeziumIn("json")}
	for n := range 40 {
		field := strings.Repeat("f", 2000) + fmt.Sprint(n%30)
		k.is(`{"`+field+`":"1"}`, `{"`+field+`":1}`, fmt.Sprintf(`{"op":"d","source":{"table":"t%d"}}`, n%30))
	}
	require.Less(t, len(k.stored), 64<<10)
}
