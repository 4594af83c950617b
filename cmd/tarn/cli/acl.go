package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

func newACLCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "acl",
		Aliases: []string{"acls"},
		Short:   "List, add and remove ACLs",
		Example: "  tarn acl add --user alice --producer --topic orders\n  tarn acl list --topic orders",
	}
	needSubcommand(cmd, "list, add or remove")
	t := newTarget(cmd)
	cmd.AddCommand(newACLListCommand(t), newACLAddCommand(t), newACLRemoveCommand(t))
	return cmd
}

func newACLListCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List the ACLs", Args: cobra.NoArgs,
		Long:    "List the ACLs. A resource or a user narrows that to those which apply to it, by a prefix or a wildcard too.",
		Example: "  tarn acl list\n  tarn acl list --user alice --topic orders",
	}
	subjects := newACLSubjects(t, cmd)
	t.reporting(cmd, func(ctx context.Context, s *session, _ []string) (report, error) {
		all, err := s.acls(ctx)
		return aclsOf("", slices.DeleteFunc(all, func(e acl.Entry) bool { return !subjects.concern(e) })), err
	})
	return cmd
}

func newACLAddCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "add", Short: "Allow or deny a user some operations", Args: cobra.NoArgs,
		Example: `  tarn acl add --user alice --producer --topic orders- --prefixed
  tarn acl add --user bob --consumer --topic orders-eu --group billing
  tarn acl add --user ops --operation describe,alter --cluster`,
	}
	grant := newACLGrant(t, cmd)
	t.reporting(cmd, func(ctx context.Context, s *session, _ []string) (report, error) {
		entries, err := grant.entries()
		if err != nil {
			return nil, err
		}
		return aclsOf("Added", entries), s.createACLs(ctx, entries)
	})
	return cmd
}

func newACLRemoveCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove", Aliases: []string{"delete"}, Short: "Remove the ACLs that `add` makes with the same flags", Args: cobra.NoArgs,
		Example: "  tarn acl remove --user bob --consumer --topic orders-eu --group billing",
	}
	grant := newACLGrant(t, cmd)
	t.reporting(cmd, func(ctx context.Context, s *session, _ []string) (report, error) {
		entries, err := grant.entries()
		if err != nil {
			return nil, err
		}
		removed, err := s.deleteACLs(ctx, entries)
		if err == nil && len(removed) == 0 {
			err = errors.New("there is no such ACL: `tarn acl list` shows those that there are")
		}
		return aclsOf("Removed", removed), err
	})
	return cmd
}

func (s *session) acls(ctx context.Context) (entries []acl.Entry, _ error) {
	response, err := acl.DescribeAll().RequestWith(ctx, s.Client)
	if err != nil {
		return nil, err
	}
	return acl.Described(response), answerError(response.ErrorCode, response.ErrorMessage)
}

func (s *session) createACLs(ctx context.Context, entries []acl.Entry) error {
	request := kmsg.NewPtrCreateACLsRequest()
	for _, e := range entries {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: e.Type, ResourceName: e.Name, ResourcePatternType: e.Pattern,
			Principal: e.Principal, Host: e.Host, Operation: e.Operation, PermissionType: e.Permission,
		})
	}
	response, err := request.RequestWith(ctx, s.Client)
	if err != nil {
		return err
	}
	for _, result := range response.Results {
		err = cmp.Or(err, answerError(result.ErrorCode, result.ErrorMessage))
	}
	return err
}

// deleteACLs returns those of the entries that existed.
func (s *session) deleteACLs(ctx context.Context, entries []acl.Entry) (removed []acl.Entry, _ error) {
	request := kmsg.NewPtrDeleteACLsRequest()
	for _, e := range entries {
		request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: e.Type, ResourceName: &e.Name, ResourcePatternType: e.Pattern,
			Principal: &e.Principal, Host: &e.Host, Operation: e.Operation, PermissionType: e.Permission,
		})
	}
	response, err := request.RequestWith(ctx, s.Client)
	if err != nil {
		return nil, err
	}
	for i, result := range response.Results[:min(len(response.Results), len(entries))] {
		err = cmp.Or(err, answerError(result.ErrorCode, result.ErrorMessage))
		for _, match := range result.MatchingACLs {
			removed, err = append(removed, entries[i]), cmp.Or(err, answerError(match.ErrorCode, match.ErrorMessage))
		}
	}
	return removed, err
}

type listedACL struct {
	Permission string `json:"permission"`
	Principal  string `json:"principal"`
	Host       string `json:"host"`
	Operation  string `json:"operation"`
	Resource   string `json:"resource"`
	Name       string `json:"name"`
	Prefixed   bool   `json:"prefixed"`
}

// aclReport is a list in JSON.
type aclReport struct {
	action string // Empty for a listing.
	acls   []listedACL
}

func (r aclReport) MarshalJSON() ([]byte, error) { return json.Marshal(r.acls) }

func aclsOf(action string, entries []acl.Entry) aclReport {
	word := func(name fmt.Stringer) string { return strings.ReplaceAll(strings.ToLower(name.String()), "_", "-") }
	r := aclReport{action: action, acls: []listedACL{}}
	for _, e := range entries {
		r.acls = append(r.acls, listedACL{
			Permission: word(e.Permission), Principal: e.Principal, Host: e.Host, Operation: word(e.Operation),
			Resource: word(e.Type), Name: e.Name, Prefixed: e.Pattern == kmsg.ACLResourcePatternTypePrefixed,
		})
	}
	slices.SortFunc(r.acls, func(a, b listedACL) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Permission, b.Permission))
	})
	return r
}

func (r aclReport) print(w io.Writer) {
	row(w, "PRINCIPAL", "HOST", "PERMISSION", "OPERATION", "RESOURCE", "PATTERN", "NAME")
	for _, e := range r.acls {
		pattern := "literal"
		if e.Prefixed {
			pattern = "prefixed"
		}
		row(w, printable(e.Principal), printable(e.Host), e.Permission, e.Operation, e.Resource, pattern, printable(e.Name))
	}
	if r.action != "" {
		fmt.Fprintf(w, "%s %s.\n", r.action, plural(len(r.acls), "ACL"))
	}
}
