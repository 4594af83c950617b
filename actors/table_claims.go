package actors

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/compactor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/storage/refusal"
)

// AuthorizeTable judges a record that may give a topic a table. Whoever may read or write the topic
// can then do so to the table, and tables outlive their topics. So one that holds another topic's
// records needs READ and WRITE on that topic, and one that Tarn did not fill needs ALTER on the cluster.
func (s *System) AuthorizeTable(ctx context.Context, client acl.Client, record state.Record) error {
	topic, table := s.View().claimOf(record)
	if table == "" || s.Allows(client, acl.Alter, acl.Cluster()) {
		return nil
	}
	if s.lake == nil {
		return refusal.New(kerr.InvalidConfig, "this broker has no catalog in which to look for the table %s", table)
	}
	writers := compactor.WritersOfTables(s.View().Image, s.id, s.currentSettings(), false)
	if writers.BrokersDiffer { // This broker's catalog may not be the one that the table ends up in.
		return refusal.New(kerr.InvalidConfig, "cannot tell whether the table %s is in use, as %s", table, writers.Problem)
	}
	origins, denied, err := s.lake.Origins(ctx, table)
	if err != nil {
		s.authorizer.log.Warn().Err(err).Str("table", table).Msg("cannot tell whose records a table holds")
		return refusal.New(kerr.RequestTimedOut, "the catalog did not say whether the table %s is in use: try again", table)
	}
	for deleted := range s.View().Deleted.Values() { // Their last records are still to come.
		if deleted.Topic.Table == table {
			origins = append(origins, deleted.Topic.Name)
		}
	}
	denied = denied && s.Authorize(client, acl.Alter, acl.Cluster()) != nil
	for _, origin := range origins {
		denied = denied || origin != topic && (s.Authorize(client, acl.Read, acl.Topic(origin)) != nil || s.Authorize(client, acl.Write, acl.Topic(origin)) != nil)
	}
	if denied {
		return refusal.New(kerr.TopicAuthorizationFailed, "the table %s, or its dead-letter table, holds data that %s may not read and write: choose another with iceberg.table",
			table, client.Principal)
	}
	return nil
}

// claimOf returns the table that a record would give a topic which does not have it yet, if any.
func (v *View) claimOf(record state.Record) (topic, table string) {
	switch r := record.(type) {
	case *metadata.CreateTopic:
		return r.Name, r.Table
	case *metadata.SetTopicConfigs:
		if now := v.Topics.Get(r.Topic); now != nil && now.Table != r.Table {
			return now.Name, r.Table
		}
	}
	return "", ""
}
