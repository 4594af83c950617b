package metadata

import "maps"

// SetGroupConfigs replaces a group's settings, if they are still From. The group need not exist.
type SetGroupConfigs struct {
	Group string            `cbor:"1,keyasint"`
	From  map[string]string `cbor:"2,keyasint,omitempty"`
	To    map[string]string `cbor:"3,keyasint,omitempty"`
}

func (s *SetGroupConfigs) applyTo(d *draft) (any, error) {
	if !maps.Equal(d.GroupConfigs[s.Group], s.From) {
		return nil, ErrConflict
	}
	configs := map[string]map[string]string{}
	maps.Copy(configs, d.GroupConfigs)
	if configs[s.Group] = s.To; len(s.To) == 0 {
		delete(configs, s.Group)
	}
	d.GroupConfigs = configs
	return nil, nil
}
