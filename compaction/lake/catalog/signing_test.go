package catalog_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// assertSigned works a request's signature out from what has arrived, as AWS does.
func assertSigned(t *testing.T, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	again, _ := http.NewRequest(r.Method, "http://"+r.Host+r.RequestURI, nil)
	again.ContentLength = r.ContentLength
	_, signed, _ := strings.Cut(r.Header.Get("Authorization"), "SignedHeaders=")
	signed, _, _ = strings.Cut(signed, ",")
	for name := range strings.SplitSeq(signed, ";") {
		if name != "host" && name != "content-length" {
			again.Header.Set(name, r.Header.Get(name))
		}
	}
	at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	keys := aws.Credentials{AccessKeyID: "access", SecretAccessKey: "secret", SessionToken: "token"}
	assert.NoError(t, v4.NewSigner().SignHTTP(r.Context(), keys, again, fmt.Sprintf("%x", sha256.Sum256(body)), "glue", "eu-west-1", at))
	assert.Equal(t, again.Header.Get("Authorization"), r.Header.Get("Authorization"), r.RequestURI)
}

func TestRequestsToACatalogInAWSAreSignedAsTheyAreSent(t *testing.T) {
	for _, asksForSigV4 := range []bool{false, true} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests.Add(1)
			assertSigned(t, r)
			w.Header().Set("Content-Type", "application/json")
			switch {
			case r.URL.Path == "/iceberg/v1/config":
				fmt.Fprintf(w, `{"defaults":{"rest.sigv4-enabled":"%t"},"overrides":{"prefix":"catalogs/1%%3As3%%2Flake"}}`, asksForSigV4)
			case r.Method == http.MethodPost:
				assert.Equal(t, "/iceberg/v1/catalogs/1%3As3%2Flake/namespaces", r.RequestURI)
				fmt.Fprint(w, "{}")
			default:
				w.WriteHeader(http.StatusNotFound)
				fmt.Fprint(w, `{"error":{"code":404,"type":"NoSuchTableException","message":"none"}}`)
			}
		}))
		t.Cleanup(server.Close)
		values, _, err := settings.Load(settings.Sources{Flags: []string{
			"log.dirs=/data", "ursa.storage.enable=true", "ursa.storage.backend.type=S3", "ursa.storage.s3.bucket=acme",
			"ursa.storage.s3.region=eu-west-1", "ursa.storage.s3.access.key=access", "ursa.storage.s3.secret.key=secret",
			"ursa.storage.s3.session.token=token", "tarn.iceberg.catalog=rest", "tarn.iceberg.catalog.name=1:s3/lake",
			"tarn.iceberg.catalog.uri=" + server.URL + "/iceberg", "tarn.iceberg.catalog.sigv4.service=glue",
		}})
		require.NoError(t, err)

		outside := catalog.Open(values, catalog.Raft{}, nil)
		require.NoError(t, outside.CreateNamespace(t.Context(), catalog.Name{"n"}, nil))
		_, err = outside.Load(t.Context(), catalog.Name{"n", "t"})
		require.ErrorIs(t, err, catalog.ErrNoTable)
		require.EqualValues(t, 3, requests.Load())
	}
}

func TestGlueIsToldWhereATableGoesAndS3TablesIsNot(t *testing.T) {
	for settingsOfCatalog, want := range map[string]string{
		"sigv4.service=glue tarn.iceberg.warehouse=s3://lake/tables":       "s3://lake/tables/n/t-",
		"sigv4.service=glue tarn.iceberg.catalog.name=1:s3tablescatalog/b": "",
		"sigv4.service=s3tables": "",
	} {
		locations := make(chan string, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				var request struct{ Location string }
				assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
				locations <- strings.TrimRight(request.Location, "abcdefghijklmnopqrstuvwxyz234567")
				w.WriteHeader(http.StatusConflict)
			}
			fmt.Fprint(w, "{}")
		}))
		t.Cleanup(server.Close)
		values, _, err := settings.Load(settings.Sources{Flags: strings.Fields(
			"log.dirs=/data ursa.storage.enable=true ursa.storage.backend.type=S3 ursa.storage.s3.bucket=acme " +
				"ursa.storage.s3.access.key=a ursa.storage.s3.secret.key=s tarn.iceberg.catalog=rest " +
				"tarn.iceberg.catalog.uri=" + server.URL + " tarn.iceberg.catalog." + settingsOfCatalog)})
		require.NoError(t, err)

		outside := catalog.Open(values, catalog.Raft{}, catalog.NewWarehouse(nil, "", "s3://lake/tables", time.Minute))
		_, err = outside.Create(t.Context(), catalog.Name{"n", "t"}, catalog.Definition{Schema: iceberg.NewSchema(0), Spec: iceberg.UnpartitionedSpec})
		require.ErrorIs(t, err, catalog.ErrTableExists)
		require.Equal(t, want, <-locations, settingsOfCatalog)
	}
}
