package settings

import (
	"regexp"
	"strings"
)

// variablePrefixes are those of Kafka's Docker image and of Bitnami's, the weaker first. An image may
// preset a KAFKA_ variable, so one with KAFKA_CFG_ has to beat it.
var variablePrefixes = []string{"KAFKA_", "KAFKA_CFG_"}

// notASetting matches what follows KAFKA_ in variables meant for Kafka's scripts and JVM, and in
// those that Kubernetes makes for a service whose name starts with kafka.
var notASetting = regexp.MustCompile(`^(` +
	`HOME|VERSION|DEBUG|CLUSTER_ID|(.*_)?OPTS|(TOOLS_)?LOG4J_.*|JMX_.*|` +
	`(.*_)?PORT(_[0-9]+_(TCP|UDP|SCTP).*)?|(.*_)?SERVICE_(HOST|PORT_.*)` +
	`)$`)

// fromEnvironment follows the convention of Kafka's Docker image, in which KAFKA_A_B__C___D is a.b_c-d.
// The notices name the variables that lose to others.
func fromEnvironment(environ []string) (map[string]string, []Notice) {
	punctuate := strings.NewReplacer("___", "-", "__", "_", "_", ".")
	given, givenBy := map[string]string{}, map[string]string{}
	var notices []Notice
	for _, prefix := range variablePrefixes {
		for _, variable := range environ {
			name, text, _ := strings.Cut(variable, "=")
			rest, ours := strings.CutPrefix(name, prefix)
			if !ours || rest == "" || strings.HasPrefix(rest, "CFG_") || notASetting.MatchString(rest) {
				continue
			}
			key := punctuate.Replace(strings.ToLower(rest))
			if loser := givenBy[key]; loser != "" && loser != name && given[key] != text {
				notices = append(notices, Notice{Key: loser, Text: loser + " is ignored: " + name + " is set", Warning: true})
			}
			given[key], givenBy[key] = text, name
		}
	}
	return given, notices
}
