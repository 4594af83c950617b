package lab

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tarnlog/tarn/cluster/auth"
)

// ClientLogin is what a client in another process needs to get into a secure lab.
type ClientLogin struct {
	auth.Login
	JAAS string
	// AuthorityFile has the certificate to trust, as PEM.
	AuthorityFile string
}

// ClientLogin reports false if the lab is not secure.
func (l *Lab) ClientLogin() (ClientLogin, bool) {
	login := loginOf(clientUser)
	authority := filepath.Join(l.config.Dir, authorityFile)
	return ClientLogin{Login: login, JAAS: jaasOf(login), AuthorityFile: authority}, l.security != nil
}

// StartClientProcess starts a program whose clients are all in one zone, which their client ids must name. Its
// standard error goes to a log with the given name.
func (l *Lab) StartClientProcess(cmd *exec.Cmd, name string, zone int) error {
	log, err := os.Create(filepath.Join(l.config.Dir, name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	l.clientProcesses.Store(cmd.Process.Pid, Clients(zone))
	return nil
}

// secureCaller knows a client under TLS: by its hello, or else by its process, as only Go's clients can
// put their id in the hello.
func (l *Lab) secureCaller(conn net.Conn, r *bufio.Reader) Party {
	if caller := helloCaller(conn, r); caller != Stranger {
		return caller
	}
	for pid, zone := range l.clientProcesses.Range {
		socket, err := diallingSocket(conn)
		if err != nil {
			l.History.Trouble("network", "unsettled", "cannot tell who dialled: %v", err)
		}
		if holds(pid.(int), socket) {
			return zone.(Party)
		}
	}
	return Stranger
}
