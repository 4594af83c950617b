//go:build differential

package differential

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/wire"
)

// side is a scenario's hold on one broker.
type side struct {
	broker
	ids  idMap // Empty for Kafka.
	idle []*wire.Conn
	// inFetchSessions has the partitions that a fetch may read without naming them.
	inFetchSessions map[topicPartition]bool
}

// session is one run of one scenario. Its methods return Kafka's reply.
type session struct {
	*rand.Rand
	*run
	t        *testing.T
	prefix   string
	began    time.Time
	sides    []*side
	decks    map[int16][]int16
	names    int
	barriers float64
	root     *session // The one that this was made from by as, or nil.
}

func (r *run) newSession(t *testing.T, scenario string, seed uint64) *session {
	hash := fnv.New64a()
	hash.Write([]byte(scenario))
	s := &session{
		Rand: rand.New(rand.NewPCG(seed, hash.Sum64())), run: r, t: t, began: time.Now(), decks: map[int16][]int16{},
		prefix: fmt.Sprintf("%s%s-%s-%d-", namespace, r.name, scenario, seed),
	}
	for _, b := range r.brokers {
		s.sides = append(s.sides, &side{broker: b, ids: newIDMap()})
	}
	s.closeAtEnd()
	return s
}

// as returns the session on another user's connections. It is for sending requests, not making names.
func (s *session) as(t *testing.T, user string) *session {
	other := *s
	other.t, other.root, other.sides = t, s, nil
	for _, own := range s.sides {
		other.sides = append(other.sides, &side{broker: broker{own.name, own.address, user}, ids: own.ids})
	}
	other.closeAtEnd()
	return &other
}

func (s *session) closeAtEnd() {
	s.t.Cleanup(func() {
		for _, side := range s.sides {
			for _, conn := range side.idle {
				conn.Close()
			}
		}
	})
}

// sidesIn returns the Tarns whose topics have one of the modes.
func (s *session) sidesIn(modes ...string) []*side {
	return slices.DeleteFunc(slices.Clone(s.sides), func(side *side) bool { return !slices.Contains(modes, side.name) })
}

// name returns a name that nothing has had.
func (s *session) name() string {
	s.names++
	return fmt.Sprintf("%s%03d", s.prefix, s.names)
}

func pick[T any](s *session, choices ...T) T { return choices[s.IntN(len(choices))] }

// versions lists those that both Kafka and Tarn serve.
func (s *session) versions(key kmsg.Key) []int16 { return s.served[int16(key)] }

// version deals from a shuffled deck, so that all versions come up before any comes again.
func (s *session) version(key int16) int16 {
	deck := s.decks[key]
	if len(deck) == 0 {
		deck = slices.Clone(s.served[key])
		s.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	}
	s.decks[key] = deck[1:]
	return deck[0]
}

// ask compares the replies to a request at a random version. The label names the case in reports
// and in docs/contributing/allowances.md.
func (s *session) ask(label string, request kmsg.Request) kmsg.Response {
	return s.at(s.version(request.Key()), label, request)
}

// newest is ask at the highest version.
func (s *session) newest(label string, request kmsg.Request) kmsg.Response {
	return s.at(slices.Max(s.served[request.Key()]), label, request)
}

// every is ask at each version in turn.
func (s *session) every(label string, request kmsg.Request) { s.since(0, label, request) }

// since is every, from one version on.
func (s *session) since(first int16, label string, request kmsg.Request) {
	for _, version := range s.served[request.Key()] {
		if version >= first {
			s.at(version, label, request)
		}
	}
}

func (s *session) at(version int16, label string, request kmsg.Request) kmsg.Response {
	return s.begin(version, label, request)()
}

// begin sends a request that may have to wait for others. The result awaits and compares the replies.
func (s *session) begin(version int16, label string, request kmsg.Request) func() kmsg.Response {
	request.SetVersion(version)
	key, replies, errs := request.Key(), make([]kmsg.Response, len(s.sides)), make([]error, len(s.sides))
	conns := make([]*wire.Conn, len(s.sides))
	if reading, isFetch := request.(*kmsg.FetchRequest); isFetch {
		for _, side := range s.sidesIn(tiered) {
			s.awaitUploaded(side, reading)
		}
	}
	var answered sync.WaitGroup
	for i, side := range s.sides {
		translated := side.ids.translate(request)
		conns[i] = s.take(side)
		answered.Go(func() {
			if i == 0 && isVerified(request) {
				s.verifying.Lock()
				defer s.verifying.Unlock()
			}
			replies[i], errs[i] = exchange(conns[i], translated)
		})
	}
	return func() kmsg.Response {
		answered.Wait()
		for i, side := range s.sides {
			require.NoError(s.t, errs[i], "%s: %s %d, %s", side.name, kmsg.NameForKey(key), version, label)
			if replies[i] != nil {
				side.idle = append(side.idle, conns[i])
			} else {
				conns[i].Close()
			}
			if i > 0 {
				c := comparison{ids: side.ids, prefix: s.prefix, began: s.began}
				s.judge(s.t, side.name, label, request, replies[0], c.replies(replies[0], replies[i]))
			}
		}
		if replies[0] == nil {
			return request.ResponseKind()
		}
		if changesMetadata(request) && slices.Contains(errorCodes(reflect.ValueOf(replies[0])), 0) {
			s.barrier()
		}
		return replies[0]
	}
}

// isVerified reports whether Kafka checks a request with the transaction's coordinator. It sends the
// checks that are waiting together, and picks the error codes of all by the version of the first, so
// such requests must reach it one at a time.
func isVerified(request kmsg.Request) bool {
	write, isWrite := request.(*kmsg.ProduceRequest)
	return isWrite && write.TransactionID != nil || request.Key() == int16(kmsg.TxnOffsetCommit)
}

// tell sends a request that has no reply. The next request follows it on the same connections.
func (s *session) tell(request kmsg.Request) {
	request.SetVersion(s.version(request.Key()))
	for _, side := range s.sides {
		conn := s.take(side)
		require.NoError(s.t, conn.Send(side.ids.translate(request)))
		side.idle = append(side.idle, conn)
	}
}

func (s *session) take(side *side) *wire.Conn {
	if last := len(side.idle) - 1; last >= 0 {
		conn := side.idle[last]
		side.idle = side.idle[:last]
		return conn
	}
	conn, err := side.dial()
	require.NoError(s.t, err, side.name)
	return conn
}

// exchange returns nil if the broker hangs up. It repeats a request whose answer only says "not yet".
func exchange(conn *wire.Conn, request kmsg.Request) (kmsg.Response, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		reply, err := conn.Do(request)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded), err != nil && reply != nil:
			return nil, err
		case err != nil:
			return nil, nil
		}
		codes := errorCodes(reflect.ValueOf(reply))
		if time.Now().After(deadline) || !slices.Contains(codes, kerr.CoordinatorLoadInProgress.Code) && !slices.Contains(codes, kerr.ConcurrentTransactions.Code) {
			return reply, nil
		}
	}
}

func errorCodes(v reflect.Value) (codes []int16) {
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).Name == "ErrorCode" {
				codes = append(codes, int16(v.Field(i).Int()))
			}
			codes = append(codes, errorCodes(v.Field(i))...)
		}
	case isList(v):
		for i := range v.Len() {
			codes = append(codes, errorCodes(v.Index(i))...)
		}
	}
	return codes
}

func succeeded(reply kmsg.Response) bool {
	return !slices.ContainsFunc(errorCodes(reflect.ValueOf(reply)), func(code int16) bool { return code != 0 })
}

// await repeats a request on each broker until its reply meets a condition. It compares nothing.
func await[Reply kmsg.Response](s *session, what string, request kmsg.Request, met func(Reply) bool) {
	for _, side := range s.sides {
		awaitOn(s, side, what, request, met)
	}
}

func awaitOn[Reply kmsg.Response](s *session, side *side, what string, request kmsg.Request, met func(Reply) bool) {
	if versions := s.served[request.Key()]; len(versions) > 0 {
		request.SetVersion(slices.Max(versions))
	}
	conn, translated := s.take(side), side.ids.translate(request)
	side.idle = append(side.idle, conn)
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		reply, err := conn.Do(translated)
		require.NoError(s.t, err, "%s: waiting for %s", side.name, what)
		if met(reply.(Reply)) {
			return
		}
		require.True(s.t, time.Now().Before(deadline), "%s: waited in vain for %s: %+v", side.name, what, reply)
	}
}

func changesMetadata(request kmsg.Request) bool {
	if validateOnly := reflect.ValueOf(request).Elem().FieldByName("ValidateOnly"); validateOnly.IsValid() {
		return !validateOnly.Bool()
	}
	return slices.Contains([]kmsg.Key{kmsg.DeleteTopics, kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterUserSCRAMCredentials}, kmsg.Key(request.Key()))
}

// barrier waits until Kafka's broker has acted on all that its controller has done. A broker shows a
// change before it has acted on it, but not before it has acted on those that it showed earlier.
func (s *session) barrier() {
	if s.root != nil && s.sides[0].user != superUser {
		s.root.barrier()
		return
	}
	user := namespace + "barrier-" + s.prefix[len(namespace):]
	for range 2 {
		s.barriers++
		awaitOn(s, s.sides[0], "a quota to be set", alterQuota(entity{"user": &user}, "producer_byte_rate", s.barriers), succeeded)
		awaitOn(s, s.sides[0], "a quota to show", describeQuotas(true, quotaFilter{EntityType: "user", Match: &user}),
			func(r *kmsg.DescribeClientQuotasResponse) bool {
				return len(r.Entries) == 1 && r.Entries[0].Values[0].Value == s.barriers
			})
	}
}
