//go:build compat && lake

package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestSparkReadsAndCompactsTheTableOfADatabase(t *testing.T) {
	l, want := followDatabase(t)
	inSpark := startSpark(t).attach(l)
	table := "tarn.default." + customersTable
	query := selectCustomers(table, map[string]string{"text": "CAST(%s AS STRING)", "micros": "unix_micros(CAST(%s AS TIMESTAMP))"})
	read := func() []tableRow { return inSpark.query("", step{"sql": query})[0] }
	awaitRows(t, want, read)
	inSpark.query("", step{"sql": "CALL tarn.system.rewrite_data_files(table => 'default." + customersTable + "', options => map('rewrite-all', 'true'))"})
	requireRows(t, want, read())
}

func TestTrinoReadsTheTableOfADatabase(t *testing.T) {
	l, want := followDatabase(t)
	trino := startTrino(l)
	query := selectCustomers(`tarn."default".`+customersTable, map[string]string{
		"text": "CAST(%s AS VARCHAR)", "hex": "lower(to_hex(%s))",
		"micros": "date_diff('second', TIMESTAMP '1970-01-01 00:00:00', CAST(date_trunc('second', %[1]s) AS TIMESTAMP)) * 1000000" +
			" + CAST(substr(CAST(%[1]s AS VARCHAR), 21, 6) AS BIGINT)",
	})
	awaitRows(t, want, func() []tableRow {
		rows, err := askTrino(trino, query)
		require.NoError(t, err)
		return rows
	})
}

// startTrino returns the URL of a server that has the manual's catalog.
func startTrino(l lakehouse) string {
	t, dir, address := l.t, l.t.TempDir(), tarntest.FreeAddr(l.t)
	_, port, _ := net.SplitHostPort(address)
	config := []string{
		"node.environment=test", "node.bind-ip=127.0.0.1", "node.internal-address=127.0.0.1",
		"http-server.http.port=" + port, "discovery.uri=http://" + address,
	}
	catalog := strings.NewReplacer("http://127.0.0.1:8080/iceberg", l.catalog,
		"http://127.0.0.1:9000", l.Settings(1)["ursa.storage.s3.endpoint"]).Replace(example(t, "guides/tables.md", "### Trino"))
	require.NoError(t, errors.Join(os.MkdirAll(filepath.Join(dir, "etc", "catalog"), 0o755),
		os.WriteFile(filepath.Join(dir, "etc", "config.properties"), []byte(strings.Join(config, "\n")), 0o600),
		os.WriteFile(filepath.Join(dir, "etc", "catalog", "tarn.properties"), []byte(catalog), 0o600)))
	server := peers.Trino(t.Context(), dir)
	server.Env = []string{
		"HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=" + l.accessKey, "AWS_SECRET_ACCESS_KEY=" + l.secretKey,
	}
	startServer(t, server)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		_, err := askTrino("http://"+address, "SHOW SCHEMAS FROM tarn")
		require.NoError(t, err)
	}, patience/2, time.Second)
	return "http://" + address
}

// askTrino follows a statement through the pages of its result.
func askTrino(server, statement string) (rows []tableRow, err error) {
	request, err := http.NewRequest(http.MethodPost, server+"/v1/statement", strings.NewReader(statement))
	for err == nil {
		var page trinoPage
		if page, err = readTrinoPage(request); err != nil {
			break
		}
		for _, values := range page.Data {
			row := tableRow{}
			for i, column := range page.Columns {
				row[column.Name] = values[i]
			}
			rows = append(rows, row)
		}
		if page.NextURI == "" {
			break
		}
		request, err = http.NewRequest(http.MethodGet, page.NextURI, nil)
	}
	return rows, err
}

type trinoPage struct {
	NextURI string
	Columns []struct{ Name string }
	Data    [][]any
	Error   *struct{ Message string }
}

func readTrinoPage(request *http.Request) (page trinoPage, err error) {
	request.Header.Set("X-Trino-User", "test")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return page, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return page, fmt.Errorf("%s: %s", response.Status, body)
	}
	decoder := json.NewDecoder(response.Body)
	decoder.UseNumber()
	if err := decoder.Decode(&page); err != nil || page.Error == nil {
		return page, err
	}
	return page, errors.New(page.Error.Message)
}
