package decode_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
)

func BenchmarkJSON(b *testing.B) {
	var orders []string
	for i := range 1000 {
		orders = append(orders, fmt.Sprintf(`{"id":%d,"time":"2026-01-02T03:04:%02dZ","status":"shipped","paid":true,`+
			`"total":%d.25,"customer":{"id":%d,"name":"Customer %[4]d","email":"customer%[4]d@example.com"},`+
			`"items":[{"sku":"A-%[1]d","count":2,"price":9.99},{"sku":"B-%[1]d","count":1,"price":120.5}],`+
			`"tags":["web","gift"],"note":null}`, 1_000_000+i, i%60, i, i*7))
	}
	b.Run("orders", func(b *testing.B) { benchmark(b, decodetest.NewRows(b, "json", nil, nil), orders) })
	b.Run("go-list", func(b *testing.B) {
		benchmark(b, decodetest.NewRows(b, "json", nil, nil), goJSON(b, "", "list", "-json", "std"))
	})
}

func benchmark(b *testing.B, rows decodetest.Values, texts []string) {
	var values [][]byte
	var size int64
	for _, text := range texts {
		values, size = append(values, []byte(text)), size+int64(len(text))
	}
	b.SetBytes(size)
	b.ReportAllocs()
	for b.Loop() {
		for _, value := range values {
			if err := rows.Add(b.Context(), value); err != nil {
				require.NoError(b, err)
			}
		}
		if rows.Bytes() > 16<<20 {
			_, arrays := rows.Finish()
			for _, values := range arrays {
				values.Release()
			}
		}
	}
}
