package main

// bug is one wrong edit of the product's source.
type bug struct {
	name, summary string
	// The edit replaces sound, which must occur once in file, with wrong.
	file, sound, wrong string
	// anomaly is what the simulation must report.
	anomaly string
}

var bugs = []bug{
	{
		name: "replication", summary: "a leader commits records before its followers have them",
		file:    "cluster/replica/leader.go",
		sound:   "held = min(held, f.end)",
		wrong:   "held = min(held, max(f.end, l.end))",
		anomaly: "lost",
	},
	{
		name: "sequencer", summary: "a diskless batch that is sent again is stored again",
		file:    "cluster/state/sequencer/changes.go",
		sound:   "if duplicate || err != nil {\n\t\t\tskipped",
		wrong:   "if _ = duplicate; err != nil {\n\t\t\tskipped",
		anomaly: "duplicate",
	},
	{
		name: "reclaiming", summary: "a sweep takes compacted objects for orphans",
		file:    "compaction/reclaimer/reclaimer.go",
		sound:   "listed[o.Key(clusterID)] = true",
		wrong:   "listed[o.Key(clusterID)] = !o.Packed()",
		anomaly: "missing-object",
	},
	{
		name: "transactions", summary: "a transaction that times out, or whose producer is replaced, is committed",
		file:    "cluster/coordinator/txn/ending.go",
		sound:   "next.Producer.Epoch = PrepareAbort,",
		wrong:   "next.Producer.Epoch = PrepareCommit,",
		anomaly: "aborted-read",
	},
	{
		name: "tables", summary: "dead letters are forgotten if their writer dies just after the table's commit",
		file:    "compaction/lake/table/append.go",
		sound:   "err := t.settleLetters(ctx, table, source);",
		wrong:   "err := error(nil);",
		anomaly: "missing-row",
	},
	{
		name: "tiers", summary: "a tiered replica lets go of records that have yet to be uploaded",
		file:    "actors/partition/offload.go",
		sound:   "uploadedTo := min(r.deletableTo(), r.log.HighWatermark())",
		wrong:   "uploadedTo := r.log.HighWatermark()",
		anomaly: "lost",
	},
}
