package settings

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// checkSetAreNotMistakes refuses to store a key that would stop start-up, as ignoring it does harm or
// it was meant to be another. It judges only what the changes set, so that a key which was stored
// earlier blocks no other change and can be deleted.
func checkSetAreNotMistakes(edited map[string]string, changes []Change) error {
	for _, c := range changes {
		if c.Op == Delete || keyNamed(c.Key) != nil {
			continue
		}
		if err := checkIgnorable(c.Key, strings.TrimSpace(edited[c.Key])); err != nil {
			return refusal.New(kerr.InvalidRequest, "%v", err)
		}
	}
	return nil
}

// CheckListenersExist refuses changes that set a key for a listener which is not among those, in upper
// case, of the brokers that they are for. The listener that was meant would go without it.
func CheckListenersExist(changes []Change, listeners []string) error {
	for _, c := range changes {
		owner := listenerOwning(c.Key)
		if c.Op != Delete && owner != "" && !slices.Contains(listeners, owner) {
			return refusal.New(kerr.InvalidRequest, "%s would have no effect, since there is no such listener: "+
				"the listeners are %s", quote(c.Key), strings.Join(listeners, ", "))
		}
	}
	return nil
}
