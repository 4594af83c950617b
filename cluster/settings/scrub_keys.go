package settings

// The scrub, which looks for damage on a node's disks.
var (
	TarnScrubRate = define(replicationSection, "tarn.scrub.bytes.per.second", longFrom(0), "4194304",
		"The rate at which a node reads its own files to find [damage](../how-it-works/damage.md). 0 turns the scrub off.", dynamic)
	TarnScrubInterval = define(replicationSection, "tarn.scrub.interval.ms", millis(longFrom(1)), "60000",
		"The least time from the start of one pass of the scrub to that of the next.", dynamic)
)
