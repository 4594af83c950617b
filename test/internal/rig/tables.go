package rig

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
	"github.com/tarnlog/tarn/protocol/iceberg"
	"github.com/tarnlog/tarn/test/tarntest"
)

const TableOn, JsonValues = "iceberg.enable=true", "iceberg.value.format=json"

// WithTables is briskly, for tables too.
func WithTables(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	return Briskly(t, append([]tarntest.Option{tarntest.Set("tarn.iceberg.commit.interval.ms", "100")}, options...)...)
}

func Numbered(numbers ...int) (values []string) {
	for _, n := range numbers {
		values = append(values, fmt.Sprintf(`{"n":%d}`, n))
	}
	return values
}

// OutsideCatalog is a REST catalog apart from any cluster, which can be made to fail.
type OutsideCatalog struct {
	URL, Dir          string
	Down, LoseReplies atomic.Bool
}

func StartOutsideCatalog(t *testing.T) *OutsideCatalog {
	o := &OutsideCatalog{Dir: t.TempDir()}
	builtin, _ := catalogtest.New(o.Dir)
	routes := iceberg.Handler(iceberg.Config{Token: "sesame", Catalog: func() (*catalog.Builtin, error) { return builtin, nil }})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case o.Down.Load():
			http.Error(w, "down", http.StatusServiceUnavailable)
		case o.LoseReplies.Load() && r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/tables/"):
			routes.ServeHTTP(httptest.NewRecorder(), r)
			http.Error(w, "lost", http.StatusGatewayTimeout)
		default:
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	o.URL = server.URL + iceberg.Root
	return o
}

func (o *OutsideCatalog) Options() []tarntest.Option {
	return []tarntest.Option{
		tarntest.Set("tarn.iceberg.catalog", "rest"), tarntest.Set("tarn.iceberg.catalog.uri", o.URL),
		tarntest.Set("tarn.iceberg.catalog.token", "sesame"), tarntest.Set("tarn.iceberg.warehouse", "file://"+o.Dir),
	}
}

// settings returns what a node needs to write to the catalog.
func (o *OutsideCatalog) settings() map[string]string {
	return map[string]string{
		"tarn.iceberg.catalog": "rest", "tarn.iceberg.catalog.uri": o.URL,
		"tarn.iceberg.catalog.token": "sesame", "tarn.iceberg.warehouse": "file://" + o.Dir,
	}
}

func (o *OutsideCatalog) OptionsFor(id int) (options []tarntest.Option) {
	for key, value := range o.settings() {
		options = append(options, tarntest.SetFor(id, key, value))
	}
	return options
}

func (o *OutsideCatalog) RestartWith(c *tarntest.Cluster, id int) {
	for key, value := range o.settings() {
		c.Set(id, key, value)
	}
	c.Restart(id)
}
