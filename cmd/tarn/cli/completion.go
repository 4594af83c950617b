package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completionTimeout is how long a press of Tab may wait for the cluster.
const completionTimeout = 2 * time.Second

// completingTopics makes the shell offer the cluster's topics wherever cmd takes one.
func (t *target) completingTopics(cmd *cobra.Command) *cobra.Command {
	topics := func(cmd *cobra.Command, _ []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		cmd.SetContext(ctx)
		_ = t.with(cmd, func(ctx context.Context, s *session) error { // Without a cluster there is nothing to offer.
			listed, err := s.admin().ListTopics(ctx)
			for _, name := range listed.Names() {
				if strings.HasPrefix(name, prefix) {
					names = append(names, name)
				}
			}
			return err
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	_ = cmd.RegisterFlagCompletionFunc("topic", topics) // Fails only if there is no such flag.
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 || cmd.Flags().Changed("topic") {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return topics(cmd, args, prefix)
	}
	return cmd
}
