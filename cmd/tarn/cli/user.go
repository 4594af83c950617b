package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	scramIterations  = 8192
	maxPasswordBytes = 4096
)

func newUserCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "user",
		Aliases: []string{"users"},
		Short:   "List, add and delete the users who log in with SCRAM",
		Example: "  tarn user set alice\n  tarn user list",
	}
	needSubcommand(cmd, "list, set or delete")
	t := newTarget(cmd)
	cmd.AddCommand(newUserListCommand(t))
	for _, each := range []*cobra.Command{newUserSetCommand(t), newUserDeleteCommand(t)} {
		each.ValidArgsFunction = t.completingNames(userNames)
		cmd.AddCommand(each)
	}
	return cmd
}

type listedUser struct {
	Name       string   `json:"name"`
	Mechanisms []string `json:"mechanisms"`
}

type userList []listedUser

func (l userList) print(w io.Writer) {
	row(w, "USER", "MECHANISMS")
	for _, user := range l {
		row(w, printable(user.Name), strings.Join(user.Mechanisms, ","))
	}
}

func newUserListCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the users", Example: "  tarn user list --json", Args: cobra.NoArgs}
	t.reporting(cmd, func(ctx context.Context, s *session, _ []string) (report, error) {
		described, err := s.admin().DescribeUserSCRAMs(ctx)
		users := userList{}
		for _, user := range described.Sorted() {
			listed := listedUser{Name: user.User}
			for _, credential := range user.CredInfos {
				listed.Mechanisms = append(listed.Mechanisms, credential.Mechanism.String())
			}
			slices.Sort(listed.Mechanisms)
			users = append(users, listed)
		}
		return users, err
	})
	return cmd
}

func newUserSetCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set NAME",
		Aliases: []string{"add", "create"},
		Short:   "Add a user, or change a user's password",
		Long: "Add a user, or change a user's password, for both SCRAM-SHA-256 and SCRAM-SHA-512.\n\n" +
			"The password is asked for, or read from a file or from standard input. Only its salted hash is sent.",
		Example: "  tarn user set alice\n  tarn user set alice --password-file secrets/alice",
	}
	file := cmd.Flags().String("password-file", "", "a `file` whose one line is the password")
	t.takeName(cmd, "user", func(ctx context.Context, s *session, name string) (report, error) {
		password, err := readPassword(cmd, *file)
		// A request may change only one credential of a user.
		for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha512, kadm.ScramSha256} {
			if err == nil {
				err = s.alterUser(ctx, name, nil, []kadm.UpsertSCRAM{{User: name, Mechanism: mechanism, Iterations: scramIterations, Password: password}})
			}
		}
		return done{"Set", "user", name}, err
	})
	// The usual refusal of a second argument would repeat it, and it is most likely the password.
	oneName := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return errors.New("a password is never taken from the command line, where others can see it: use --password-file, or wait to be asked")
		}
		return oneName(cmd, args)
	}
	return cmd
}

func (s *session) alterUser(ctx context.Context, name string, deletions []kadm.DeleteSCRAM, upserts []kadm.UpsertSCRAM) error {
	altered, err := s.admin().AlterUserSCRAMs(ctx, deletions, upserts)
	return cmp.Or(err, refused(altered[name].Err, altered[name].ErrMessage))
}

func readPassword(cmd *cobra.Command, path string) (string, error) {
	in := cmd.InOrStdin()
	if path != "" {
		file, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("--password-file: %w", err)
		}
		defer file.Close()
		in = file
	} else if terminal, ok := in.(*os.File); ok && term.IsTerminal(int(terminal.Fd())) {
		return askPassword(cmd, int(terminal.Fd()))
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxPasswordBytes+1))
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}
	return checkPassword(text)
}

func checkPassword(text []byte) (string, error) {
	password := strings.TrimRight(string(text), "\r\n")
	switch {
	case len(text) > maxPasswordBytes:
		return "", fmt.Errorf("a password has at most %d bytes", maxPasswordBytes)
	case password == "":
		return "", errors.New("the password is empty")
	case strings.ContainsAny(password, "\r\n"):
		return "", errors.New("the password has more than one line")
	case !utf8.ValidString(password) || strings.ContainsRune(password, 0):
		return "", errors.New("the password is not UTF-8 text")
	case strings.TrimSpace(password) != password:
		return "", errors.New("the password begins or ends with a blank, which is easily lost")
	}
	return password, nil
}

func askPassword(cmd *cobra.Command, terminal int) (string, error) {
	var typed [2][]byte
	for i, prompt := range []string{"Password: ", "Again: "} {
		fmt.Fprint(cmd.ErrOrStderr(), prompt)
		var err error
		typed[i], err = term.ReadPassword(terminal)
		fmt.Fprintln(cmd.ErrOrStderr())
		if err := cmp.Or(err, cmd.Context().Err()); err != nil {
			return "", fmt.Errorf("read the password: %w", err)
		}
	}
	if !bytes.Equal(typed[0], typed[1]) {
		return "", errors.New("the two passwords differ")
	}
	return checkPassword(typed[0])
}

func newUserDeleteCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete NAME", Short: "Delete a user's credentials", Example: "  tarn user delete alice",
		Long: "Delete a user's credentials. The user's ACLs and quotas stay, as do connections that have logged in.",
	}
	t.takeName(cmd, "user", func(ctx context.Context, s *session, name string) (report, error) {
		described, err := s.admin().DescribeUserSCRAMs(ctx, name)
		user := described[name]
		if errors.Is(user.Err, kerr.ResourceNotFound) {
			return nil, fmt.Errorf("there is no user %q", name)
		}
		err = cmp.Or(err, refused(user.Err, user.ErrMessage))
		for _, credential := range user.CredInfos {
			err = cmp.Or(err, s.alterUser(ctx, name, []kadm.DeleteSCRAM{{User: name, Mechanism: credential.Mechanism}}, nil))
		}
		return done{"Deleted", "user", name}, err
	})
	return cmd
}
