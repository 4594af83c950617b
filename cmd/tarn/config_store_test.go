package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/objecttest"
	"github.com/tarnlog/tarn/storage/object/probe"
)

func checkStore(t *testing.T, given ...string) (string, error) {
	args := []string{"config", "check", "--store", "--set", "log.dirs=" + t.TempDir()}
	for _, each := range given {
		if strings.Contains(each, "=") {
			args = append(args, "--set")
		}
		args = append(args, each)
	}
	return run(args...)
}

// serveBucket starts an S3 bucket for one object, which denies one kind of call. It returns its settings.
func serveBucket(t *testing.T, denied probe.Call) []string {
	var mu sync.Mutex
	var key, content string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		call := map[string]probe.Call{"PUT": probe.Write, "GET": probe.Read, "DELETE": probe.Delete}[r.Method]
		if r.URL.Query().Has("list-type") {
			call = probe.List
		}
		switch {
		case call == denied:
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
		case call == probe.Write:
			body, _ := io.ReadAll(r.Body)
			key, content = strings.TrimPrefix(r.URL.Path, "/bucket/"), string(body)
		case call == probe.List:
			fmt.Fprintf(w, "<ListBucketResult><Contents><Key>%s</Key></Contents></ListBucketResult>", key)
		case call == probe.Delete:
			key = ""
			w.WriteHeader(http.StatusNoContent)
		case key == "":
			http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
		default:
			http.ServeContent(w, r, key, time.Now(), strings.NewReader(content))
		}
	}))
	t.Cleanup(server.Close)
	return []string{
		"ursa.storage.enable=true", "ursa.storage.backend.type=S3", "ursa.storage.s3.bucket=bucket",
		"ursa.storage.s3.endpoint=" + server.URL, "ursa.storage.s3.access.key=access", "ursa.storage.s3.secret.key=hunter2",
	}
}

func TestCheckingTheStoreNamesThePermissionThatIsMissing(t *testing.T) {
	for denied, permission := range map[probe.Call]string{
		probe.Write: "s3:PutObject", probe.Read: "s3:GetObject", probe.List: "s3:ListBucket", probe.Delete: "s3:DeleteObject",
	} {
		out, err := checkStore(t, serveBucket(t, denied)...)
		require.EqualError(t, err, "the object store fails these calls: "+string(denied))
		require.Regexp(t, `failed +`+string(denied)+` +s3://bucket/ +needs `+permission, out)
		require.Equal(t, denied == probe.Write, strings.Contains(out, "skipped"), out)
		require.Equal(t, denied == probe.Delete, strings.Contains(out, "by hand"), out)
		require.NotContains(t, out, "hunter2")
	}
	_, err := checkStore(t, serveBucket(t, "")...)
	require.NoError(t, err)
}

func TestCheckingTheStoreTriesEveryPlaceAndLeavesNoObject(t *testing.T) {
	root := t.TempDir()
	out, err := checkStore(t, "--json", "ursa.storage.enable=true", "ursa.storage.path="+filepath.Join(root, "wal"),
		"ursa.storage.compaction.prefix="+filepath.Join(root, "cold"), "tarn.iceberg.warehouse=file://"+filepath.Join(root, "lake"))
	require.NoError(t, err)
	var report struct{ Store []storeTrial }
	require.NoError(t, json.Unmarshal([]byte(out), &report))
	require.Len(t, report.Store, 12)
	for i, trial := range report.Store {
		require.Equal(t, "the folder "+filepath.Join(root, []string{"wal", "cold", "lake"}[i/4]), trial.Place)
		require.Equal(t, trialOK, trial.Status)
	}
	require.Empty(t, objecttest.Listing(t, object.NewDir(root), ""))
}

func TestCheckingTheStoreNeedsOneThatIsRightlySet(t *testing.T) {
	_, err := checkStore(t)
	require.ErrorContains(t, err, "ursa.storage.enable is not true")

	out, err := checkStore(t, append(serveBucket(t, ""), "num.partitions=0")...)
	require.ErrorContains(t, err, "would not start")
	require.NotContains(t, out, "CALL")
}

func TestCheckingTheStoreTellsWrongKeysFromAMissingGrant(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "<Error><Code>SignatureDoesNotMatch</Code></Error>", http.StatusForbidden)
	}))
	defer server.Close()
	out, err := checkStore(t, append(serveBucket(t, ""), "ursa.storage.s3.endpoint="+server.URL)...)
	require.Error(t, err)
	require.Contains(t, out, "the credentials are wrong")
	require.NotContains(t, out, "needs s3:")
}

func TestCheckingTheStoreFindsAPlaceThatTablesCannotUse(t *testing.T) {
	odd := filepath.Join(t.TempDir(), "a b")
	out, err := checkStore(t, "ursa.storage.enable=true", "ursa.storage.path="+odd)
	require.NoError(t, err, "topics can use it")
	require.Regexp(t, "skipped +tables .* must escape", out)

	_, err = checkStore(t, "ursa.storage.enable=true", "ursa.storage.path="+t.TempDir(), "tarn.iceberg.warehouse=file://"+odd)
	require.EqualError(t, err, "the object store fails these calls: tables")
}
