package embedded

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	. "github.com/natsched/natsched/broker/expect"
)

// The server puts a client's name into the format of what it logs about that client.
func TestAClientsNameDoesNotPassForAFailedStore(t *testing.T) {
	t.Parallel()
	var log Buffer
	s := Must(Start(Config{
		Listen: freePort, Store: t.TempDir(), NoSync: true, Logger: slog.New(slog.NewTextHandler(&log, nil)),
		ConfigFile: configFile(t, `authorization { users: [{user: ann, password: pw, permissions: {publish: "allowed"}}] }`),
	}))
	defer s.Shutdown()
	const name = "JetStream critical write error"
	nc := Must(nats.Connect(s.URL(), nats.Name(name), nats.UserInfo("ann", "pw"), nats.Timeout(Patience),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))
	defer nc.Close()
	if err := errors.Join(nc.Publish("forbidden", nil), nc.FlushTimeout(Patience)); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(log.String(), name) {
		t.Fatalf("the name was not logged:\n%s", &log)
	}
	if err := context.Cause(s.Writable()); err != nil {
		t.Error(err)
	}
}
