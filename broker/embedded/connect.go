package embedded

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// login is the scheduler's own way into one account.
type login struct {
	account string
	option  nats.Option // nil when the server asks for no credentials
}

// addLogins gives each account a user whose key exists only in this process.
// Which accounts have JetStream is not visible until the server runs.
//
// An nkey, unlike a password, can be added beside every other kind of login
// without changing how that one is checked.
func addLogins(o *server.Options) ([]login, error) {
	if operatorMode(o) {
		return nil, nil
	}
	if !hasLogins(o) {
		return []login{{account: server.DEFAULT_GLOBAL_ACCOUNT}}, nil
	}
	var logins []login
	for _, account := range append([]*server.Account{nil}, o.Accounts...) {
		name := server.DEFAULT_GLOBAL_ACCOUNT
		if account != nil {
			if account.Name == name || account.Name == o.SystemAccount {
				continue
			}
			name = account.Name
		}
		key, err := nkeys.CreateUser()
		if err != nil {
			return nil, fmt.Errorf("create the scheduler's key: %w", err)
		}
		public, err := key.PublicKey()
		if err != nil {
			return nil, fmt.Errorf("create the scheduler's key: %w", err)
		}
		o.Nkeys = append(o.Nkeys, &server.NkeyUser{
			Nkey:                   public,
			Account:                account,
			AllowedConnectionTypes: map[string]struct{}{jwt.ConnectionTypeInProcess: {}, jwt.ConnectionTypeStandard: {}},
		})
		if o.AuthCallout != nil {
			o.AuthCallout.AuthUsers = append(o.AuthCallout.AuthUsers, public)
		}
		logins = append(logins, login{name, nats.Nkey(public, key.Sign)})
	}
	return logins, nil
}

// Connect opens a connection that does not leave the machine.
//
// With no credentials in opts it has full rights in the account that has
// JetStream, whatever the configuration asks of other clients. Credentials are
// needed only to choose among several such accounts, and in operator mode.
//
// Unless opts say otherwise the connection reconnects without limit, and has no
// reconnect buffer, from which a write that was given up on could still be sent.
func (s *Server) Connect(opts ...nats.Option) (*nats.Conn, error) {
	o := nats.GetDefaultOptions()
	o.Timeout = 30 * time.Second
	o.MaxReconnect = -1
	o.ReconnectWait = 100 * time.Millisecond
	o.ReconnectBufSize = -1
	for _, opt := range opts {
		if opt == nil {
			continue
		}
		if err := opt(&o); err != nil {
			return nil, fmt.Errorf("connect to the embedded server: %w", err)
		}
	}
	o.InProcessServer = relay{s.nats}
	o.Url = "nats://" + s.hostPort() // Even in process, TLS checks the server's certificate against the URL.

	byCertificate := s.opts.TLSMap && (o.TLSCertCB != nil || o.TLSConfig != nil && len(o.TLSConfig.Certificates) > 0)
	if !byCertificate {
		// There is no wire to protect.
		o.Secure, o.TLSHandshakeFirst, o.TLSConfig, o.TLSCertCB, o.RootCAsCB = false, false, nil, nil, nil
		if !hasCredentials(&o) {
			if err := s.logIn(&o); err != nil {
				return nil, err
			}
			o.InProcessServer = s.nats // The server's own login is never refused, so it needs no relay.
		}
	}

	if s.plainOnLoopback() {
		// The in-process pipe wakes its reader for every 512 bytes, which under
		// load costs a third of the scheduler's speed. A socket takes them in bulk.
		o.InProcessServer = nil
	}

	nc, err := o.Connect()
	if err != nil {
		return nil, fmt.Errorf("connect to the embedded server: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns = append(slices.DeleteFunc(s.conns, (*nats.Conn).IsClosed), nc)
	return nc, nil
}

func (s *Server) plainOnLoopback() bool {
	address, err := netip.ParseAddrPort(s.hostPort())
	return err == nil && address.Addr().IsLoopback() && s.opts.TLSConfig == nil && !s.opts.DontListen
}

// relay lets the server's refusal of a login reach the client. A bare
// in-process connection has no buffer, so the refusal and the client's first
// PING would block each other until the write deadline, and both be lost.
type relay struct{ server *server.Server }

func (r relay) InProcessConn() (net.Conn, error) {
	upstream, err := r.server.InProcessConn()
	if err != nil {
		return nil, err
	}
	client, downstream := net.Pipe()
	forward := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Closing the connection passes any failure on.
		_ = to.Close()
	}
	go forward(upstream, downstream)
	go forward(downstream, upstream)
	return client, nil
}

func hasCredentials(o *nats.Options) bool {
	return o.User != "" || o.UserInfo != nil || o.Token != "" || o.TokenHandler != nil || o.Nkey != "" || o.UserJWT != nil
}

func (s *Server) logIn(o *nats.Options) error {
	switch {
	case operatorMode(s.opts):
		return errors.New("the NATS configuration trusts an operator: give the credentials file of a user whose account has JetStream")
	case len(s.logins) == 0:
		return errors.New("no account in the NATS configuration has both JetStream and users: add `jetstream: enabled` and a user to the scheduler's account")
	case len(s.logins) > 1:
		var names []string
		for _, l := range s.logins {
			names = append(names, l.account)
		}
		slices.Sort(names)
		return fmt.Errorf("accounts %s each have JetStream: give the credentials of a user in the one the scheduler should use",
			strings.Join(names, ", "))
	case s.logins[0].option == nil:
		return nil
	default:
		return s.logins[0].option(o)
	}
}

// RequiresAuth reports whether a client needs credentials to do all that the
// scheduler can. It is true with a no_auth_user who has narrower permissions
// or is in another account.
func (s *Server) RequiresAuth() bool {
	if operatorMode(s.opts) || clientsAuthenticate(s.opts) {
		return true
	}
	if s.opts.NoAuthUser == "" {
		return hasLogins(s.opts)
	}
	i := slices.IndexFunc(s.opts.Users, func(u *server.User) bool { return u.Username == s.opts.NoAuthUser })
	if i < 0 || len(s.logins) != 1 {
		return true
	}
	anonymous, account := s.opts.Users[i], server.DEFAULT_GLOBAL_ACCOUNT
	if anonymous.Account != nil {
		account = anonymous.Account.Name
	}
	return anonymous.Permissions != nil || account != s.logins[0].account
}

// closeConns keeps connections from trying for ever to reach a stopped server.
func (s *Server) closeConns() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, nc := range s.conns {
		nc.Close()
	}
	s.conns = nil
}
