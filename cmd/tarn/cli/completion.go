package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completionTimeout is how long a press of Tab may wait for the cluster.
const completionTimeout = 2 * time.Second

// completingTopics makes the shell offer the cluster's topics wherever cmd takes one.
func (t *target) completingTopics(cmd *cobra.Command) *cobra.Command {
	t.completingFlag(cmd, "topic", topicNames)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 || cmd.Flags().Changed("topic") {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return t.offer(cmd, prefix, topicNames)
	}
	return cmd
}

// completingNames makes the shell offer, as a command's one argument, what list finds in the cluster.
func (t *target) completingNames(list func(context.Context, *session) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return t.offer(cmd, prefix, list)
	}
}

// completingFlag does so for the value of a flag.
func (t *target) completingFlag(cmd *cobra.Command, flag string, list func(context.Context, *session) []string) {
	// It fails only if there is no such flag.
	_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return t.offer(cmd, prefix, list)
	})
}

func topicNames(ctx context.Context, s *session) []string {
	listed, _ := s.admin().ListTopics(ctx)
	return listed.Names()
}

func groupNames(ctx context.Context, s *session) []string {
	listed, _ := s.admin().ListGroups(ctx)
	return listed.Groups()
}

func userNames(ctx context.Context, s *session) []string {
	described, _ := s.admin().DescribeUserSCRAMs(ctx)
	return slices.Sorted(maps.Keys(described))
}

func mirrorNames(ctx context.Context, s *session) (names []string) {
	statuses, _ := s.mirrors(ctx, "")
	for _, status := range statuses {
		names = append(names, status.Name)
	}
	return names
}

// offer returns those of a cluster's names that begin with a prefix. Without an answer there is nothing to offer.
func (t *target) offer(cmd *cobra.Command, prefix string, list func(context.Context, *session) []string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	cmd.SetContext(ctx)
	_ = t.with(cmd, func(ctx context.Context, s *session) error {
		names = slices.DeleteFunc(list(ctx, s), func(name string) bool { return !strings.HasPrefix(name, prefix) })
		return nil
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}
