package history

// The kinds of operation of a share group.
const (
	// Deliver is a fetch, with the Locks that it brought. If its outcome is Unknown, it may have used up deliveries
	// that nobody saw.
	Deliver Kind = "deliver"
	// Settle accepts or rejects the records of its Locks for good.
	Settle Kind = "settle"
	// Passed is a Group's start Offset: it has finished all before that. The Final one was taken once the group had had
	// time to finish everything.
	Passed Kind = "passed"
)

// DeliveryLimit is how often a share group is given a record.
const DeliveryLimit = 5

// Lock is a record as a share consumer got it.
type Lock struct {
	Record
	Deliveries int16 `json:"deliveries"`
}
