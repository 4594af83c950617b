package lab

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/auth/certstest"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/internal/wire"
)

// The users of a secure lab. The first two are super users, and the last has no permission.
const nodeUser, adminUser, clientUser, strangerUser = "node", "admin", "client", "stranger"

// authorityFile, in the lab's folder, has the certificate that nodes and clients trust.
const authorityFile = "authority.pem"

func loginOf(user string) auth.Login {
	return auth.Login{Mechanism: auth.ScramSHA256, User: user, Password: user + "-secret"}
}

func jaasOf(login auth.Login) string {
	const module = "org.apache.kafka.common.security.scram.ScramLoginModule"
	return fmt.Sprintf("%s required username=%q password=%q;", module, login.User, login.Password)
}

// security is what the nodes and clients of a secure lab need. The proxies pass TLS on as it is.
type security struct {
	settings map[string]string
	tls      *tls.Config
	http     *http.Client
	// adminFile is a client's properties, with which tarn's commands log in as a super user.
	adminFile string
}

func newSecurity(dir string) (*security, error) {
	authority, keys, trust := certstest.NewAuthority(), filepath.Join(dir, "node.pem"), filepath.Join(dir, authorityFile)
	err := errors.Join(os.WriteFile(keys, authority.Issue(nodeUser).PEM(), 0o600), os.WriteFile(trust, authority.PEM(), 0o600))
	var users []string
	for _, user := range []string{nodeUser, adminUser, clientUser, strangerUser} {
		login := loginOf(user)
		users = append(users, fmt.Sprintf("%s=[name=%s,password=%s]", login.Mechanism, login.User, login.Password))
	}
	node, admin, adminFile := loginOf(nodeUser), loginOf(adminUser), filepath.Join(dir, "admin.properties")
	properties := fmt.Sprintf("security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location=%s\n"+
		"sasl.mechanism=%s\nsasl.jaas.config=%s\n", trust, admin.Mechanism, jaasOf(admin))
	err = errors.Join(err, os.WriteFile(adminFile, []byte(properties), 0o600))
	return &security{
		adminFile: adminFile,
		tls:       authority.ClientTLS(nil), http: &http.Client{Timeout: askTimeout, Transport: &http.Transport{TLSClientConfig: authority.ClientTLS(nil)}},
		settings: map[string]string{
			"listener.security.protocol.map": "OUTSIDE:SASL_SSL,INSIDE:SASL_SSL,CONTROLLER:SASL_SSL",
			"ssl.keystore.location":          keys,
			"ssl.truststore.location":        trust,
			"sasl.enabled.mechanisms":        string(node.Mechanism),
			"sasl.jaas.config":               jaasOf(node),
			"tarn.scram.initial.users":       strings.Join(users, ","),
			"tarn.http.tls":                  "true",
			"authorizer.class.name":          settings.StandardAuthorizer,
			"super.users":                    "User:" + nodeUser + ";User:" + adminUser,
		},
	}, err
}

// tlsFor returns a client's TLS settings, which name it to helloCaller.
func (s *security) tlsFor(clientID string) *tls.Config {
	config := s.tls.Clone()
	config.NextProtos = []string{clientID}
	return config
}

// ClientOptions returns what a franz-go client with this id needs to get in.
func (l *Lab) ClientOptions(clientID string, dialTimeout time.Duration) []kgo.Opt {
	if l.security == nil {
		dial := l.world.dialer(clientsNamedIn([]byte(clientID)))
		return []kgo.Opt{kgo.Dialer(dial), kgo.WithHooks(fetchBrake{l.Tempo})}
	}
	return []kgo.Opt{kgo.DialTLSConfig(l.security.tlsFor(clientID)), kgo.DialTimeout(dialTimeout), kgo.SASL(loginOf(clientUser).Client())}
}

// Dial connects to a broker as a client. The timeout bounds the login, and then each request.
func (l *Lab) Dial(address, clientID string, timeout time.Duration) (*wire.Conn, error) {
	conn, err := l.dial(address, clientID, clientUser, timeout)
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		l.History.Trouble(clientID, "denied", "%s refused a good password", address)
	}
	return conn, err
}

func (l *Lab) dial(address, clientID, user string, timeout time.Duration) (conn *wire.Conn, err error) {
	var raw net.Conn
	if l.security == nil {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		raw, err = l.world.dialer(clientsNamedIn([]byte(clientID)))(ctx, "tcp", address)
	} else if raw, err = tls.DialWithDialer(&net.Dialer{Timeout: timeout}, "tcp", address, l.security.tlsFor(clientID)); err == nil {
		_ = raw.SetDeadline(time.Now().Add(timeout))
		if _, err = loginOf(user).LogIn(context.Background(), raw); err != nil {
			raw.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	conn = wire.Over(raw, clientID)
	conn.Timeout = timeout
	return conn, nil
}

func (l *Lab) httpGet(address, user, path string) (*http.Response, error) {
	return l.httpDo(http.MethodGet, address, user, path, nil)
}

func (l *Lab) httpDo(method, address, user, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequest(method, "http://"+address+path, body)
	if err != nil {
		return nil, err
	}
	if method != http.MethodGet {
		request.Header.Set("Content-Type", "application/json")
	}
	if l.security == nil {
		return l.http.Do(request)
	}
	request.URL.Scheme = "https"
	request.SetBasicAuth(user, loginOf(user).Password)
	return l.security.http.Do(request)
}

// admitClients gives the clients of a secure cluster their ACLs, and waits until each of its brokers
// lets them in, and keeps a stranger out.
func (l *Lab) admitClients(ctx context.Context, brokers ...*Node) error {
	if l.security == nil {
		return nil
	}
	grants := &kmsg.CreateACLsRequest{Version: 3}
	for resource, operation := range map[acl.Resource]acl.Operation{
		acl.Topic("*"): kmsg.ACLOperationAll, acl.Group("*"): acl.Read, acl.TransactionalID("*"): acl.Write,
		acl.Cluster(): kmsg.ACLOperationAlter, // For reassignments.
	} {
		grants.Creations = append(grants.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: resource.Type, ResourceName: resource.Name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:" + clientUser, Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
		})
	}
	for _, n := range brokers {
		if err := Await(ctx, func() error { return n.admit(grants) }); err != nil {
			return fmt.Errorf("give the clients their ACLs at %s: %w", n, err)
		}
	}
	return nil
}

func (n *Node) admit(grants *kmsg.CreateACLsRequest) error {
	if _, err := n.ask(adminUser, grants); err != nil {
		return err
	}
	list := &kmsg.DescribeACLsRequest{
		Version: 3, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	allowed, err := n.ask(clientUser, list)
	refused, otherErr := n.ask(strangerUser, list)
	if err := cmp.Or(err, otherErr); err != nil {
		return err
	}
	if len(allowed.(*kmsg.DescribeACLsResponse).Resources) != len(grants.Creations) {
		return errors.New("the clients do not see them")
	}
	if refused.(*kmsg.DescribeACLsResponse).ErrorCode != kerr.ClusterAuthorizationFailed.Code {
		return errors.New("a stranger is not refused")
	}
	return nil
}
