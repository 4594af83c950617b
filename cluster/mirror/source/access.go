package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
)

// ACLs returns all the source's ACLs. It fails if Tarn cannot hold one of them, which might be a denial.
func (s *Source) ACLs(ctx context.Context) (acl.Set, error) {
	response, err := acl.DescribeAll().RequestWith(ctx, s.client)
	if err == nil {
		err = clusterError(response.ErrorCode, "Describe")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the source's ACLs: %w", err)
	}
	set, err := acl.Set(nil).With(acl.Described(response))
	if err != nil {
		return nil, fmt.Errorf("cannot copy the source's ACLs: %w", err)
	}
	return set, nil
}

// Quotas returns the source's client quotas, but for the kinds that Tarn does not have.
func (s *Source) Quotas(ctx context.Context) (quotas []metadata.ClientQuota, _ error) {
	// A request without a filter leaves out the quotas of addresses.
	byAddress := kmsg.DescribeClientQuotasRequestComponent{EntityType: "ip", MatchType: kmsg.QuotasMatchTypeAny}
	for _, filter := range [][]kmsg.DescribeClientQuotasRequestComponent{nil, {byAddress}} {
		response, err := (&kmsg.DescribeClientQuotasRequest{Components: filter}).RequestWith(ctx, s.client)
		if err == nil {
			err = clusterError(response.ErrorCode, "DescribeConfigs")
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the source's quotas: %w", err)
		}
		for _, entry := range response.Entries {
			if q := quotaOf(entry); len(q.Values) > 0 && (q.IP != quota.Unmatched) == (filter != nil) {
				quotas = append(quotas, q)
			}
		}
	}
	return quotas, nil
}

func quotaOf(entry kmsg.DescribeClientQuotasResponseEntry) metadata.ClientQuota {
	q := metadata.ClientQuota{Values: map[string]float64{}}
	halves := map[string]*quota.Match{"user": &q.User, "client-id": &q.ClientID, "ip": &q.IP}
	for _, part := range entry.Entity {
		half := halves[part.Type]
		if half == nil {
			return q
		}
		*half = quota.Default
		if part.Name != nil {
			*half = quota.Named(*part.Name)
		}
	}
	for _, value := range entry.Values {
		if slices.Contains(q.Keys(), value.Key) {
			q.Values[value.Key] = value.Value
		}
	}
	return q
}

func clusterError(code int16, operation string) error {
	err := kerr.ErrorForCode(code)
	switch {
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return fmt.Errorf("its user needs %s on the cluster", operation)
	case errors.Is(err, kerr.SecurityDisabled):
		return errors.New("it has no authorizer")
	}
	return err
}
