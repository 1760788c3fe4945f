package embedded

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	. "github.com/natsched/natsched/broker/expect"
)

// The servers here are configured but never started, so nothing listens.
func TestExposure(t *testing.T) {
	cert, key := selfSigned(t)
	const (
		public = "listen: 0.0.0.0:5000\n"
		users  = "authorization { users: [{user: a, password: pw}] }\n"
		login  = "authorization { user: b, password: pw }"
		named  = "server_name: one\n"
	)
	for _, c := range []struct{ refused, config string }{
		{"", ""},
		{"", "listen: LocalHost:5000"},
		{"", "listen: '[::1]:5000'"},
		{"client", public},
		{"client", "host: '::'"},
		{"client", "host: nats.example.com"},
		{"", public + users},
		{"", public + "authorization { token: pw }"},
		{"client", public + users + "no_auth_user: a"},
		{"client", public + "authorization { users: [{user: a}] }"},
		{"client", public + "authorization { user: a }"},
		{"client", public + "accounts { $SYS { users: [{user: a, password: pw}] } }"},
		{"client", public + tlsBlock(cert, key, "")},
		{"", public + tlsBlock(cert, key, "verify: true")},
		{"client", public + tlsBlock(cert, key, "verify: true") + "allow_non_tls: true"},
		{"client", public + "tls { cert_file: '" + cert + "', key_file: '" + key + "', verify: true }"},

		{"websocket", "websocket { port: 5001, no_tls: true }"},
		{"", "websocket { listen: 127.0.0.1:5001, no_tls: true }"},
		{"", users + "websocket { port: 5001, no_tls: true }"},
		{"", "websocket { port: 5001, no_tls: true, " + login + " }"},
		{"websocket", users + "websocket { port: 5001, no_tls: true, no_auth_user: a }"},
		{"websocket", tlsBlock(cert, key, "verify: true") + "websocket { port: 5001, no_tls: true }"},
		{"leafnode over websocket", "leafnodes { listen: 127.0.0.1:5002 }\nwebsocket { port: 5001, no_tls: true, " + login + " }"},
		{"mqtt over websocket", named + "mqtt { listen: 127.0.0.1:5002 }\nwebsocket { port: 5001, no_tls: true, " + login + " }"},

		{"mqtt", named + "mqtt { port: 5001 }"},
		{"", named + users + "mqtt { port: 5001 }"},
		{"mqtt", named + users + "mqtt { port: 5001, no_auth_user: a }"},

		{"leafnode", "leafnodes { port: 5001 }"},
		{"", users + "leafnodes { port: 5001 }"},
		{"", "leafnodes { port: 5001, " + login + " }"},
		{"leafnode", users + "no_auth_user: a\nleafnodes { port: 5001 }"},

		{"cluster", named + users + "cluster { name: c, port: 5001 }"},
		{"", named + "cluster { name: c, port: 5001, " + login + " }"},
		{"gateway", named + users + "gateway { name: c, port: 5001 }"},
		{"", named + "gateway { name: c, port: 5001, " + login + " }"},

		{"", "http_port: 5001"},
		{"monitoring", public + users + "http_port: 5001"},
		{"", public + users + "http: 127.0.0.1:5001"},
		{"profiling", public + users + "prof_port: 5001"},
	} {
		t.Run(c.refused, func(t *testing.T) {
			t.Log(c.config)
			o := Must(serverOptions(Config{ConfigFile: configFile(t, c.config)}, t.TempDir()))
			Must(addLogins(o))
			defer Must(server.NewServer(o)).Shutdown()
			if err := checkExposure(o); c.refused != "" {
				wantError(t, err, "the "+c.refused+" listener")
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}
