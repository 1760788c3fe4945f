package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	. "github.com/natsched/natsched/broker/expect"
)

// otherServer is a nats-server as somebody else would run it.
type otherServer struct {
	*server.Server
	options *server.Options
}

func startOtherServer(t *testing.T, config string) otherServer {
	t.Helper()
	opts := Must(server.ProcessConfigFile(writeFile(t, "nats.conf", "listen: 127.0.0.1:-1\n"+config)))
	opts.NoSigs, opts.JetStream, opts.StoreDir = true, true, t.TempDir()
	s := Must(server.NewServer(opts))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(Patience) {
		t.Fatal("the server did not start")
	}
	return otherServer{s, opts}
}

func (s otherServer) serve(t *testing.T, args ...string) *call {
	return natsched(t, append([]string{"serve", "--server", s.ClientURL(), "--http", "off", "--log-format", "json"}, args...)...)
}

func TestAServerThatShakesHandsFirst(t *testing.T) {
	t.Parallel()
	// This is only the source of a certificate for loopback.
	web := httptest.NewTLSServer(nil)
	web.Close()
	pemFile := func(kind string, der []byte) string {
		return writeFile(t, "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	cert := pemFile("CERTIFICATE", web.Certificate().Raw)
	key := pemFile("PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey)))
	config := fmt.Sprintf("tls { cert_file: %q, key_file: %q, handshake_first: true, timeout: 2 }", cert, key)

	external := awaitReady(startOtherServer(t, config).serve(t, "--tlsfirst", "--tlsca", cert))
	for _, s := range []served{external, serve(t, "--nats-config", writeFile(t, "nats.conf", config))} {
		s.do("stats", "--tlsfirst", "--tlsca", cert).exits(0)
	}
	external.do("stats", "--tlsca", cert).fails("give --tlsfirst")
}

func TestTooFewConnectionsAreNamed(t *testing.T) {
	t.Parallel()
	startOtherServer(t, "max_connections: 4").serve(t).fails("three more for each tenant", "max_connections")

	full := startOtherServer(t, "max_connections: 1")
	defer Must(nats.Connect(full.ClientURL())).Close()
	natsched(t, "stats", "--server", full.ClientURL()).fails("max_connections")
}

func TestARefusedLoginIsReportedOnce(t *testing.T) {
	t.Parallel()
	other := startOtherServer(t, "authorization { user: ann, password: first }")
	login := []string{"--user", "ann", "--password", "first"}
	s := awaitReady(other.serve(t, login...))
	watcher := s.do("watch", login...)
	Eventually(t, "it is watching", func() bool { return other.GlobalAccount().SubscriptionInterest("sched.default.events.fired") })
	setPassword := func(password string) {
		opts := other.options.Clone()
		opts.Password = password
		Check(other.ReloadOptions(opts))
	}
	setPassword("second")
	const warning = "nats: authorization violation"
	Eventually(t, "many logins have been refused", func() bool {
		return Must(other.Varz(nil)).TotalConnections > 30 && strings.Contains(watcher.stderr.String(), warning) && strings.Contains(s.stderr.String(), warning)
	})
	setPassword("first")
	Eventually(t, "it serves again", func() bool {
		stats := s.do("stats", login...)
		<-stats.done
		return stats.code == 0
	})
	for _, c := range []*call{s.call, watcher} {
		Equal(t, "the warnings of "+c.args[0], strings.Count(c.stderr.String(), warning), 1)
	}
}

func TestAnEmbeddedLeafWaitsForItsLink(t *testing.T) {
	t.Parallel()
	hub := startOtherServer(t, "jetstream { domain: hub }\nleafnodes { listen: 127.0.0.1:-1 }")
	config := fmt.Sprintf(`leafnodes { remotes: [{url: "nats://127.0.0.1:%d"}] }`, hub.options.LeafNode.Port)
	serve(t, "--nats-config", writeFile(t, "leaf.conf", config), "--js-domain", "hub").do("add", "out", "--delay", "1h").exits(0)
}
