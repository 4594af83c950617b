package catalog

import "github.com/tarnlog/tarn/cluster/settings"

// Open returns the catalog that a node's settings name: the built-in one, or an outside one. It makes no request.
func Open(values *settings.Values, raft Raft, warehouse *Warehouse) Catalog {
	timeout := settings.TarnIcebergCatalogTimeout.Of(values)
	if settings.TarnIcebergCatalog.Of(values) == settings.BuiltinCatalog {
		return NewBuiltin(raft, warehouse, timeout)
	}
	config := OutsideConfig{
		URI: settings.TarnIcebergCatalogURI.Of(values), Name: settings.TarnIcebergCatalogName.Of(values),
		Token: settings.TarnIcebergCatalogToken.Of(values), TokenURI: settings.TarnIcebergCatalogTokenURI.Of(values),
		ClientID: settings.TarnIcebergCatalogClientID.Of(values), ClientSecret: settings.TarnIcebergCatalogClientSecret.Of(values),
		Scope: settings.TarnIcebergCatalogScope.Of(values), Signing: signingFor(values), Timeout: timeout,
	}
	isGlue := settings.TarnIcebergCatalogSigningName.Of(values) == settings.GlueService // It chooses no location itself.
	if !values.UsesS3Tables() && (isGlue || settings.TarnIcebergWarehouse.Of(values) == "") {
		config.PlaceIn = warehouse
	}
	return NewOutside(config)
}
