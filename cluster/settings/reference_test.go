package settings

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheReferenceListsEveryRefusedKey(t *testing.T) {
	_, refused, _ := strings.Cut(Reference(), "\n## Refused\n")
	for _, name := range append(sortedKeys(refusedSecurity), sortedKeys(unsafeToIgnore)...) {
		require.Contains(t, refused, "\n| "+code(name))
	}
}

func TestTheReferenceSaysWhenAChoiceMayBeEmpty(t *testing.T) {
	for _, key := range brokerKeys {
		if strings.HasPrefix(key.syntax.accepts, "one of ") {
			_, err := key.syntax.parse("")
			require.Equal(t, err == nil, strings.HasSuffix(key.values(), "or empty"), key.name)
		}
	}
}

func TestTheReferenceKeepsTheOrderInWhichKeysAreWritten(t *testing.T) {
	files, err := filepath.Glob("*_keys.go")
	require.NoError(t, err)
	page, last, definition := Reference(), map[string]int{}, regexp.MustCompile(`define\((\w+), "([^"]+)"`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range definition.FindAllStringSubmatch(string(source), -1) {
			section, at := match[1], strings.Index(page, "\n| "+code(match[2]))
			require.Greater(t, at, last[section], match[2])
			last[section] = at
		}
	}
	require.NotEmpty(t, last)
}
