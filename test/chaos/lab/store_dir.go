package lab

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tarnlog/tarn/storage/object"
)

// dirServer answers the four S3 requests that Tarn makes, from a folder for each bucket. It checks
// no signature.
type dirServer struct{ root string }

func (d dirServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if !filepath.IsLocal(bucket) || (key != "" && !filepath.IsLocal(key)) {
		writeS3Error(w, http.StatusBadRequest, "InvalidURI")
		return
	}
	dir := filepath.Join(d.root, bucket)
	w.Header().Set("ETag", `"unchecked"`)
	var err error
	switch {
	case r.Method == http.MethodGet && key == "":
		err = listObjects(w, r, object.NewDir(dir))
	case r.Method == http.MethodGet:
		err = getObject(w, r, filepath.Join(dir, key))
	case r.Method == http.MethodPut:
		err = putObject(r.Body, filepath.Join(dir, key))
	case r.Method == http.MethodDelete:
		if err = removeAll(filepath.Join(dir, key)); err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
	default:
		writeS3Error(w, http.StatusNotImplemented, "NotImplemented")
	}
	if os.IsNotExist(err) && r.Method == http.MethodGet {
		writeS3Error(w, http.StatusNotFound, "NoSuchKey")
	} else if err != nil {
		writeS3Error(w, http.StatusInternalServerError, "InternalError")
	}
}

// putObject makes an object appear whole. It syncs nothing, as no fault harms the store's disk.
func putObject(body io.Reader, path string) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".upload")
	if err != nil {
		return err
	}
	defer draft.Close()
	if _, err := draft.Write(data); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func getObject(w http.ResponseWriter, r *http.Request, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Now(), file)
	return nil
}

// listObjects answers ListObjectsV2 in one page.
func listObjects(w http.ResponseWriter, r *http.Request, bucket object.Store) error {
	type folder struct{ Prefix string }
	type listed struct {
		Key          string
		Size         int64
		LastModified time.Time
	}
	var result struct {
		XMLName        xml.Name `xml:"ListBucketResult"`
		Contents       []listed
		CommonPrefixes []folder
	}
	prefix, delimiter := r.FormValue("prefix"), r.FormValue("delimiter")
	err := bucket.List(r.Context(), prefix, func(info object.Info) error {
		name, _, nested := strings.Cut(strings.TrimPrefix(info.Key, prefix), delimiter)
		parent := folder{prefix + name + delimiter}
		switch {
		case info.Key <= r.FormValue("start-after"):
		case delimiter == "" || !nested:
			result.Contents = append(result.Contents, listed{info.Key, info.Size, info.Modified.UTC()})
		case !slices.Contains(result.CommonPrefixes, parent):
			result.CommonPrefixes = append(result.CommonPrefixes, parent)
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortFunc(result.Contents, func(a, b listed) int { return strings.Compare(a.Key, b.Key) })
	return xml.NewEncoder(w).Encode(result)
}

func writeS3Error(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, http.StatusText(status))
}
