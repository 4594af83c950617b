package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/findings"
)

// findingsTimeout keeps a broker that has stalled from holding up the rest of the status.
const findingsTimeout = 5 * time.Second

// damageStatus is something that a broker has found damaged since it started.
type damageStatus struct {
	Broker int32 `json:"broker"`
	findings.Finding
}

// findDamage asks each broker that can be reached. What awaits repair comes first, then the latest repairs.
func (st *status) findDamage(ctx context.Context, s *session) error {
	found, errs := make([][]findings.Finding, len(st.Brokers)), make([]error, len(st.Brokers))
	var asking sync.WaitGroup
	for i, b := range st.Brokers {
		if b.Reachable {
			asking.Go(func() { found[i], errs[i] = s.findingsAt(ctx, b.Address) })
		}
	}
	asking.Wait()

	st.Damage = []damageStatus{}
	for i, b := range st.Brokers {
		for _, finding := range found[i] {
			st.Damage = append(st.Damage, damageStatus{Broker: b.ID, Finding: finding})
		}
	}
	slices.SortStableFunc(st.Damage, func(a, b damageStatus) int {
		return cmp.Or(cmp.Compare(min(len(a.Repair), 1), min(len(b.Repair), 1)), b.Found.Compare(a.Found))
	})
	for i, err := range errs {
		// Whoever may not describe the cluster is told so about the quorum.
		if err != nil && !errors.Is(err, kerr.ClusterAuthorizationFailed) {
			return fmt.Errorf("ask broker %d about damage: %w", st.Brokers[i].ID, err)
		}
	}
	return nil
}

func (s *session) findingsAt(ctx context.Context, address string) (found []findings.Finding, err error) {
	ctx, cancel := context.WithTimeout(ctx, findingsTimeout)
	defer cancel()
	// A new client writes to its list of codecs, so those made at the same time must not share one.
	client, err := s.newClient(kgo.SeedBrokers(address), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	request := kmsg.NewPtrDescribeLogDirsRequest()
	request.Topics = []kmsg.DescribeLogDirsRequestTopic{}
	request.UnknownTags.Set(findings.Tag, nil)
	response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return nil, err
	}
	err = kerr.ErrorForCode(response.ErrorCode)
	response.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == findings.Tag {
			err = json.Unmarshal(value, &found)
		}
	})
	return found, err
}

func (st *status) printDamageSummary(w io.Writer) {
	if len(st.Damage) == 0 {
		return
	}
	repaired := 0
	for _, d := range st.Damage {
		if d.Repair != "" {
			repaired++
		}
	}
	row(w, "Damage", fmt.Sprintf("%d found, %d repaired", len(st.Damage), repaired))
}

func (st *status) printDamage(w io.Writer) {
	if len(st.Damage) == 0 {
		return
	}
	row(w)
	row(w, "DAMAGED", "BROKER", "FOUND", "REPAIR")
	for _, d := range st.Damage[:min(len(st.Damage), maxPrintedPartitions)] {
		row(w, d.Subject, d.Broker, d.Found.UTC().Format(time.RFC3339), cmp.Or(d.Repair, "NOT YET: "+d.Cause))
	}
	if more := len(st.Damage) - maxPrintedPartitions; more > 0 {
		row(w, fmt.Sprintf("and %d more; --json lists all", more))
	}
}
