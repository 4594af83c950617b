package differential

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const differencesPage = "../../docs/contributing/allowances.md"

// The modes of topic. Each is the default on a Tarn of its own.
const classic, diskless, tiered = "classic", "diskless", "tiered"

// difference is a mismatch, and where it was seen.
type difference struct {
	request, mode, label string
	version              int16
	mismatch
}

// allowance is a row of docs/contributing/allowances.md.
type allowance struct {
	line                      int
	request, mode             string
	minVersion, maxVersion    int
	label, field, kafka, tarn *regexp.Regexp
}

func (a *allowance) covers(d difference) bool {
	return a.request == d.request && (a.mode == "" || a.mode == d.mode) && a.minVersion <= int(d.version) && int(d.version) <= a.maxVersion &&
		a.label.MatchString(d.label) && a.field.MatchString(d.field) && a.kafka.MatchString(d.kafka) && a.tarn.MatchString(d.tarn)
}

var requestCell = regexp.MustCompile(`^([A-Za-z]+)(?: (\d+)(?:-(\d+))?)?$`)

// parseAllowances reads every table row of a page. Those under a heading that begins with "Diskless"
// or "Tiered" hold for that mode alone.
func parseAllowances(page string) (allowances []*allowance, err error) {
	mode := ""
	for i, line := range strings.Split(page, "\n") {
		if heading, is := strings.CutPrefix(line, "## "); is {
			firstWord, _, _ := strings.Cut(heading, " ")
			mode = map[string]string{"Diskless": diskless, "Tiered": tiered}[firstWord]
		}
		if !strings.HasPrefix(line, "|") || strings.HasPrefix(line, "| Request |") || strings.HasPrefix(line, "| --- |") {
			continue
		}
		cells := strings.Split(strings.Trim(strings.ReplaceAll(line, "`", ""), "| "), " | ")
		request := requestCell.FindStringSubmatch(cells[0])
		if len(cells) != 6 || request == nil || slices.Contains(cells, "") {
			return nil, fmt.Errorf("line %d: a row needs a request, a case, a field, both values and a reason", i+1)
		}
		a := &allowance{
			line: i + 1, request: request[1], mode: mode, maxVersion: 1 << 15,
			label: anyOf(cells[1], glob), field: anyOf(cells[2], fieldGlob), kafka: anyOf(cells[3], glob), tarn: anyOf(cells[4], glob),
		}
		if request[2] != "" {
			a.minVersion, _ = strconv.Atoi(request[2])
			last, _ := strconv.Atoi(request[3])
			a.maxVersion = max(a.minVersion, last)
		}
		allowances = append(allowances, a)
	}
	return allowances, nil
}

func anyOf(cell string, expression func(string) string) *regexp.Regexp {
	var alternatives []string
	for alternative := range strings.SplitSeq(cell, "; ") {
		alternatives = append(alternatives, expression(alternative))
	}
	return regexp.MustCompile("^(?:" + strings.Join(alternatives, "|") + ")$")
}

func glob(text string) string { return strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*") }

// fieldGlob matches the end of a path. A star stays within one name or key, and a list without a key
// stands for any of its elements.
func fieldGlob(text string) string {
	var steps []string
	for _, step := range regexp.MustCompile(`([\w*]+)(\[[^\]]*\])?`).FindAllStringSubmatch(text, -1) {
		key := `(?:\[[^\]]*\])?`
		if step[2] != "" {
			key = strings.ReplaceAll(regexp.QuoteMeta(step[2]), `\*`, `[^\]]*`)
		}
		steps = append(steps, strings.ReplaceAll(step[1], "*", `\w*`)+key)
	}
	return `(?:.*\.)?` + strings.Join(steps, `\.`)
}

func loadAllowances(t *testing.T) []*allowance {
	page, err := os.ReadFile(differencesPage)
	require.NoError(t, err)
	allowances, err := parseAllowances(string(page))
	require.NoError(t, err, differencesPage)
	return allowances
}
