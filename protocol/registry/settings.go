package registry

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/compaction/lake/schema"
)

// configBody is a config in an answer. The API names the level differently when it is set and when it is read.
type configBody struct {
	LevelSet  string `json:"compatibility,omitempty"`
	Level     string `json:"compatibilityLevel,omitempty"`
	Normalize *bool  `json:"normalize,omitempty"`
}

type modeBody struct {
	Mode registry.Mode `json:"mode"`
}

// readSettings returns the settings of the subject in the path: its own, or those in force.
func (c call) readSettings() (registry.Settings, error) {
	if err := c.rights.toReadSettings(c.subject()); err != nil {
		return registry.Settings{}, err
	}
	state, err := c.registrar.Current(c.Context())
	if err != nil {
		return registry.Settings{}, err
	}
	if c.subject() == "" || c.flag("defaultToGlobal") {
		return state.SettingsOf(c.subject()), nil
	}
	return state.Subject(c.subject()).Settings, nil
}

func (c call) adjust(adjustment registry.Adjustment) (before registry.Settings, err error) {
	adjustment.Subject = c.subject()
	if err := c.rights.toConfigure(adjustment.Subject); err != nil {
		return before, err
	}
	return c.registrar.Adjust(c.Context(), adjustment)
}

func getConfig(c call) (any, error) {
	settings, err := c.readSettings()
	if err == nil && !settings.HasConfig() {
		err = registry.Refuse(registry.NoSubjectConfig, "the subject %.1024q has no config of its own", c.subject())
	}
	return configBody{Level: settings.Level, Normalize: settings.Normalize}, err
}

func setConfig(c call) (any, error) {
	var fields map[string]json.RawMessage
	if err := c.decode(&fields); err != nil {
		return nil, err
	}
	var set registry.Settings
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if err := readConfigField(&set, name, fields[name]); err != nil {
			return nil, err
		}
	}
	_, err := c.adjust(registry.Adjustment{Set: set})
	return configBody{LevelSet: set.Level, Normalize: set.Normalize}, err
}

// readConfigField refuses a field that the registry would not act on, unless its value asks for nothing.
func readConfigField(into *registry.Settings, name string, value json.RawMessage) error {
	switch {
	case string(value) == "null":
	case name == "compatibility" || name == "compatibilityLevel":
		var text string
		_ = json.Unmarshal(value, &text) // What is no string is no level.
		level, err := schema.ParseLevel(text)
		if err != nil {
			return registry.Refuse(registry.InvalidLevel, "Invalid compatibility level: %v", err)
		}
		into.Level = string(level)
	case name == "normalize":
		if json.Unmarshal(value, &into.Normalize) != nil {
			return registry.Refuse(registry.NotPermitted, "normalize must be true or false")
		}
	case !slices.Contains([]string{"false", `""`, "{}"}, string(value)):
		return registry.Refuse(registry.NotPermitted, "a config has only compatibility and normalize here, and no %.60q", name)
	}
	return nil
}

func deleteConfig(c call) (any, error) {
	before, err := c.adjust(registry.Adjustment{ClearConfig: true})
	return configBody{Level: before.Level, Normalize: before.Normalize}, err
}

func getMode(c call) (any, error) {
	settings, err := c.readSettings()
	if err == nil && settings.Mode == "" {
		err = registry.Refuse(registry.NoSubjectMode, "the subject %.1024q has no mode of its own", c.subject())
	}
	return modeBody{settings.Mode}, err
}

func setMode(c call) (any, error) {
	var body modeBody
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	mode := registry.Mode(strings.ToUpper(string(body.Mode)))
	modes := []registry.Mode{registry.ReadWrite, registry.ReadOnly, registry.ReadOnlyOverride, registry.Import}
	if !slices.Contains(modes, mode) {
		return nil, registry.Refuse(registry.InvalidMode, "the mode is %.40q, and must be one of %v", body.Mode, modes)
	}
	_, err := c.adjust(registry.Adjustment{Set: registry.Settings{Mode: mode}, Force: c.flag("force")})
	return modeBody{mode}, err
}

func deleteMode(c call) (any, error) {
	before, err := c.adjust(registry.Adjustment{ClearMode: true})
	return modeBody{before.Mode}, err
}
