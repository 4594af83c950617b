package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/agnivade/levenshtein"
)

const (
	// longestKey bounds the names that are compared, as that costs the product of the lengths.
	longestKey = 100
	// shortKeyLetters is the length up to which a key is two slips away from innocent names, as
	// broker.id is from brokers. Only one slip counts in such a key.
	shortKeyLetters = 11
)

// realKeys lists, sorted, the keys of which a misspelling stops start-up: Tarn's and Kafka's.
var realKeys = sync.OnceValue(func() []string {
	names := slices.Concat(sortedKeys(brokerKeysByName), ignoredFixed, ignoredDynamic, sortedKeys(unsafeToIgnore))
	slices.Sort(names)
	return slices.Compact(names)
})

// unitWords are what people write at the end of a key for a time or a size.
var unitWords = strings.Fields(`ms millis s sec secs second seconds min mins minute minutes h hr hrs hour hours
	day days time period bytes size kb mb gb`)

// otherWords has what people write in the place of a key's word.
var otherWords = map[string][]string{
	"dir":    {"directory", "folder"},
	"dirs":   {"directories", "folders"},
	"max":    {"maximum"},
	"min":    {"minimum"},
	"num":    {"number"},
	"log":    {"logs"},
	"enable": {"enabled"},
}

// everydayNames has what people call a key, where that is too far from its name to count as a slip.
var everydayNames = map[string]string{
	"replication.factor": "default.replication.factor",
	"min.isr":            "min.insync.replicas",
}

// keyFault is an error about a key whose name may be unfit to appear in the message.
type keyFault struct{ key, text string }

func (f keyFault) Error() string { return f.text }

// checkNotANearMiss is for a key that is not in the table. It refuses one that was evidently meant to
// be a real key: ignored, it would leave that setting at its default.
func checkNotANearMiss(name string) error {
	if slices.Contains(realKeys(), name) || isRetired(name) || isForeign(name) {
		return nil
	}
	if name == "export" || strings.HasPrefix(name, "export ") {
		return keyFault{name, "a line begins with export, as in a shell script: write key=value, as in log.dirs=/var/lib/tarn"}
	}
	if key := topicKeysByName[name]; key != nil {
		if len(key.synonyms) == 0 {
			return keyFault{name, name + " is a topic config: set it on the topic"}
		}
		return keyFault{name, name + " is a topic config; did you mean " + key.synonyms[0].key.name + "?"}
	}
	if meant, odd := keyWithOddCharacter(name); meant != "" {
		return keyFault{name, fmt.Sprintf("%s is written with the character %U in or beside it, "+
			"which makes it another key: type the line again", meant, odd)}
	}
	if meant := cmp.Or(everydayNames[name], keyMeantBy(name), listenerKeyMeantBy(name)); meant != "" {
		return keyFault{name, shownName(name) + " is not a setting; did you mean " + meant + "?"}
	}
	// Nobody else has keys under these.
	if strings.HasPrefix(name, "tarn.") || isBucketKey(name) {
		return keyFault{name, shownName(name) + " is not a setting" + suggest(name, realKeys())}
	}
	return nil
}

// keyWithOddCharacter finds the real key in a name that has characters outside printable ASCII, as
// text that was pasted from a web page has. It returns the first such character too.
func keyWithOddCharacter(name string) (meant string, odd rune) {
	isOdd := func(r rune) bool { return r < ' ' || r > '~' }
	at := strings.IndexFunc(name, isOdd)
	if at < 0 {
		return "", 0
	}
	odd = []rune(name[at:])[0]
	pieces := strings.FieldsFunc(name, isOdd)
	if len(pieces) == 0 || strings.HasPrefix(pieces[0], "#") || strings.HasPrefix(pieces[0], "!") {
		return "", 0 // A blank line or a comment, indented with such a character.
	}
	// Where the character stands for the equals sign, the first piece is the key and the rest its value.
	for _, candidate := range []string{strings.Join(pieces, ""), pieces[0]} {
		if keyNamed(candidate) != nil {
			return candidate, odd
		}
	}
	return cmp.Or(keyMeantBy(name), keyMeantBy(pieces[0])), odd
}

// keyMeantBy returns the real key that a name is a near miss of, or "".
func keyMeantBy(name string) string {
	if len(name) > longestKey || strings.HasPrefix(strings.TrimLeftFunc(name, isInvisible), "#") {
		return ""
	}
	words := wordsOf(name)
	if len(words) > 1 && isCfgMisspelt(words[0]) {
		words = words[1:]
	}
	if meant := keySpeltLike(strings.Join(words, "")); meant != "" {
		return meant
	}
	for _, key := range realKeys() {
		if isReworded(words, wordsOf(key)) {
			return key
		}
	}
	for _, resembles := range []func(name, key []string) bool{isShortFor, isSpeltOut, isShortAndReworded} {
		for _, key := range sortedKeys(brokerKeysByName) {
			if resembles(words, wordsOf(key)) {
				return key
			}
		}
	}
	return ""
}

// isCfgMisspelt matches the word that a variable's name begins with after a slip such as KAFKA_CGF_.
func isCfgMisspelt(word string) bool { return haveSameItems([]rune(word), []rune("cfg")) }

// keySpeltLike returns the real key whose letters are nearest to these, if few slips of the hand lie
// between them. Case and punctuation do not count.
func keySpeltLike(letters string) string {
	meant, fewest := "", 3
	for _, key := range realKeys() {
		right := strings.Join(wordsOf(key), "")
		if letters == "kafka"+right || letters == "kafkacfg"+right { // A variable's name, in a file.
			return key
		}
		slips := levenshtein.ComputeDistance(letters, right)
		if slips >= fewest {
			continue
		}
		swapped := haveSameItems([]rune(letters), []rune(right))
		if slips <= 1 || swapped || len(right) > shortKeyLetters {
			meant, fewest = key, slips
		}
	}
	return meant
}

// isReworded reports whether a name has a key's words in another order, with another unit or one too
// many, or without one of them. The first word may not be missing: what remains is too often somebody's own key.
func isReworded(name, key []string) bool {
	last := len(key) - 1
	switch {
	case haveSameItems(name, key):
		return true
	case len(name) == len(key):
		return slices.Equal(name[:last], key[:last]) &&
			slices.Contains(unitWords, name[last]) && slices.Contains(unitWords, key[last])
	case len(name) == len(key)+1:
		return slices.Equal(name[:last], key[:last]) && slices.Contains(unitWords, name[last]) && name[last+1] == key[last]
	case len(name) == last && len(name) >= 2:
		for missing := 1; missing <= last; missing++ {
			if slices.Equal(name, slices.Concat(key[:missing], key[missing+1:])) {
				return true
			}
		}
	}
	return false
}

// isShortFor reports whether a name is a key without the words that say least: a leading "log" or
// "controller", or a final "class.name".
func isShortFor(name, key []string) bool {
	if len(name) >= 2 && beginsWithSection(key) && slices.Equal(name, key[1:]) {
		return true
	}
	stem, namesClass := strings.CutSuffix(strings.Join(key, ""), "classname")
	return namesClass && levenshtein.ComputeDistance(strings.Join(name, ""), stem) <= 1
}

// isShortAndReworded matches a key that lacks its leading word, and has another order or unit too.
func isShortAndReworded(name, key []string) bool {
	return len(name) >= 2 && len(name) == len(key)-1 && beginsWithSection(key) && isReworded(name, key[1:])
}

func beginsWithSection(key []string) bool { return key[0] == "log" || key[0] == "controller" }

// isSpeltOut reports whether a name is a key with other words for some of the key's own.
func isSpeltOut(name, key []string) bool {
	return slices.EqualFunc(name, key, func(written, right string) bool {
		return written == right || slices.Contains(otherWords[right], written)
	})
}

// listenerKeyMeantBy is keyMeantBy for listener.name.<listener>.<key>, where the slip may be in the
// prefix or in the key.
func listenerKeyMeantBy(name string) string {
	parts := strings.Split(strings.ToLower(name), ".")
	if len(name) > 2*longestKey || len(parts) < 3 || levenshtein.ComputeDistance(parts[0], "listener") > 2 {
		return ""
	}
	owner := 1
	if levenshtein.ComputeDistance(parts[1], "name") <= 2 {
		owner = 2
	}
	var guess string
	for start := owner + 1; start < len(parts); start++ {
		prefix := listenerPrefix + strings.Join(parts[owner:start], ".") + "."
		bare := strings.Join(parts[start:], ".")
		if prefix+bare == name && slices.Contains(realKeys(), bare) {
			return "" // Kafka lets a listener have many keys that Tarn ignores.
		}
		if meant := keyMeantBy(bare); guess == "" && keyNamed(prefix+meant) != nil {
			guess = prefix + meant
		}
	}
	return guess
}

// wordsOf returns the runs of letters and digits in a name, in lower case.
func wordsOf(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
}

func haveSameItems[T cmp.Ordered](a, b []T) bool {
	return len(a) == len(b) && slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// isInvisible matches blanks, and the characters that take no room at all, such as a byte order mark.
func isInvisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }
