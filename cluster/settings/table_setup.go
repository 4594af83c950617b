package settings

import (
	"cmp"
	"strings"
)

// tableSetupKeys say which table a node writes, and where its schemas come from. None is a secret.
var tableSetupKeys = []*Key[string]{
	TarnIcebergCatalog, TarnIcebergCatalogURI, TarnIcebergCatalogName, TarnIcebergWarehouse, TarnSchemaRegistryURL,
}

// TableSetup holds a node's values of the keys that nodes must share to write the same table. It leaves
// out built-in defaults, and is part of what Defaults returns, whose other keys it passes over.
type TableSetup map[string]string

// TableSetup returns this node's.
func (v *Values) TableSetup() TableSetup {
	setup := TableSetup{}
	for _, key := range tableSetupKeys {
		value := strings.TrimRight(key.Of(v), "/")
		if key == TarnSchemaRegistryURL {
			value = canonicalURLs(value)
		}
		if value != (TableSetup{}).valueOf(key) {
			setup[key.Name()] = value
		}
	}
	return setup
}

func (s TableSetup) valueOf(key *Key[string]) string {
	if key == TarnIcebergCatalog {
		return cmp.Or(s[key.Name()], BuiltinCatalog)
	}
	return s[key.Name()]
}

// ForbidsTables reports whether the node has no catalog.
func (s TableSetup) ForbidsTables() bool { return s.valueOf(TarnIcebergCatalog) == NoCatalog }

// Difference returns the first key by which two nodes would write different tables, with their values as
// a message shows them. The key is empty if there is none. The registry counts only for a table that uses it.
func (s TableSetup) Difference(other TableSetup, usesRegistry bool) (name, own, others string) {
	if s.ForbidsTables() && other.ForbidsTables() {
		return "", "", ""
	}
	for _, key := range tableSetupKeys {
		counts := usesRegistry || key != TarnSchemaRegistryURL
		if counts && s.valueOf(key) != other.valueOf(key) {
			return key.Name(), cmp.Or(s.valueOf(key), "unset"), cmp.Or(other.valueOf(key), "unset")
		}
	}
	return "", "", ""
}
