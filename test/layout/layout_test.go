// Package layout checks the shape of the repository: what lies at its top, and who imports whom.
package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/tarnlog/tarn"
	root   = "../.."
)

// layers lists the top-level folders of code. Each may import only those before it.
var layers = []string{"storage", "quota", "cluster", "compaction", "actors", "protocol", "cmd", "test"}

// soleUsers maps a library to the one folder that may import it.
var soleUsers = map[string]string{
	"github.com/asynkron/protoactor-go": "actors",
	"github.com/hashicorp/raft":         "cluster/quorum",
	"github.com/hashicorp/raft-boltdb":  "cluster/quorum",
	"github.com/minio/minio-go":         "storage/object",
}

func TestTopLevelHoldsOnlyWhatIsListed(t *testing.T) {
	allowed := slices.Concat(layers, []string{"docs", "go.mod", "go.sum", "LICENSE", "CHANGELOG.md", "Makefile", "README.md"})
	generated := []string{"bin", "tarn-data"} // By make run; git ignores them.

	entries, err := os.ReadDir(root)
	require.NoError(t, err)
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, ".") && !slices.Contains(generated, name) {
			assert.Contains(t, allowed, name)
		}
	}
}

func TestFoldersImportOnlyEarlierFolders(t *testing.T) {
	for file, imports := range importsByFile(t) {
		for _, imported := range imports {
			if ours, ok := strings.CutPrefix(imported, module+"/"); ok && layer(ours) > layer(file) {
				t.Errorf("%s imports %s, which comes later in %v", file, ours, layers)
			}
		}
	}
}

func TestEachCoreLibraryHasOneUser(t *testing.T) {
	sources := importsByFile(t)
	for library, user := range soleUsers {
		used := false
		for file, imports := range sources {
			if slices.ContainsFunc(imports, func(imported string) bool { return within(imported, library) }) {
				used = true
				assert.True(t, within(file, user), "%s imports %s, which only %s may", file, library, user)
			}
		}
		assert.True(t, used, "nothing imports %s", library)
	}
}

func TestModuleReplacesNothing(t *testing.T) {
	text, err := os.ReadFile(path.Join(root, "go.mod"))
	require.NoError(t, err)
	assert.NotRegexp(t, `(?m)^replace\b`, string(text), "go install refuses a module with replace directives")
}

func layer(name string) int {
	top, _, _ := strings.Cut(name, "/")
	return slices.Index(layers, top)
}

func within(name, folder string) bool {
	return name == folder || strings.HasPrefix(name, folder+"/")
}

// importsByFile reads every Go file, so tests and files for other systems or build tags count too.
func importsByFile(t *testing.T) map[string][]string {
	t.Helper()
	imports := map[string][]string{}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() && layer(name) < 0 {
			return fs.SkipDir
		}
		if path.Ext(name) != ".go" {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(root, name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, err := strconv.Unquote(spec.Path.Value)
			if err != nil {
				return err
			}
			imports[name] = append(imports[name], imported)
		}
		return nil
	})
	require.NoError(t, err)
	require.NotEmpty(t, imports)
	return imports
}
