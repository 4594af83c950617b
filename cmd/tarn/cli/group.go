package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
)

// The types of group, as ListGroups gives them.
const classicGroup, consumerGroup, shareGroup, streamsGroup = "classic", "consumer", "share", "streams"

func newGroupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "group",
		Aliases: []string{"groups"},
		Short:   "List, describe, reset and delete groups of every type",
		Example: "  tarn group list\n  tarn group reset billing --topic orders --to-earliest",
	}
	needSubcommand(cmd, "list, describe, reset or delete")
	t := newTarget(cmd)
	cmd.AddCommand(newGroupListCommand(t))
	for _, each := range []*cobra.Command{newGroupDescribeCommand(t), newResetCommand(t), newGroupDeleteCommand(t)} {
		each.ValidArgsFunction = t.completingNames(groupNames)
		cmd.AddCommand(each)
	}
	return cmd
}

type listedGroup struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	State       string `json:"state"`
	Coordinator int32  `json:"coordinator"`
}

type groupList []listedGroup

func (l groupList) print(w io.Writer) {
	row(w, "GROUP", "TYPE", "STATE", "COORDINATOR")
	for _, g := range l {
		row(w, printable(g.Name), g.Type, g.State, g.Coordinator)
	}
}

func newGroupListCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the groups", Example: "  tarn group list --json", Args: cobra.NoArgs}
	t.reporting(cmd, func(ctx context.Context, s *session, _ []string) (report, error) { return s.groups(ctx) })
	return cmd
}

// groups fails if any broker does not answer, as its groups would be missing.
func (s *session) groups(ctx context.Context) (groupList, error) {
	listed, err := s.admin().ListGroups(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the groups: %w", err)
	}
	groups := groupList{}
	for _, g := range listed.Sorted() {
		kind := cmp.Or(strings.ToLower(g.GroupType), classicGroup) // A broker before Kafka 3.8 has no other.
		groups = append(groups, listedGroup{Name: g.Group, Type: kind, State: g.State, Coordinator: g.Coordinator})
	}
	return groups, nil
}

// findGroup reports false if the group does not exist, or may not be described.
func (s *session) findGroup(ctx context.Context, name string) (listedGroup, bool, error) {
	groups, err := s.groups(ctx)
	at := slices.IndexFunc(groups, func(g listedGroup) bool { return g.Name == name })
	if at < 0 {
		return listedGroup{Name: name}, false, err
	}
	return groups[at], true, nil
}

func errNoGroup(name string) error {
	return fmt.Errorf("there is no group %q, or you may not describe it", name)
}

func errHasMembers(name string) error {
	return fmt.Errorf("group %q has members: stop them first, and see `tarn group describe` for who they are", name)
}

func newGroupDeleteCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "delete GROUP", Short: "Delete a group that has no members, with its offsets", Example: "  tarn group delete billing"}
	t.takeName(cmd, "group", func(ctx context.Context, s *session, name string) (report, error) {
		deleted, err := s.admin().DeleteGroup(ctx, name)
		switch {
		case errors.Is(err, kerr.NonEmptyGroup):
			err = errHasMembers(name)
		case errors.Is(err, kerr.GroupIDNotFound):
			err = errNoGroup(name)
		}
		return done{"Deleted", "group", name}, refused(err, deleted.ErrMessage)
	})
	return cmd
}
