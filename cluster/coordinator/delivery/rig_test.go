package delivery_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
)

var key = Key{Group: "g", Topic: [16]byte{1}}

// rig is a machine and its log. Writes stay in flight until they are settled.
type rig struct {
	*testing.T
	limits Limits
	now    time.Time
	exists bool
	// forgottenUntil is zero unless the log may have lost some state.
	forgottenUntil time.Time
	machine        *Machine
	log            []journal.Record

	inFlight   []journal.Write
	open       map[journal.Ticket]func(Result, error)
	lastTicket journal.Ticket
}

func newRig(t *testing.T) *rig {
	r := &rig{
		T: t, now: time.Unix(1_700_000_000, 0), exists: true, open: map[journal.Ticket]func(Result, error){},
		limits: Limits{LockDuration: 30 * time.Second, DeliveryLimit: 5, MaxInFlight: 100, MayRenew: true},
	}
	r.load()
	r.must(Request{Action: Reset})
	return r
}

// load replaces the machine with one built from the log. The old one's requests are never answered.
func (r *rig) load() {
	r.machine = New(Config{
		Limits: func(string) Limits { return r.limits }, Exists: func([16]byte, int32) bool { return r.exists },
		ForgottenUntil: func([16]byte) time.Time { return r.forgottenUntil },
	})
	for _, record := range r.log {
		require.NoError(r, r.machine.Apply(record))
	}
	r.inFlight = nil
	clear(r.open)
	r.perform(r.machine.Start(r.now))
}

func (r *rig) perform(effects journal.Effects) {
	if effects.Reload {
		r.load()
		return
	}
	r.inFlight = append(r.inFlight, effects.Writes...)
	for _, reply := range effects.Replies {
		result, _ := reply.Result.(Result)
		answer := r.open[reply.Ticket]
		delete(r.open, reply.Ticket)
		answer(result, reply.Err)
	}
}

func (r *rig) send(request Request, answer func(Result, error)) {
	request.Key = key
	r.lastTicket++
	r.open[r.lastTicket] = answer
	r.perform(r.machine.Do(r.now, r.lastTicket, request))
}

// settle ends the write in flight. landed says whether it is in the log. The log is compacted as it goes.
func (r *rig) settle(outcome journal.Outcome, landed bool) {
	write := r.inFlight[0]
	r.inFlight = r.inFlight[1:]
	if landed {
		r.log = write.Records
	}
	r.perform(r.machine.Written(r.now, write.ID, outcome))
}

func (r *rig) do(request Request) (result Result, err error) {
	r.send(request, func(answer Result, failure error) { result, err = answer, failure })
	for len(r.inFlight) > 0 {
		r.settle(journal.Stored, true)
	}
	require.Empty(r, r.open)
	return result, err
}

func (r *rig) must(request Request) Result {
	r.Helper()
	result, err := r.do(request)
	require.NoError(r, err)
	return result
}

func (r *rig) acquire(member string, offer Offer) []Span {
	r.Helper()
	return r.must(Request{Action: Acquire, Holder: Holder{Member: member}, Offer: &offer}).Spans
}

func (r *rig) judge(member string, first, end batch.Offset, verdict Verdict) error {
	_, err := r.do(Request{Action: Acknowledge, Holder: Holder{Member: member}, Acks: []Ack{{Range: between(first, end), Verdict: verdict}}})
	return err
}

func between(first, end batch.Offset) Range { return Range{First: first, End: end} }

// batchesAt offers consecutive batches, given the offsets at which they begin and at which the last ends.
func batchesAt(maxRecords int, bounds ...batch.Offset) Offer {
	offer := Offer{Range: between(bounds[0], bounds[len(bounds)-1]), MaxRecords: maxRecords}
	for i := range len(bounds) - 1 {
		offer.Batches = append(offer.Batches, between(bounds[i], bounds[i+1]))
	}
	return offer
}

func locked(first, end batch.Offset, deliveries int16) Span {
	return Span{Range: between(first, end), State: Acquired, Deliveries: deliveries}
}
