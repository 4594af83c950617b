package settings

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"
)

const tablesSection = "Tables"

// The values of tarn.iceberg.catalog.
const (
	BuiltinCatalog = "builtin"
	RESTCatalog    = "rest"
	NoCatalog      = "none"
)

// Tables.
var (
	TarnIcebergCatalog = define(tablesSection, "tarn.iceberg.catalog", oneOf(BuiltinCatalog, RESTCatalog, NoCatalog), BuiltinCatalog,
		"Where [tables](../guides/tables.md) are listed: in the catalog that every broker serves at `/iceberg`, in an outside REST catalog, or nowhere, which forbids them. Only nodes that [agree with the brokers](tables.md#which-nodes-write-tables) write tables.")
	TarnIcebergWarehouse = define(tablesSection, "tarn.iceberg.warehouse", warehouseURL, "",
		"The `s3://bucket/prefix`, `gs://bucket/prefix`, `abfss://container@account.dfs.core.windows.net/prefix` or `file:///directory` of the tables' files, outside which none is read or written. A bucket is reached with the store's settings. Unset, it is `<cluster id>/tables` beside the compacted objects.")
	TarnIcebergAdvertisedURI = define(tablesSection, "tarn.iceberg.advertised.uri", httpURL, "",
		"The URL, ending in `/iceberg`, at which [engines](../guides/tables.md#querying) are told to reach the built-in catalog, where it differs from this node's own, as behind a proxy.")
	TarnIcebergAdvertisedS3Endpoint = define(tablesSection, "tarn.iceberg.advertised.s3.endpoint", httpURL, "",
		"The address at which [engines](../guides/tables.md#querying) are told to reach the bucket, where it differs from `ursa.storage.s3.endpoint`.")
	TarnIcebergCatalogURI = define(tablesSection, "tarn.iceberg.catalog.uri", httpURL, "",
		"The outside catalog's URL, without `/v1`.")
	TarnIcebergCatalogName = define(tablesSection, "tarn.iceberg.catalog.name", text, "",
		"The `warehouse` that the outside catalog is asked for, such as the name of a catalog in Polaris.")
	TarnIcebergCatalogToken = define(tablesSection, "tarn.iceberg.catalog.token", password, "",
		"The bearer token that is sent to an outside catalog, or that the built-in one demands of requests that change something and come from no authenticated user.")
	TarnIcebergCatalogClientID = define(tablesSection, "tarn.iceberg.catalog.oauth2.client.id", text, "",
		"The client id with which tokens for the outside catalog are fetched.")
	TarnIcebergCatalogClientSecret = define(tablesSection, "tarn.iceberg.catalog.oauth2.client.secret", password, "",
		"That client's secret.")
	TarnIcebergCatalogTokenURI = define(tablesSection, "tarn.iceberg.catalog.oauth2.uri", httpURL, "",
		"The token endpoint. Unset, it is the catalog's `/v1/oauth/tokens`.")
	TarnIcebergCatalogScope = define(tablesSection, "tarn.iceberg.catalog.oauth2.scope", text, "catalog",
		"The scope that tokens are asked for.")
	TarnIcebergCatalogSigningName = define(tablesSection, "tarn.iceberg.catalog.sigv4.service", text, "",
		"The AWS service, such as `glue`, for which requests to the outside catalog are [signed](tables.md#a-catalog-in-aws) with the bucket's credentials. Unset, they are not signed.")
	TarnIcebergCatalogSigningRegion = define(tablesSection, "tarn.iceberg.catalog.sigv4.region", text, "",
		"The region for which they are signed. Unset, it is the one in the catalog's URL, or else the bucket's.")
	TarnIcebergCatalogTimeout = define(tablesSection, "tarn.iceberg.catalog.timeout.ms", millis(longFrom(1)), "30000",
		"How long one call to the catalog may take.")
	TarnIcebergIndexDir = define(tablesSection, "tarn.iceberg.index.dir", text, "",
		"The directory in which tables of [current state](../how-it-works/current-state.md#the-index) keep their indexes, which are caches. Unset, it is the first of the node's log directories that works.")
	TarnIcebergUpkeepInterval = define(tablesSection, "tarn.iceberg.upkeep.interval.ms", millis(longFrom(1)), "300000",
		"How often snapshots are expired and unused files are deleted.")
	TarnIcebergSnapshotAge = define(tablesSection, "tarn.iceberg.snapshot.max.age.ms", millis(longFrom(1)), "3600000",
		"How long a snapshot is kept, unless its table has the property `history.expire.max-snapshot-age-ms`. A query must end within this time.")
	TarnIcebergSnapshotCount = define(tablesSection, "tarn.iceberg.snapshot.max.count", intFrom(1), "400",
		"How many snapshots upkeep leaves in a table without that property, however young the others are.")
	TarnIcebergOrphanAge = define(tablesSection, "tarn.iceberg.orphan.age.ms", millis(longFrom(1)), "259200000",
		"The age at which a file in a table's folder that was never committed is deleted. It must exceed the longest write by any engine.")

	TarnSchemaRegistryURL = define(tablesSection, "tarn.schema.registry.url", httpURLs, "",
		"An outside schema registry, for tables to use in place of [the built-in one](../guides/schema-registry.md). Several URLs of one registry, with commas between them, stand in for each other.")
	TarnSchemaRegistryAdvertisedURL = define(tablesSection, "tarn.schema.registry.advertised.url", httpURL, "",
		"The URL, ending in `/registry`, at which the commands are told to reach the built-in registry, where it differs from this node's own, as behind a proxy.")
	TarnSchemaRegistryUser = define(tablesSection, "tarn.schema.registry.user", text, "",
		"The user for the registry's basic authentication.")
	TarnSchemaRegistryPassword = define(tablesSection, "tarn.schema.registry.password", password, "",
		"That user's password.")
	TarnSchemaRegistryTimeout = define(tablesSection, "tarn.schema.registry.timeout.ms", millis(longFrom(1)), "10000",
		"How long one call to the registry may take.")
	TarnSchemaRegistryTruststoreLocation = define(tablesSection, "tarn.schema.registry.ssl.truststore.location", text, "",
		"The file, in PEM, JKS or PKCS#12, with the authorities that vouch for the registry. It is read at start-up. Without one, the system's do.")
	TarnSchemaRegistryTruststorePassword = define(tablesSection, "tarn.schema.registry.ssl.truststore.password", password, "",
		"The password of that file, in JKS or PKCS#12.")
	TarnSchemaRegistryTruststoreCertificates = define(tablesSection, "tarn.schema.registry.ssl.truststore.certificates", password, "",
		"Those authorities as PEM text, in place of a file.")
	TarnSchemaRegistrySkipIDs = define(tablesSection, "tarn.schema.registry.skip.ids", schemaIDs, "",
		"The ids or GUIDs of schemas that [no table waits for](value-formats.md#when-a-schema-cannot-be-had). If one is unknown or cannot be used, its records are dead letters.")
)

// TableKey is the topic key that gives a topic a table.
const TableKey = "iceberg.enable"

// TableStateKey is a read-only topic config that is never stored. It describes the topic's table in JSON.
const TableStateKey = "tarn.table.state"

// Table is what a topic's settings say about its table.
type Table struct {
	Enable         bool
	Name           string // Empty for the default. See NameFor.
	ValueFormat    string // raw, json, connect or registry.
	PartitionBy    string // See ParsePartitioning.
	CommitInterval time.Duration
	MaxHold        time.Duration

	Mode         string   // append, upsert or debezium.
	IDColumns    []string // Dotted names of the value's fields.
	KeyFormat    string   // As ValueFormat.
	ValueSubject string
	Retention    time.Duration // Rows are kept for ever unless it is positive.
}

var tableKeys = []*topicKey{
	topic(TableKey, boolean, "false",
		"Whether the records of this topic are copied into an [Iceberg table](../guides/tables.md).",
		func(t *Topic, on bool) { t.Table.Enable = on }),
	topic("iceberg.table", tableName, "",
		"The table, as `namespace.name`. Unset, it is `default.<topic>`, in lower case and with `_` for `.` and `-`.",
		func(t *Topic, name string) { t.Table.Name = name }),
	topic(valueFormatKey, recordFormat, "raw",
		"How values become columns: as bytes in `_value`, as plain JSON, as Kafka Connect's JSON, or by their schema in the registry. Under `iceberg.mode=debezium` the default is `connect`.",
		func(t *Topic, format string) { t.Table.ValueFormat = format }),
	topic(partitionByKey, partitionTerms, "day",
		"How the table's new files are [partitioned](tables.md#partitioning): `none`, a span of `_timestamp` such as `day`, or terms such as `day(created_at), region, bucket(16, id)`. Under `upsert` and `debezium` the default is `none`.",
		func(t *Topic, terms string) { t.Table.PartitionBy = terms }),
	topic("iceberg.commit.interval.ms", millis(longFrom(1)), "10000",
		"How often new records are committed to the table.",
		func(t *Topic, every time.Duration) { t.Table.CommitInterval = every }).inherits("tarn.iceberg.commit.interval.ms"),
	topic("iceberg.max.hold.ms", millis(longFrom(0)), "604800000",
		"How long a record that the table has yet to read is kept after it would have been deleted or compacted away.",
		func(t *Topic, most time.Duration) { t.Table.MaxHold = most }).inherits("tarn.iceberg.max.hold.ms"),
}

// NameFor returns a topic's table as namespace.name, or "" if it has none.
func (t Table) NameFor(topic string) string {
	switch {
	case !t.Enable:
		return ""
	case strings.Contains(t.Name, "."):
		return t.Name
	case t.Name != "":
		return "default." + t.Name
	}
	name := strings.NewReplacer(".", "_", "-", "_").Replace(strings.ToLower(topic))
	if name != "" && '0' <= name[0] && name[0] <= '9' {
		name = "_" + name
	}
	return "default." + name
}

var (
	sqlName = regexp.MustCompile(`^([a-z_][a-z0-9_]{0,249}\.){0,4}[a-z_][a-z0-9_]{0,249}$`)

	tableName = convert(text, func(name string) (string, error) {
		if name != "" && !sqlName.MatchString(name) {
			return "", errors.New("must be namespace.name, each of at most 250 lower-case letters, digits and _, and not starting with a digit")
		}
		return name, nil
	})

	storeURL = convert(httpURL, func(text string) (string, error) {
		if strings.Contains(text, "?") {
			return "", errors.New("must have no query: a SAS token goes in ursa.storage.azure.sas.token")
		}
		return text, nil
	})
	httpURL = convert(text, func(text string) (string, error) {
		u, err := url.Parse(text)
		if text != "" && (err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil) {
			return "", errors.New("must be an http or https URL without a user or password")
		}
		return text, nil
	})

	warehouseURL = convert(text, func(text string) (string, error) {
		if text == "" || isWarehouseURL(text) {
			return text, nil
		}
		return "", errors.New("must have the form gs://bucket/prefix, abfss://container@account.dfs.core.windows.net/prefix, " +
			"s3://bucket/prefix or file:///directory")
	})
)

func checkTables(v *Values, require func(holds bool, fault string)) {
	checkRegistry(v, require)
	outside, id, secret := TarnIcebergCatalog.Of(v) == RESTCatalog, TarnIcebergCatalogClientID.Of(v), TarnIcebergCatalogClientSecret.Of(v)
	require(outside == (TarnIcebergCatalogURI.Of(v) != ""), "tarn.iceberg.catalog=rest and tarn.iceberg.catalog.uri must be set together")
	require((id == "") == (secret == ""), "tarn.iceberg.catalog.oauth2.client.id and tarn.iceberg.catalog.oauth2.client.secret must be set together")
	require(id == "" || outside, "tarn.iceberg.catalog.oauth2.client.id needs tarn.iceberg.catalog=rest")
	require(id == "" || TarnIcebergCatalogToken.Of(v) == "", "set tarn.iceberg.catalog.token or tarn.iceberg.catalog.oauth2.client.id, not both")
	checkCatalogSigning(v, require)
	require(warehouseIsReachable(v), "tarn.iceberg.warehouse must be a directory, or a bucket of the kind that ursa.storage.backend.type names")
	require(warehouseIsApart(v), "tarn.iceberg.warehouse must not hold or lie among the WAL, the compacted objects, the copy of the metadata or a log directory, "+
		"since the catalog could read and delete them: give it a prefix or directory of its own")
}

func isWarehouseURL(text string) bool {
	u, err := url.Parse(text)
	place, known := PlaceAt(text)
	if err != nil || !known || u.RawQuery != "" || u.Fragment != "" {
		return false
	}
	switch place.Backend {
	case LocalBackend:
		return u.User == nil && u.Host == "" && strings.Trim(u.Path, "/") != ""
	case AzureBackend:
		return true // The container stands where a user would.
	}
	return u.User == nil && u.Host != ""
}

func checkCatalogSigning(v *Values, require func(holds bool, fault string)) {
	const key = "tarn.iceberg.catalog.sigv4.service"
	if TarnIcebergCatalogSigningName.Of(v) == "" {
		require(TarnIcebergCatalogSigningRegion.Of(v) == "", "tarn.iceberg.catalog.sigv4.region needs "+key)
		return
	}
	require(TarnIcebergCatalog.Of(v) == RESTCatalog, key+" needs tarn.iceberg.catalog=rest")
	require(TarnIcebergCatalogToken.Of(v) == "" && TarnIcebergCatalogClientID.Of(v) == "",
		key+" cannot go with a token or a client id for the catalog, since the signature takes their place")
	require(UrsaStorageS3AccessKey.Of(v) != "" || UrsaStorageS3CredentialsSource.Of(v) == AWSCredentials,
		key+" needs credentials: set ursa.storage.s3.credentials.source=aws, or ursa.storage.s3.access.key")
	if backend := UrsaStorageBackendType.Of(v); v.UsesS3Tables() {
		require(TarnIcebergWarehouse.Of(v) == "", "tarn.iceberg.warehouse must not be set, since S3 Tables gives each table a bucket")
		require(backend == S3Backend || backend == LocalBackend, "S3 Tables needs ursa.storage.backend.type to be S3 or LOCAL")
	}
}
