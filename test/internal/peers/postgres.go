package peers

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// nobody is the user that PostgreSQL runs as in place of root, which it refuses to be.
const nobody = 65534

// WithDebezium adds Debezium's connector for PostgreSQL to the class path of a command from this package.
func WithDebezium(cmd *exec.Cmd) *exec.Cmd { return withLibs(cmd, "debezium") }

// PostgresDir makes a folder for a database. The caller removes it.
func PostgresDir() (string, error) {
	dir, err := os.MkdirTemp("", "tarn-postgres-")
	if err == nil && os.Geteuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	return dir, err
}

// Postgres prepares a run of one of PostgreSQL's programs, in a folder from PostgresDir.
func Postgres(ctx context.Context, dir, program string, args ...string) *exec.Cmd {
	var missing error
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program); len(debian) > 0 { // Debian keeps them off PATH.
		program = debian[len(debian)-1]
	} else if _, err := exec.LookPath(program); err != nil {
		missing = errors.Join(err, errors.New("run test/internal/peers/install.sh postgres"))
	}
	cmd := Command(ctx, program, args...)
	if id := strconv.Itoa(nobody); os.Geteuid() == 0 {
		as := []string{"--reuid", id, "--regid", id, "--clear-groups", "--pdeathsig", "KILL", program}
		cmd = Command(ctx, "setpriv", append(as, args...)...)
	}
	cmd.Dir = dir
	return failing(cmd, missing)
}
