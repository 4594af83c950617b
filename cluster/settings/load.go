package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Sources are the places that a node's settings come from. Flags beat Env, which beats File, which
// beats Defaults.
type Sources struct {
	File     string            // The path of a properties file, or empty.
	Env      []string          // As from os.Environ.
	Flags    []string          // Each key=value.
	Defaults map[string]string // What a command such as `tarn dev` presets.
	// SecretsDir has the files that variables such as KAFKA_SSL_KEYSTORE_FILENAME name. Empty means /etc/kafka/secrets.
	SecretsDir string
}

// Notice tells the operator of a key that has no effect. It never holds the key's value.
type Notice struct {
	Key     string
	Text    string // A whole sentence, which names the key.
	Warning bool   // The key is unknown, so probably a mistake.
}

// Load reads and checks a node's settings. Its error names every key at fault, each with its cause.
// The notices, sorted by key, come with an error too, as an ignored key often explains it.
func Load(s Sources) (*Values, []Notice, error) {
	in, err := s.read()
	if err != nil {
		return nil, nil, err
	}
	given := in.given
	written, unprovided := provide(given)
	v, notices, err := s.load(given, unprovided)
	notices = append(notices, in.notices...)
	slices.SortStableFunc(notices, func(a, b Notice) int { return strings.Compare(a.Key, b.Key) })
	if in.fault != nil {
		v = nil
	} else if v != nil {
		v.provided = written
	}
	return v, notices, written.scrub(errors.Join(err, in.fault), given)
}

// load checks each key by itself, and only if all are sound, the keys together. unprovided names those whose
// references failed: they are missing from given, and the keys that need them must not be blamed for that.
func (s Sources) load(given map[string]string, unprovided error) (_ *Values, _ []Notice, err error) {
	faults := []error{unprovided, resolveAliases(given)}
	presets := maps.Clone(s.Defaults)
	faults = append(faults, resolveAliases(presets))
	for name, text := range presets {
		if _, set := given[name]; !set {
			given[name] = text
		}
	}
	fitToMemory(given)

	v := &Values{static: map[string]string{}}
	var notices []Notice
	for _, name := range sortedKeys(given) {
		text, key := strings.TrimSpace(given[name]), keyNamed(name)
		switch {
		case key == nil:
			if err := checkIgnorable(name, text); err != nil {
				faults = append(faults, err)
			} else {
				notices = append(notices, noticeOf(name))
			}
			continue
		case key.inert:
			notices = append(notices, Notice{Key: name, Text: name + " has no effect yet"})
		}
		faults = append(faults, cmp.Or(key.checkVisible(text), key.checkPlainPlace(text), key.check(text)))
		v.static[name] = text
	}
	if err := errors.Join(faults...); err != nil {
		return nil, notices, err
	}

	v.resolve()
	if v.node, err = nodeOf(v); err == nil {
		err = errors.Join(checkSecurity(v), checkStore(v), checkDataDirIsChosen(v))
	}
	if err := errors.Join(err, checkTogether(v), checkQuotas(v), v.checkGroup(nil)); err != nil {
		return nil, notices, err
	}
	v.node.DirIsDefault = !LogDirs.IsSet(v) && MetadataLogDir.Of(v) == ""
	v.node.Deployed = s.File != "" || NodeID.IsSet(v) || len(v.node.Bootstrap) > 0 || ControllerQuorumVoters.IsSet(v)
	return v, slices.Concat(notices, v.strayListenerKeys(), v.strayStoreKeys()), nil
}

// input is what the operator gave, merged.
type input struct {
	given   map[string]string
	notices []Notice
	fault   error // Why the file cannot be the one that was meant.
}

func (s Sources) read() (input, error) {
	in := input{given: map[string]string{}}
	if s.File != "" {
		file, err := ReadProperties(s.File)
		if err != nil {
			return input{}, err
		}
		maps.Copy(in.given, file)
		// With a client's file, or one that a template left empty, the defaults would found a new
		// cluster that is open on every interface.
		if !slices.ContainsFunc(sortedKeys(file), applies) {
			in.fault = fmt.Errorf("%s holds no settings that a node applies", s.File)
		}
	}
	variables, notices := fromEnvironment(s.Env)
	s.replaceImageFiles(variables)
	maps.Copy(in.given, variables)
	in.notices = notices
	for _, flag := range s.Flags {
		name, text, found := strings.Cut(flag, "=")
		name = strings.TrimSpace(name)
		if !found || name == "" {
			return input{}, fmt.Errorf("the setting %q must have the form key=value", shownFlag(flag))
		}
		in.given[name] = text
	}
	s.deriveListeners(in.given)
	return in, nil
}

func applies(name string) bool {
	key := keyNamed(name)
	return key != nil && !key.inert
}

// resolveAliases moves each value given under an older name to its key, unless that is set too.
func resolveAliases(given map[string]string) error {
	id, oldID := strings.TrimSpace(given[NodeID.Name()]), strings.TrimSpace(given[NodeID.entry.alias])
	if oldID == "-1" { // Kafka's way of leaving broker.id unset.
		delete(given, NodeID.entry.alias)
	} else if id != "" && oldID != "" && id != oldID {
		return fmt.Errorf("node.id is %s and broker.id is %s, but they name the same thing", id, oldID)
	}
	for _, key := range brokerKeys {
		if text, found := given[key.alias]; found && key.alias != "" {
			delete(given, key.alias)
			if _, set := given[key.name]; !set {
				given[key.name] = text
			}
		}
	}
	return nil
}

// checkTogether refuses values that are each valid but cannot work together.
func checkTogether(v *Values) error {
	var faults []error
	require := func(holds bool, fault string) {
		if !holds {
			faults = append(faults, errors.New(fault))
		}
	}
	checkTables(v, require)
	require(GroupMinSessionTimeout.Of(v) <= GroupMaxSessionTimeout.Of(v),
		"group.min.session.timeout.ms must not exceed group.max.session.timeout.ms")
	require(ReplicaFetchWaitMax.Of(v) <= ReplicaLagTimeMax.Of(v),
		"replica.fetch.wait.max.ms must not exceed replica.lag.time.max.ms, or idle followers would fall out of sync")
	if v.node.Controller && v.node.Broker {
		require(BrokerHeartbeatInterval.Of(v) < BrokerSessionTimeout.Of(v),
			"broker.heartbeat.interval.ms must be less than broker.session.timeout.ms, or live brokers would be taken for dead")
	}
	require(!v.node.Compactor || UrsaStorageEnable.Of(v), "ursa.storage.enable must be true, since process.roles has compactor")
	for _, key := range []*Key[bool]{RemoteLogStorageSystemEnable, TarnTieredTopicDefaultEnable} {
		require(!v.node.Broker || !key.Of(v) || UrsaStorageEnable.Of(v),
			"ursa.storage.enable must be true, and name the store that tiered topics use, since "+key.Name()+" is true")
	}
	if UrsaStorageEnable.Of(v) && (v.node.Broker || v.node.Compactor) {
		checkBackend(v, require)
	}
	return errors.Join(faults...)
}
