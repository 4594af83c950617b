package registry

import "cmp"

// DefaultLevel is the compatibility level of a registry that has not been given one.
const DefaultLevel = "BACKWARD"

// Mode says which changes a subject takes.
type Mode string

// The modes. ReadOnlyOverride, as the registry's mode, also holds for subjects with a mode of their own.
const (
	ReadWrite        Mode = "READWRITE"
	ReadOnly         Mode = "READONLY"
	ReadOnlyOverride Mode = "READONLY_OVERRIDE"
	Import           Mode = "IMPORT"
)

// Settings are those of a subject, or of the registry. An empty field is inherited.
type Settings struct {
	Level     string `cbor:"1,keyasint,omitempty"`
	Normalize *bool  `cbor:"2,keyasint,omitempty"`
	Mode      Mode   `cbor:"3,keyasint,omitempty"`
}

// HasConfig reports whether any of what the API calls the config is set. The mode is not part of that.
func (s Settings) HasConfig() bool { return s.Level != "" || s.Normalize != nil }

// Adjustment changes the settings of a subject, which need have no version, or for "" those of the registry.
type Adjustment struct {
	Subject string `cbor:"1,keyasint,omitempty"`
	// Set has the fields to set. Its empty fields stay as they are.
	Set         Settings `cbor:"2,keyasint,omitempty"`
	ClearConfig bool     `cbor:"3,keyasint,omitempty"`
	ClearMode   bool     `cbor:"4,keyasint,omitempty"`
	// Force allows Import where there are versions already.
	Force bool `cbor:"5,keyasint,omitempty"`
	// Reserve keeps the ids up to it from new schemas, since another registry has given them out.
	Reserve ID `cbor:"6,keyasint,omitempty"`
}

// Adjust returns the state after an adjustment at a raft index, and the settings that it replaced.
func (s State) Adjust(index uint64, a *Adjustment) (State, Settings, error) {
	if err := s.checkAdjustment(a); err != nil {
		return State{}, Settings{}, err
	}
	s.Changed = index
	s.LastID = max(s.LastID, a.Reserve)
	if a.Subject == "" {
		before := s.SettingsOf("")
		s.Defaults = a.change(s.Defaults)
		s.DefaultsChanged = index
		return s, before, nil
	}
	subject := *s.Subject(a.Subject)
	before := subject.Settings
	subject.Settings = a.change(before)
	subject.Changed = index
	s.putSubject(&subject)
	return s, before, s.checkRoom(&subject)
}

func (a *Adjustment) change(settings Settings) Settings {
	if a.ClearConfig {
		settings = Settings{Mode: settings.Mode}
	}
	if a.ClearMode {
		settings.Mode = ""
	}
	return Settings{
		Level:     cmp.Or(a.Set.Level, settings.Level),
		Normalize: cmp.Or(a.Set.Normalize, settings.Normalize),
		Mode:      cmp.Or(a.Set.Mode, settings.Mode),
	}
}

func (s *State) checkAdjustment(a *Adjustment) error {
	if a.Subject != "" {
		if err := CheckSubjectName(a.Subject); err != nil {
			return err
		}
		own := s.Subject(a.Subject).Settings
		if (a.ClearConfig && !own.HasConfig()) || (a.ClearMode && own.Mode == "") {
			return NoSubject(a.Subject)
		}
	}
	beginsImport := a.Set.Mode == Import && s.SettingsOf(a.Subject).Mode != Import
	if beginsImport && !a.Force && s.hasLiveVersions(a.Subject) {
		return Refuse(NotPermitted, "import mode needs force=true where there are versions already")
	}
	if a.ClearConfig || a.Set.HasConfig() {
		return s.checkWritable(a.Subject)
	}
	return nil
}

// hasLiveVersions reports whether a subject, or for "" any, has a version that is not deleted.
func (s *State) hasLiveVersions(subject string) bool {
	if subject != "" {
		return s.Subject(subject).Exists(false)
	}
	for each := range s.Subjects() {
		if each.Exists(false) {
			return true
		}
	}
	return false
}

func (s *State) checkWritable(subject string) error {
	mode := s.SettingsOf(subject).Mode
	if mode != ReadOnly && mode != ReadOnlyOverride {
		return nil
	}
	if subject == "" {
		return Refuse(NotPermitted, "The registry is in read-only mode")
	}
	return Refuse(NotPermitted, "Subject %s is in read-only mode", subject)
}
