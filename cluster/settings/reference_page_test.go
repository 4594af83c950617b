package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const introduction = `# Settings

<!-- Generated from cluster/settings: go test ./cluster/settings -update -->

Settings have Kafka's names, meanings and defaults, except where a description says otherwise. With
none at all, ´tarn broker´ is a single node on port 9092. The strongest source comes first:

| Source | Example |
| --- | --- |
| A dynamic value for one broker, then for the cluster | ´kafka-configs.sh --bootstrap-server localhost:9092 --alter --entity-type brokers --entity-default --add-config log.retention.ms=3600000´ |
| A flag | ´--set num.partitions=6´ |
| A variable: ´_´ stands for ´.´, ´__´ for ´_´ and ´___´ for ´-´ | ´KAFKA_NUM_PARTITIONS=6´ |
| The properties file given with ´--config´ | ´num.partitions=6´ |

A bad value stops start-up with a message that names the key, and so does a
[near miss](configuration.md#mistakes) of a real key. Any other unknown key gets a warning. A key of
Kafka 4.3 that is not on this page is ignored with one log line, as are Ursa's Oxia and snapshot keys,
unless it is [refused](#refused). Keys marked dynamic can be changed while brokers run. Passwords are
never shown or logged, and can [come from files and variables](configuration.md#secrets).
´tarn config check FILE´ says what becomes of each key in a file.
`

const topicIntroduction = `
## Topic configs

Set these when creating or altering a topic. A topic that does not set one takes the first of its
broker keys that is set.

| Key | Values | Default | Broker keys | Meaning |
| --- | --- | --- | --- | --- |
`

const refusedIntroduction = `
## Refused

Ignoring these would weaken security or durability, so they stop start-up. A key named below may be
empty. The ´ssl.*´, ´sasl.*´ and ´principal.builder.class´ keys are refused with a listener's prefix too.

| Setting | Why |
| --- | --- |
| ´GSSAPI´ as a mechanism of a SASL listener | It is not implemented |
| ´OAUTHBEARER´ without the provider's keys or its issuer | Unsigned tokens, or those of another tenant, would be taken |
| A [callback handler](#oauthbearer) that is not Kafka's, for a mechanism in use | Tarn runs no Java classes |
| An unknown ´ssl.*´ or ´sasl.*´ key | A misspelt one could leave a listener open |
| A listener's prefix on an ´ssl.*´ or ´sasl.*´ key above that is not marked per listener | It would have no effect |
| A security key or a quota for a listener that is not in ´listener.security.protocol.map´ | The listener that was meant would go without it |
| ´ssl.client.auth´ for a listener that a broker lacks, while one that it has asks for no certificate and has no such key of its own | The same |
| A controller listener that a secured node leaves open by default | See [security](authentication.md#between-nodes) |
`

// Reference returns the text of docs/reference/settings.md.
func Reference() string {
	var page strings.Builder
	page.WriteString(introduction)
	asDeclared := slices.SortedStableFunc(slices.Values(brokerKeys), func(a, b *brokerKey) int {
		return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line))
	})
	for _, section := range []string{
		nodeSection, quorumSection, topicsSection, requestsSection, limitsSection, groupsSection, sharesSection, transactionsSection, securitySection, tokensSection, authorizationSection, replicationSection, quotasSection, disklessSection, tablesSection, httpSection, defaultsSection,
	} {
		fmt.Fprintf(&page, "\n## %s\n\n| Key | Values | Default | Meaning |\n| --- | --- | --- | --- |\n", section)
		for _, key := range asDeclared {
			if key.section == section {
				writeRow(&page, code(key.name), key.values(), key.shownDefault(), key.meaning())
			}
		}
	}

	page.WriteString(topicIntroduction)
	for _, key := range topicKeys {
		var synonyms []string
		for _, s := range key.synonyms {
			synonyms = append(synonyms, code(s.key.name))
		}
		writeRow(&page, code(key.name), key.values(), key.shownDefault(), strings.Join(synonyms, ", "), key.documentation())
	}

	page.WriteString(refusedIntroduction)
	for _, rules := range []map[string]struct{ harmless, why string }{refusedSecurity, unsafeToIgnore} {
		for _, name := range sortedKeys(rules) {
			setting := code(name)
			if harmless := rules[name].harmless; harmless != "" {
				setting += " other than " + code(harmless)
			}
			if classes := kafkaClasses[name]; classes != nil {
				setting += " other than Kafka's " + code(strings.ReplaceAll(strings.Join(classes, "´, ´"), bearerPackage, ""))
			}
			writeRow(&page, setting, rules[name].why)
		}
	}
	return strings.ReplaceAll(page.String(), "´", "`") // A raw string cannot hold a backquote.
}

func writeRow(page *strings.Builder, cells ...string) {
	fmt.Fprintf(page, "| %s |\n", strings.Join(cells, " | "))
}

func code(text string) string { return "`" + text + "`" }

func (d *definition) values() string {
	kind := strings.ToLower(d.syntax.kind.String())
	if d.syntax.accepts == "" {
		return kind
	}
	return kind + ", " + d.syntax.accepts
}

func (d *definition) shownDefault() string {
	switch {
	case d.fallback == nil || *d.fallback == "":
		return ""
	case *d.fallback == unlimited:
		return "no limit"
	}
	return code(*d.fallback)
}

func (k *brokerKey) meaning() string {
	meaning := k.documentation()
	if k.alias != "" {
		meaning += " Also read as " + code(k.alias) + "."
	}
	switch {
	case k.clusterOnly:
		meaning += " Dynamic, for the whole cluster only."
	case k.dynamic:
		meaning += " Dynamic."
	}
	return meaning
}
