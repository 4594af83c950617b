package settings

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/auth"
)

// The statuses of a key.
const (
	Applied = "applied"
	Ignored = "ignored"
	Wrong   = "wrong"
)

// Verdict is what becomes of one key. It holds no secret.
type Verdict struct {
	Key    string `json:"key"` // Empty for a fault that is no single key's.
	Status string `json:"status"`
	Value  string `json:"value,omitempty"` // Only if it is applied.
	Note   string `json:"note,omitempty"`
}

// Check says what Load makes of each key that was given, sorted by key, and tries the key stores.
// Its error is for sources that cannot be read at all.
func Check(s Sources) ([]Verdict, error) {
	in, err := s.read()
	if err != nil {
		return nil, err
	}
	given := in.given
	values, notices, err := Load(s)
	if err == nil {
		err = values.checkStores()
	}
	names, causes := sortedKeys(given), map[string][]string{}
	for _, fault := range faultsIn(err) {
		name := firstNamed(fault.Error(), names)
		if about, ok := errors.AsType[keyFault](fault); ok {
			name = about.key
		}
		causes[name] = append(causes[name], fault.Error())
	}
	noticed := map[string]string{}
	for _, notice := range notices {
		noticed[notice.Key] = notice.Text
	}
	kept := maps.Clone(given)
	_ = resolveAliases(kept) // Load has reported it.

	var verdicts []Verdict
	for _, name := range names {
		v, key := Verdict{Key: shownName(name), Status: Applied}, keyNamed(name)
		switch {
		case name != "" && len(causes[name]) > 0:
			v.Status, v.Note = Wrong, strings.Join(causes[name], "; ")
		case noticed[name] != "":
			v.Status, v.Note = Ignored, noticed[name]
		case key == nil: // It describes a provider.
		case name == key.alias && kept[key.name] != given[name]:
			v.Status, v.Note = Ignored, name+" is another name for "+key.name+", which has its own value"
		case key.syntax.sensitive():
			v.Value = hidden
		default:
			v.Value = withoutUserInfo(key.syntax.canonical(given[name]))
			if reference.MatchString(given[name]) {
				v.Value = withoutUserInfo(strings.TrimSpace(given[name]))
			}
		}
		verdicts = append(verdicts, v)
	}
	for _, notice := range in.notices {
		verdicts = append(verdicts, Verdict{Key: notice.Key, Status: Ignored, Note: notice.Text})
	}
	for _, cause := range causes[""] {
		verdicts = append(verdicts, Verdict{Status: Wrong, Note: cause})
	}
	return verdicts, nil
}

// checkStores opens the key and trust stores, as a starting node does.
func (v *Values) checkStores() error {
	security, _ := v.Security() // Load has checked both.
	http, _ := v.HTTPSecurity()
	var configs []auth.TLSConfig
	for _, name := range sortedKeys(security.Listeners) {
		if l := security.Listeners[name]; l.Protocol.HasTLS() {
			configs = append(configs, l.TLS)
		}
	}
	if http.TLS != nil {
		configs = append(configs, *http.TLS)
	}
	var faults []error
	for _, config := range configs {
		_, err := auth.LoadCertificates(config, zerolog.Nop())
		if err == nil {
			continue
		}
		text := err.Error()
		for name, written := range v.provided {
			text = strings.Replace(text, " is "+v.static[name]+", ", " is "+strings.TrimSpace(written)+", ", 1)
		}
		if !slices.ContainsFunc(faults, func(known error) bool { return known.Error() == text }) { // Listeners share stores.
			faults = append(faults, errors.New(text))
		}
	}
	return errors.Join(faults...)
}

// firstNamed returns the first of the sorted names that a sentence has, or has by its newer name.
func firstNamed(sentence string, names []string) string {
	for _, word := range strings.FieldsFunc(sentence, func(r rune) bool { return strings.ContainsRune(` ,;:="`, r) }) {
		alias := cmp.Or(brokerKeysByName[word], &brokerKey{}).alias
		for _, name := range []string{word, alias} {
			if _, found := slices.BinarySearch(names, name); found && (strings.Contains(name, ".") || keyNamed(name) != nil) {
				return name
			}
		}
	}
	return ""
}
