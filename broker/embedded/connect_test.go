package embedded

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"
	"golang.org/x/crypto/bcrypt"

	. "github.com/natsched/natsched/broker/expect"
)

// selfSigned writes a certificate that serves as authority, server and client.
func selfSigned(t *testing.T) (certFile, keyFile string) {
	t.Helper()
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotAfter:              time.Now().Add(time.Hour),
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		EmailAddresses:        []string{"app@example.com"},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	cert := Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	write := func(kind string, der []byte) string {
		return configFile(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return write("CERTIFICATE", cert), write("PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(key)))
}

func tlsBlock(cert, key, extra string) string {
	return fmt.Sprintf("tls { cert_file: '%s', key_file: '%s', ca_file: '%[1]s', timeout: 60, %[3]s }\n", cert, key, extra)
}

func TestConnectNeedsNoCredentials(t *testing.T) {
	cert, key := selfSigned(t)
	trust, present := nats.RootCAs(cert), nats.ClientCert(cert, key)
	user := Must(nkeys.CreateUser())
	public := Must(user.PublicKey())
	issuer := Must(Must(nkeys.CreateAccount()).PublicKey())
	hash := string(Must(bcrypt.GenerateFromPassword([]byte("pw"), bcrypt.MinCost)))
	password := nats.UserInfo("app", "pw")
	type options = []nats.Option

	for name, c := range map[string]struct {
		config       string
		client       options // gets an outside client into the scheduler's account
		stranger     options
		admitsAnyone bool
		requiresAuth bool
	}{
		"nothing":      {admitsAnyone: true},
		"token":        {config: "authorization { token: pw }", client: options{nats.Token("pw")}, requiresAuth: true},
		"hashed token": {config: "authorization { token: '" + hash + "' }", client: options{nats.Token("pw")}, requiresAuth: true},
		"one user":     {config: "authorization { user: app, password: '" + hash + "' }", client: options{password}, requiresAuth: true},
		"users":        {config: "authorization { users: [{user: app, password: pw}] }", client: options{password}, requiresAuth: true},
		"nkeys":        {config: "authorization { users: [{nkey: " + public + "}] }", client: options{nats.Nkey(public, user.Sign)}, requiresAuth: true},
		"system only":  {config: "accounts { $SYS { users: [{user: admin, password: pw}] } }", admitsAnyone: true},
		"no_auth_user": {config: "no_auth_user: app\nauthorization { users: [{user: app, password: pw}] }", admitsAnyone: true},
		"tls":          {config: tlsBlock(cert, key, ""), client: options{trust}, stranger: options{trust}, admitsAnyone: true},
		"client certs": {config: tlsBlock(cert, key, "verify: true"), client: options{trust, present}, stranger: options{trust}, requiresAuth: true},
		"auth callout": {
			config: "authorization { timeout: 5, users: [{user: app, password: pw}], auth_callout { issuer: " + issuer + ", auth_users: [app] } }",
			client: options{password}, requiresAuth: true,
		},
		"tls first": {
			config: tlsBlock(cert, key, "handshake_first: true") + "authorization { token: pw }",
			client: options{trust, nats.TLSHandshakeFirst(), nats.Token("pw")}, stranger: options{trust, nats.TLSHandshakeFirst()}, requiresAuth: true,
		},
		"mapped certs": {
			config: tlsBlock(cert, key, "verify_and_map: true") + "authorization { users: [{user: app@example.com}] }",
			client: options{trust, present}, stranger: options{trust}, requiresAuth: true,
		},
		"accounts": {
			config: "system_account: SYS\naccounts { SYS {}, OTHER {}, APP { jetstream: enabled, users: [{user: app, password: pw}] } }",
			client: options{password}, requiresAuth: true,
		},
		"restricted guest": {
			config: "no_auth_user: guest\nauthorization { users: [{user: app, password: pw}, {user: guest, permissions: {publish: news}}] }",
			client: options{password}, admitsAnyone: true, requiresAuth: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, c.config)
			bucket(t, s)
			if s.RequiresAuth() != c.requiresAuth {
				t.Errorf("RequiresAuth = %v", s.RequiresAuth())
			}

			client, err := nats.Connect(s.URL(), append(c.client, nats.Timeout(Patience))...)
			if err != nil {
				t.Fatalf("the configured client is refused: %v", err)
			}
			defer client.Close()
			if _, err := Must(jetstream.New(client, jetstream.WithDefaultTimeout(Patience))).KeyValue(t.Context(), "jobs"); err != nil {
				t.Errorf("the configured client does not see the scheduler's bucket: %v", err)
			}

			stranger, err := nats.Connect(s.URL(), append(c.stranger, nats.Timeout(Patience))...)
			if err == nil {
				stranger.Close()
			}
			if (err == nil) != c.admitsAnyone {
				t.Errorf("connecting without credentials: %v", err)
			}
		})
	}
}

func TestSchedulersLoginIsOfNoUseToOthers(t *testing.T) {
	s, other := start(t, "authorization { token: pw }"), start(t, "authorization { token: pw }")
	forged, err := nkeys.CreateUser()
	if err != nil {
		t.Fatal(err)
	}
	for name, login := range map[string]nats.Option{
		"its public key alone": nats.Nkey(s.opts.Nkeys[0].Nkey, forged.Sign),
		"another server's":     other.logins[0].option,
	} {
		if _, err := nats.Connect(s.URL(), login, nats.Timeout(Patience)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("%s: error = %v, want an authorization violation", name, err)
		}
	}
}

func TestCredentialsChooseAmongAccounts(t *testing.T) {
	s := start(t, `accounts {
		A { jetstream: enabled, users: [{user: a, password: pw}] }
		B { jetstream: enabled, users: [{user: b, password: pw}] }
	}`)
	_, err := s.Connect()
	wantError(t, err, "accounts A, B each have JetStream: give the credentials")
	if _, err := s.Connect(nats.UserInfo("b", "wrong")); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("wrong password: %v", err)
	}

	Must(bucket(t, s, nats.UserInfo("b", "pw")).PutString(t.Context(), "k", "v"))
	if _, err := bucket(t, s, nats.UserInfo("a", "pw")).Get(t.Context(), "k"); !errors.Is(err, jetstream.ErrKeyNotFound) {
		t.Errorf("reading B's key in A: %v", err)
	}
}

func TestCertificateChoosesAmongAccounts(t *testing.T) {
	cert, key := selfSigned(t)
	s := start(t, tlsBlock(cert, key, "verify_and_map: true")+
		"accounts { A { jetstream: enabled }, B { jetstream: enabled, users: [{user: app@example.com}] } }")
	bucket(t, s, nats.RootCAs(cert), nats.ClientCert(cert, key))
	if got := Must(s.nats.LookupAccount("B")).JetStreamUsage().Streams; got != 1 {
		t.Errorf("account B has %d streams, want 1", got)
	}
}

func TestNoAccountHasJetStream(t *testing.T) {
	_, err := start(t, "accounts { A { users: [{user: a, password: pw}] } }").Connect()
	wantError(t, err, "jetstream: enabled")
}

func TestOperatorModeTakesCredentials(t *testing.T) {
	operator, account, user := Must(nkeys.CreateOperator()), Must(nkeys.CreateAccount()), Must(nkeys.CreateUser())
	system := jwt.NewAccountClaims(Must(Must(nkeys.CreateAccount()).PublicKey()))
	app := jwt.NewAccountClaims(Must(account.PublicKey()))
	app.Limits.DiskStorage = jwt.NoLimit
	s := start(t, fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %[2]s: %q, %s: %q }",
		Must(jwt.NewOperatorClaims(Must(operator.PublicKey())).Encode(operator)),
		system.Subject, Must(system.Encode(operator)), app.Subject, Must(app.Encode(operator))))

	_, err := s.Connect()
	wantError(t, err, "credentials file")
	token := Must(jwt.NewUserClaims(Must(user.PublicKey())).Encode(account))
	bucket(t, s, nats.UserJWTAndSeed(token, string(Must(user.Seed()))))
	if !s.RequiresAuth() {
		t.Error("RequiresAuth = false")
	}
}

func TestConnectionReturnsAfterBeingDropped(t *testing.T) {
	s := start(t, "authorization { token: pw }")
	back := make(chan struct{}, 1)
	nc := Must(s.Connect(nats.ReconnectHandler(func(*nats.Conn) { back <- struct{}{} })))
	if err := s.nats.DisconnectClientByID(Must(nc.GetClientID())); err != nil {
		t.Fatal(err)
	}
	select {
	case <-back:
	case <-time.After(Patience):
		t.Fatal("no reconnection")
	}

	s.Shutdown()
	if !nc.IsClosed() {
		t.Error("the connection outlives the server")
	}
	if _, err := s.Connect(); err == nil {
		t.Error("connected to a stopped server")
	}
}
