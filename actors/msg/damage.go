package msg

import (
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
)

// SalvagerID stands in a Fetch for the replica id of a broker that wants batches to mend its own log
// with. It is no follower's fetch: any replica answers it, and takes nothing from it.
const SalvagerID = -100

// Examine asks a classic replica for an examination of its first segment that starts at or after From,
// for the sender to run.
type Examine struct {
	Reply[Examined]
	From batch.Offset
}

// Examined answers Examine.
type Examined struct {
	Examination *locallog.Examination // Nil if there is no such segment.
	LogEnd      batch.Offset
}

// Suspect hands an examination back that has found something amiss.
type Suspect struct {
	Examination *locallog.Examination
}
