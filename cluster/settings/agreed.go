package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Peer is what the metadata says about the settings of a registered node.
type Peer struct {
	ID                            int32
	Broker, Controller, Compactor bool
	// Published says that the node has made its Defaults known. Static then holds them.
	Published bool
	Static    map[string]string
	Dynamic   map[string]string
}

// agreement is how Values that come from AgreedWith differ from the node's own.
type agreement struct {
	own *Values
	// deciders has the settings that won, for each key that they won over the node's own.
	deciders      map[*brokerKey]*Values
	disagreements []string
}

// voter is a node whose settings have a say in the defaults.
type voter struct {
	Peer
	values *Values
}

// Defaults returns the static settings that other nodes need for AgreedWith, the node's TableSetup, and
// the authorizer if there is one, which a starting broker must not overlook.
func (v *Values) Defaults() map[string]string {
	defaults := map[string]string(v.TableSetup())
	if class := AuthorizerClassName.Of(v); class != "" {
		defaults[AuthorizerClassName.Name()] = class
	}
	for _, key := range agreedKeys {
		for _, source := range key.sources {
			if text, set := v.static[source.name]; set {
				defaults[source.name] = text
			}
		}
	}
	return defaults
}

// AgreedWith returns the settings with the most careful of the nodes' values for each default that
// decides what the cluster keeps. Once all have published theirs, every node gets the same.
//
// Until then a broker takes the others to be set like itself. Any other node has no such ground, and
// takes them to keep everything.
func (v *Values) AgreedWith(peers []Peer) *Values {
	agreed := *v
	agreed.resolved = slices.Clone(v.resolved)
	agreed.agreement = &agreement{own: v, deciders: map[*brokerKey]*Values{}}
	voters, unheard := v.votersAmong(peers)
	for _, key := range agreedKeys {
		votes := slices.DeleteFunc(slices.Clone(voters), func(n voter) bool { return !key.hears(n) })
		winner := v.mostCareful(key, votes)
		if len(unheard) == 0 || v.node.Broker { // Or some of the values are only assumed.
			agreed.agreement.note(key, votes, winner)
		}
		if key.care(winner) == key.care(v) && (v.node.Broker || key.textIn(winner) == key.textIn(v)) {
			continue
		}
		for _, source := range key.sources {
			agreed.resolved[source.slot] = winner.resolved[source.slot]
			agreed.agreement.deciders[source] = winner
		}
	}
	if len(unheard) > 0 && !v.node.Broker {
		agreed.agreement.disagreements = []string{fmt.Sprintf("brokers %v have not published their defaults, "+
			"which takes format 2: until they do, this node takes them to keep everything "+
			"that neither a topic's own configs nor the cluster's dynamic ones let go", unheard)}
	}
	agreed.resolveTopicDefaults()
	return &agreed
}

// Disagreements has a sentence for each default in which the nodes given to AgreedWith differ.
func (v *Values) Disagreements() []string {
	if v.agreement == nil {
		return nil
	}
	return v.agreement.disagreements
}

// votersAmong returns this node and the others by id, and the brokers whose settings it had to assume.
func (v *Values) votersAmong(peers []Peer) (voters []voter, unheard []int32) {
	self := Peer{ID: v.node.ID, Broker: v.node.Broker, Controller: v.node.Controller, Compactor: v.node.Compactor}
	voters = append(voters, voter{self, v})
	assumed := v.static
	if !v.node.Broker {
		assumed = v.safestStatic()
	}
	for _, peer := range peers {
		switch {
		case peer.ID == self.ID:
		case peer.Published:
			voters = append(voters, voter{peer, v.withOthers(peer.Static, peer.Dynamic)})
		case peer.Broker:
			voters = append(voters, voter{peer, v.withOthers(assumed, peer.Dynamic)})
			unheard = append(unheard, peer.ID)
		}
	}
	slices.SortFunc(voters, func(a, b voter) int { return int(a.ID - b.ID) })
	return voters, unheard
}

// withOthers returns the settings of another node of the same cluster.
func (v *Values) withOthers(static, dynamic map[string]string) *Values {
	other := &Values{static: static, clusterWide: v.clusterWide, thisBroker: dynamic}
	other.resolve()
	return other
}

func (v *Values) safestStatic() map[string]string {
	static := maps.Clone(v.static)
	for _, key := range agreedKeys {
		if key.safest != nil {
			static[key.sources[0].name] = *key.safest
		}
	}
	return static
}

// mostCareful returns the settings that decide a key.
func (v *Values) mostCareful(key *agreedKey, votes []voter) *Values {
	if !slices.ContainsFunc(votes, func(n voter) bool { return n.Broker }) { // None has registered yet.
		return v.withOthers(v.safestStatic(), nil)
	}
	winner := votes[0].values
	for _, n := range votes {
		if key.care(n.values) > key.care(winner) {
			winner = n.values
		}
	}
	// Each of delete and compact removes records that the other keeps. Between the two, neither applies.
	goesFurther := func(n voter) bool {
		won, own := &winner.topicDefaults, &n.values.topicDefaults
		return won.Delete && !own.Delete || won.Compact && !own.Compact
	}
	if key == agreedCleanupPolicy && slices.ContainsFunc(votes, goesFurther) {
		winner = &Values{static: v.safestStatic()}
		winner.resolve()
	}
	return winner
}

// hears reports whether a node's value counts. A broker's always does. That of another node does if
// the node applies the key and was itself given a value: what it merely defaults to means nothing.
func (k *agreedKey) hears(n voter) bool {
	_, source := k.valueIn(n.values)
	given := source == kmsg.ConfigSourceStaticBrokerConfig || source == kmsg.ConfigSourceDynamicBrokerConfig
	return n.Broker || given && k.appliedBy(n.Peer)
}

func (k *agreedKey) valueIn(v *Values) (string, kmsg.ConfigSource) {
	if k.topic != nil {
		return v.inherited(k.topic)
	}
	r := v.resolved[k.sources[0].slot]
	return r.text, r.source
}

func (k *agreedKey) textIn(v *Values) string {
	text, _ := k.valueIn(v)
	items := splitList(k.sources[0].syntax.canonical(text))
	slices.Sort(items)
	return strings.Join(items, ",")
}

// note records that the nodes differ in a key, if they do.
func (a *agreement) note(key *agreedKey, votes []voter, winner *Values) {
	var texts []string
	nodes := map[string][]int32{}
	for _, n := range votes {
		text := key.textIn(n.values)
		if nodes[text] == nil {
			texts = append(texts, text)
		}
		nodes[text] = append(nodes[text], n.ID)
	}
	if len(texts) < 2 {
		return
	}
	for i, text := range texts {
		texts[i] = fmt.Sprintf("%s on nodes %v", text, nodes[text])
	}
	a.disagreements = append(a.disagreements, fmt.Sprintf(
		"the default of %s is %s: the whole cluster applies the more careful %q until they agree",
		key.name, strings.Join(texts, " and "), key.textIn(winner)))
}

// deciderOf returns the settings from which a key has its value.
func (v *Values) deciderOf(key *brokerKey) *Values {
	if v.agreement != nil && v.agreement.deciders[key] != nil {
		return v.agreement.deciders[key]
	}
	return v
}

// describeOwn describes the node's own settings, which is how an operator finds the node that differs,
// and says which of them the cluster overrules.
func (a *agreement) describeOwn() []Description {
	descriptions := a.own.DescribeBroker()
	for i, d := range descriptions {
		if a.deciders[brokerKeysByName[d.Name]] != nil {
			descriptions[i].Doc += " Overruled: another node has a more careful value, which the whole cluster applies."
		}
	}
	return descriptions
}
