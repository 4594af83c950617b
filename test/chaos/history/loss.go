package history

// The kinds of operation that concern a recovery.
const (
	// Loss is the loss of every disk, and the recovery from the bucket. It Starts before the first node
	// is killed, and Ends before the first is started again.
	Loss Kind = "loss"
	// Uploaded is a leader's word that the bucket has a partition below Offset. It also marks the partition as
	// one that is classic, at least at times, so that a Loss takes the records that came later.
	Uploaded Kind = "uploaded"
	// Restored is a recovery's word that it has a copied partition below Offset. It lies within its Loss.
	Restored Kind = "restored"
)

// OffsetsTopic has the groups' offsets. A Commit may say that it lay below HighWatermark in the partition From.
const OffsetsTopic = "__consumer_offsets"
