package layout

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor = regexp.MustCompile(`[^\p{L}\p{N}_ -]`)
	// docsPath matches a path from the top of the repository, also after "./" or "../", but not inside a URL.
	docsPath = regexp.MustCompile(`(?m)(?:^|[^\w/]|\./)(docs/[\w./-]*\w(?:#[\w-]+)?)`)
)

func TestEveryLinkLeadsToAFileAndAHeading(t *testing.T) {
	for name, text := range textFiles(t) {
		for _, target := range linksOf(name, text) {
			assertResolves(t, name, target)
		}
	}
}

func TestEveryPathIntoTheDocsExists(t *testing.T) {
	for name, text := range textFiles(t) {
		for _, match := range docsPath.FindAllStringSubmatch(text, -1) {
			assertResolves(t, name, match[1])
		}
	}
}

// linksOf returns the relative links of a Markdown file, as paths from the top of the repository.
func linksOf(name, text string) (targets []string) {
	if path.Ext(name) != ".md" {
		return nil
	}
	prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(text, ""), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		switch target := match[1]; {
		case strings.HasPrefix(target, "#"):
			targets = append(targets, name+target)
		case !strings.Contains(target, "://"):
			targets = append(targets, path.Join(path.Dir(name), target))
		}
	}
	return targets
}

func assertResolves(t *testing.T, from, target string) {
	t.Helper()
	file, anchor, anchored := strings.Cut(target, "#")
	_, err := os.Stat(path.Join(root, file))
	if !assert.NoError(t, err, "%s refers to %s", from, target) || !anchored {
		return
	}
	page, err := os.ReadFile(path.Join(root, file))
	require.NoError(t, err, "%s refers to %s", from, target)
	assert.Contains(t, anchorsOf(string(page)), anchor, "%s refers to %s", from, target)
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

// textFiles reads the pages, sources and scripts of the repository, by their paths from its top.
func textFiles(t *testing.T) map[string]string {
	t.Helper()
	folders := slices.Concat(layers, []string{"docs", ".ci"})
	kinds := []string{"", ".md", ".go", ".sh", ".py", ".js", ".html", ".yml", ".yaml", ".properties", ".service"}
	texts := map[string]string{}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		top, _, _ := strings.Cut(name, "/")
		if entry.IsDir() && (!slices.Contains(folders, top) || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		if !entry.Type().IsRegular() || !slices.Contains(kinds, path.Ext(name)) {
			return nil
		}
		text, err := os.ReadFile(path.Join(root, name))
		texts[name] = string(text)
		return err
	})
	require.NoError(t, err)
	require.Contains(t, texts, "README.md")
	return texts
}
