package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const hidden = "(hidden)"

var (
	// plausibleName matches what is safe to repeat as a key. The rest of a secret that was broken over
	// lines is read as keys too.
	plausibleName = regexp.MustCompile(`^([\w-]+(\.[\w-]*)+|[a-z_]{1,24})$`)
	// urlKey matches the keys that hold URLs, in which a mistake may leave a password anywhere.
	urlKey             = regexp.MustCompile(`\.(url|uri|endpoint|warehouse)$`)
	userInfoInSentence = regexp.MustCompile(`\w*://\S*@`)
	// azureURL has a container's name where other URLs have a user's.
	azureURL    = regexp.MustCompile(`^abfss://[a-z0-9-]+@[^@]*$`)
	leadingName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)+`)
)

// shownName returns a key from a file as messages may show it.
func shownName(name string) string {
	if plausibleName.MatchString(name) {
		return name
	}
	if len(name) <= longestKey && keySpeltLike(strings.Join(wordsOf(name), "")) != "" {
		return strconv.QuoteToASCII(name)
	}
	return "a key that may be part of a secret " + hidden
}

// shownFlag returns a malformed key=value without what may be its value.
func shownFlag(flag string) string {
	if name := leadingName.FindString(flag); name != flag {
		return name + "..."
	}
	return flag
}

func withoutUserInfo(text string) string {
	if !strings.Contains(text, "@") || azureURL.MatchString(text) {
		return text
	}
	return userInfo.ReplaceAllString(text, "://...@")
}

// shown returns a key's text as messages may show it.
func (d *definition) shown(text string) string {
	if d.syntax.sensitive() {
		return hidden
	}
	if address, query, hasQuery := strings.Cut(text, "?"); hasQuery && urlKey.MatchString(d.name) && !strings.Contains(query, "@") {
		text = address + "?..."
	}
	if at := strings.LastIndexByte(text, '@'); at >= 0 && urlKey.MatchString(d.name) && !userInfo.MatchString(text) {
		text = "..." + text[at:]
	}
	return quote(withoutUserInfo(text))
}

// scrub takes out of Load's error what came from providers, and the credentials in URLs. It keeps
// the faults apart.
func (p provided) scrub(err error, given map[string]string) error {
	var faults []error
	for _, fault := range faultsIn(err) {
		text := fault.Error()
		for name := range p {
			if value := strings.TrimSpace(given[name]); value != "" && strings.Contains(text, name) {
				stand := "what its provider gave"
				text = strings.ReplaceAll(text, quote(withoutUserInfo(value)), stand)
				if key := keyNamed(name); key != nil && !key.syntax.sensitive() {
					text = strings.ReplaceAll(text, key.shown(value), stand)
				}
				for _, item := range append([]string{value}, splitList(value)...) {
					text = strings.ReplaceAll(text, fmt.Sprintf("%q", item), stand)
				}
			}
		}
		text = userInfoInSentence.ReplaceAllStringFunc(text, withoutUserInfo)
		if text != fault.Error() {
			fault = errors.New(text)
		}
		faults = append(faults, fault)
	}
	return errors.Join(faults...)
}

// faultsIn takes apart what errors.Join has put together.
func faultsIn(err error) (faults []error) {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() { // A sentence that wraps several.
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		faults = append(faults, faultsIn(part)...)
	}
	return faults
}

// concealProvided hides the text that a provider gave. A number or a boolean is no secret.
func (v *Values) concealProvided(d *Description) {
	if _, fromProvider := v.provided[d.Name]; fromProvider && (d.Type == kmsg.ConfigTypeString || d.Type == kmsg.ConfigTypeList) {
		d.conceal()
	}
}
