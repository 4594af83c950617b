package admin

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/tables"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/storage/refusal"
)

// unjudgedClaim turns a plan back, until it is known whether the client may have the table.
type unjudgedClaim struct{ plan.Claim }

func (c unjudgedClaim) Error() string {
	return "the claim to the table " + c.Table + " has not been judged"
}

// change is local.Node's Change for a record that may give a topic a table. Judging that takes the catalog,
// for which the controller cannot wait, so it is done here between two plans.
func (t *Tables) change(ctx context.Context, by acl.Client, validateOnly bool, planner func(plan.Cluster) (state.Record, error)) error {
	mayClaimAny := t.Authorizer.Allows(by, acl.Alter, acl.Cluster())
	var allowed plan.Claim
	for {
		err := t.Node.Change(ctx, validateOnly, func(c plan.Cluster) (state.Record, error) {
			record, err := planner(c)
			if err != nil {
				return nil, err
			}
			if err := t.judgeSubject(by, c.NewValueSubject(record)); err != nil {
				return nil, err
			}
			if claim := c.ClaimOf(record); claim.Table != "" && claim != allowed && !mayClaimAny {
				return nil, unjudgedClaim{claim}
			}
			return record, nil
		})
		unjudged, isClaim := errors.AsType[unjudgedClaim](err)
		if !isClaim {
			return err
		}
		if err := t.judge(ctx, by, unjudged.Topic, unjudged.Table); err != nil {
			return err
		}
		allowed = unjudged.Claim
	}
}

// judgeSubject decides whether a client may have a table take its columns from a subject, which shows them the schema.
func (t *Tables) judgeSubject(client acl.Client, subject string) error {
	topic := registry.TopicOf(subject)
	if subject == "" || t.Authorizer.Allows(client, acl.Describe, acl.Topic(topic)) {
		return nil
	}
	return refusal.New(kerr.TopicAuthorizationFailed, "iceberg.value.subject takes DESCRIBE on the subject's topic, %.300q", topic)
}

// judge decides whether a client may give a topic a table. Whoever may read or write the topic
// can then do so to the table, and tables outlive their topics. So one that holds another topic's
// records needs READ and WRITE on that topic, and one that Tarn did not fill needs ALTER on the cluster.
func (t *Tables) judge(ctx context.Context, client acl.Client, topic, table string) error {
	if t.Lake == nil {
		return refusal.New(kerr.InvalidConfig, "this broker has no catalog in which to look for the table %s", table)
	}
	writers := tables.WritersOf(t.Node.View().Image, t.Node.ID, t.Node.Settings(), false)
	if writers.BrokersDiffer { // This broker's catalog may not be the one that the table ends up in.
		return refusal.New(kerr.InvalidConfig, "cannot tell whether the table %s is in use, as %s", table, writers.Problem)
	}
	origins, denied, err := t.Lake.Origins(ctx, table)
	if err != nil {
		t.Authorizer.ClientLog.Warn().Err(err).Str("table", table).Msg("cannot tell whose records a table holds")
		return refusal.New(kerr.RequestTimedOut, "the catalog did not say whether the table %s is in use: try again", table)
	}
	for deleted := range t.Node.State.Image().Deleted.Values() { // Their last records are still to come.
		if deleted.Topic.Table == table {
			origins = append(origins, deleted.Topic.Name)
		}
	}
	mayNot := func(operation acl.Operation, resource acl.Resource) bool {
		return t.Authorizer.Authorize(client, operation, resource) != nil
	}
	denied = denied && mayNot(acl.Alter, acl.Cluster())
	for _, origin := range origins {
		denied = denied || origin != topic && (mayNot(acl.Read, acl.Topic(origin)) || mayNot(acl.Write, acl.Topic(origin)))
	}
	if denied {
		return refusal.New(kerr.TopicAuthorizationFailed,
			"the table %s, or its dead-letter table, holds data that %s may not read and write: choose another with iceberg.table",
			table, client.Principal)
	}
	return nil
}
