package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// trailingComment matches the start of what looks like a comment after a value, and is part of it.
var trailingComment = regexp.MustCompile(`\s#`)

// checkVisible refuses a value with a character that takes no room, which would make it another
// directory or user than the one that it shows. Some scripts need the two joiners, and a secret may be anything.
func (d *definition) checkVisible(text string) error {
	for _, r := range text {
		if unicode.Is(unicode.Cf, r) && !unicode.Is(unicode.Join_Control, r) && !d.syntax.sensitive() {
			return fmt.Errorf("%s has the invisible character %U in its value: type the line again", d.name, r)
		}
	}
	return nil
}

// checkPlainPlace refuses quotes or a comment in the name of a place for data. Any text is a valid
// name, so the node would make that place and use it.
func (k *brokerKey) checkPlainPlace(text string) error {
	places := []*brokerKey{
		LogDirs.entry, MetadataLogDir.entry, UrsaStoragePath.entry, UrsaStorageCompactionPrefix.entry, BrokerRack.entry,
	}
	switch {
	case !slices.Contains(places, k):
		return nil
	case strings.IndexAny(text, `"'“‘`) == 0:
		return fmt.Errorf("%s starts with a quote, which would be part of the name: remove the quotes", k.name)
	case trailingComment.MatchString(text):
		return fmt.Errorf("%s has a # after a blank, which would be part of the name: give a comment its own line", k.name)
	}
	return nil
}
