package settings

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const zooKeeperKey = "zookeeper.connect"

// bitnamiClientAuth matches the variables from which Bitnami's start-up script writes ssl.client.auth.
var bitnamiClientAuth = regexp.MustCompile(`^tls\.(.+\.)?client\.auth$`)

// unsafeToIgnore are Kafka's keys whose work Tarn cannot do, and which an operator relies on.
var unsafeToIgnore = map[string]struct{ harmless, why string }{
	"create.topic.policy.class.name": {why: "Tarn runs no Java policies and would allow every topic"},
	"alter.config.policy.class.name": {why: "Tarn runs no Java policies and would allow every change"},
	"cordoned.log.dirs":              {why: "Tarn cannot cordon a directory and would go on placing new replicas there"},
	zooKeeperKey: {
		why: "Tarn has no ZooKeeper, and each broker would found a cluster of its own. Remove it. " +
			"To form one cluster, give every node the same controller.quorum.voters=1@host1:9093,2@host2:9093,3@host3:9093 " +
			"and controller.listener.names=CONTROLLER, and add CONTROLLER://:9093 to the listeners of those voters; " +
			"other brokers take process.roles=broker",
	},
}

// checkIgnorable returns the reason, if there is one, for which a key that is not in the table stops start-up.
func checkIgnorable(name, text string) error {
	return cmp.Or(
		checkSafeToIgnore(name, text), checkIgnoredSecurity(name, text), checkNotPerListener(name), checkNotANearMiss(name),
	)
}

func checkSafeToIgnore(name, text string) error {
	if bitnamiClientAuth.MatchString(name) && text != "" && !strings.EqualFold(text, "none") {
		return fmt.Errorf("%s is not a setting, and clients would need no certificate: set ssl.client.auth", name)
	}
	rule, unsafe := unsafeToIgnore[name]
	if !unsafe || text == "" || strings.EqualFold(text, rule.harmless) {
		return nil
	}
	return fmt.Errorf("%s is %s, but %s", name, quote(text), rule.why)
}

// isSecurityKey matches what tunes TLS, SASL or one listener. checkIgnoredSecurity says which may be ignored.
func isSecurityKey(name string) bool {
	return strings.HasPrefix(name, "ssl.") || strings.HasPrefix(name, "sasl.") || strings.HasPrefix(name, "listener.name.")
}

// noticeOf says why a key that is not in the table has no effect.
func noticeOf(name string) Notice {
	switch {
	case slices.Contains(ignoredFixed, name), slices.Contains(ignoredDynamic, name), isSecurityKey(name):
		return Notice{Key: name, Text: name + " is a Kafka setting that Tarn ignores"}
	case strings.HasPrefix(name, quotaPrefix+"kafka.admin."):
		return Notice{Key: name, Text: name + " is ignored: brokers learn of each other's volumes through the quorum"}
	case isRetired(name), name == zooKeeperKey:
		return Notice{Key: name, Text: shownName(name) + " is a setting that Kafka has retired, and is ignored", Warning: true}
	case isUrsaMetadataKey(name):
		return Notice{Key: name, Text: name + " is ignored: Tarn keeps diskless metadata in its own quorum"}
	}
	hint := suggest(name, realKeys())
	return Notice{Key: name, Text: shownName(name) + " is not a known setting and is ignored" + hint, Warning: true}
}

// suggest returns the end of a sentence that offers the known name nearest to name, if any is near.
func suggest(name string, known []string) string {
	if len(name) > longestKey {
		return ""
	}
	hint, best := "", max(3, len(name)/3+1)
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(strings.ToLower(name), candidate); distance < best {
			hint, best = "; did you mean "+candidate+"?", distance
		}
	}
	return hint
}
