package settings

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Description is one entry of a DescribeConfigs reply.
type Description struct {
	Name      string
	Value     *string // Nil if the key has no value or is sensitive.
	Source    kmsg.ConfigSource
	Type      kmsg.ConfigType
	ReadOnly  bool
	Sensitive bool
	Doc       string
	Synonyms  []Synonym // Every value that bears on the key, the strongest first.
}

// Synonym is a value that a key has, or would have if the stronger ones were deleted.
type Synonym struct {
	Name   string
	Value  *string
	Source kmsg.ConfigSource
}

// DescribeTopic describes every topic key, sorted by name, for a topic with these overrides.
func (v *Values) DescribeTopic(overrides map[string]string) []Description {
	descriptions := make([]Description, 0, len(topicKeys))
	for _, name := range sortedKeys(topicKeysByName) {
		key := topicKeysByName[name]
		text, source := v.inherited(key)
		if decided, ok := v.defaultUnderMode(name, overrides); ok {
			text = decided
		}
		var synonyms []Synonym
		if own, set := overrides[name]; set {
			text, source = own, kmsg.ConfigSourceDynamicTopicConfig
			synonyms = append(synonyms, Synonym{Name: name, Value: new(key.syntax.canonical(own)), Source: source})
		}
		for i, s := range key.synonyms {
			for _, layer := range v.deciderOf(s.key).layers(s.key) {
				if i == 0 || layer.Source != kmsg.ConfigSourceDefaultConfig { // Kafka names only the first one's default.
					synonyms = append(synonyms, layer)
				}
			}
		}
		d := key.describe(&text, source, synonyms)
		d.ReadOnly = name == DisklessKey
		descriptions = append(descriptions, d)
	}
	return descriptions
}

// DescribeBroker describes every broker key, sorted by name, and then the stored dynamic configs
// that have no effect, so that those can be seen and deleted too.
func (v *Values) DescribeBroker() []Description {
	if v.agreement != nil {
		return v.agreement.describeOwn()
	}
	descriptions := make([]Description, 0, len(brokerKeysByName))
	for _, name := range sortedKeys(brokerKeysByName) {
		key := brokerKeysByName[name]
		var text *string
		source := kmsg.ConfigSourceDefaultConfig
		if r := v.resolved[key.slot]; r.value != nil {
			text, source = &r.text, r.source
		}
		d := key.describe(text, source, v.layers(key))
		v.concealProvided(&d)
		// One broker cannot be given the cluster's limit, so a tool that edits a broker must leave it out.
		d.Name, d.ReadOnly = name, !key.dynamic || name == TarnMaxPartitions.Name()
		descriptions = append(descriptions, d)
	}
	for _, name := range sortedKeys(v.thisBroker) {
		if brokerKeysByName[name] == nil {
			descriptions = append(descriptions, describeStored(name, v.thisBroker[name], kmsg.ConfigSourceDynamicBrokerConfig))
		}
	}
	for _, name := range sortedKeys(v.clusterWide) {
		if _, shadowed := v.thisBroker[name]; !shadowed && brokerKeysByName[name] == nil {
			descriptions = append(descriptions, describeStored(name, v.clusterWide[name], kmsg.ConfigSourceDynamicDefaultBrokerConfig))
		}
	}
	return append(descriptions, v.describeStaticListenerKeys()...)
}

// DescribeDynamic describes the cluster-wide dynamic configs, and no others, sorted by name.
func DescribeDynamic(configs map[string]string) []Description {
	descriptions := make([]Description, 0, len(configs))
	for _, name := range sortedKeys(configs) {
		descriptions = append(descriptions, describeStored(name, configs[name], kmsg.ConfigSourceDynamicDefaultBrokerConfig))
	}
	return descriptions
}

func describeStored(name, text string, source kmsg.ConfigSource) Description {
	synonyms := []Synonym{{Name: name, Value: new(text), Source: source}}
	if key := keyNamed(name); key != nil {
		return key.describe(&text, source, synonyms)
	}
	d := Description{Name: name, Value: &text, Source: source, Doc: "Ignored.", Synonyms: synonyms}
	if !slices.Contains(ignoredDynamic, name) && !isKerberosKey(name) { // For all we know, it is a secret.
		d.conceal()
	}
	return d
}

// withoutSecrets leaves out the parts of a URL that may hold a credential.
func (d *definition) withoutSecrets(text string) string {
	text = withoutUserInfo(text)
	if address, _, hasQuery := strings.Cut(text, "?"); hasQuery && strings.HasSuffix(d.name, ".endpoint.url") {
		return address + "?..."
	}
	return text
}

func (d *definition) describe(text *string, source kmsg.ConfigSource, synonyms []Synonym) Description {
	description := Description{Name: d.name, Source: source, Type: d.syntax.kind, Doc: d.documentation(), Synonyms: synonyms}
	if text != nil {
		description.Value = new(d.withoutSecrets(d.syntax.canonical(*text)))
	}
	for i, s := range synonyms {
		synonyms[i].Value = new(d.withoutSecrets(*s.Value))
	}
	if d.syntax.sensitive() {
		description.conceal()
	}
	return description
}

func (d *definition) documentation() string {
	if d.inert {
		return d.doc + " Accepted, but has no effect yet."
	}
	return d.doc
}

func (d *Description) conceal() {
	d.Sensitive, d.Value = true, nil
	for i := range d.Synonyms {
		d.Synonyms[i].Value = nil
	}
}
