package node

import (
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/decode"
)

// schemaRegistry returns a client of the schema registry, or nil if none is set. It makes no request.
func schemaRegistry(v *settings.Values) (*decode.Registry, error) {
	config := decode.RegistryConfig{
		URL:      settings.TarnSchemaRegistryURL.Of(v),
		User:     settings.TarnSchemaRegistryUser.Of(v),
		Password: settings.TarnSchemaRegistryPassword.Of(v),
		Timeout:  settings.TarnSchemaRegistryTimeout.Of(v),
		SkipIDs:  settings.TarnSchemaRegistrySkipIDs.Of(v),
	}
	if config.URL == "" {
		return nil, nil
	}
	if trust := v.RegistryTrust(); trust.IsSet() {
		authorities, err := trust.Authorities()
		if err != nil {
			return nil, err
		}
		config.Authorities = authorities
	}
	return decode.NewRegistry(config), nil
}
