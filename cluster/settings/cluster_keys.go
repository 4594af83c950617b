package settings

// What a node lets become of its cluster.
var (
	TarnFormatMax = define(quorumSection, "tarn.format.max", intBetween(1, 255), "",
		"The newest format to which this node lets the cluster [rise](../guides/upgrading.md), so that rolling back stays possible. Unset, it is the newest that the binary reads.")
	TarnStoreShared = define(disklessSection, "tarn.store.shared", boolean, "false",
		"Whether a new cluster may form in a store that holds [another cluster's data](../guides/recovery.md#another-clusters-data).")
)
