package embedded

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	. "github.com/natsched/natsched/broker/expect"
)

const (
	freePort = "127.0.0.1:0"
)

func configFile(t *testing.T, text string) string {
	t.Helper()
	if text == "" {
		return ""
	}
	path := filepath.Join(t.TempDir(), "nats.conf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func startIn(t *testing.T, store, config string) (*Server, *Buffer) {
	t.Helper()
	log := &Buffer{}
	s, err := Start(Config{Listen: freePort, Store: store, ConfigFile: configFile(t, config), Logger: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Shutdown)
	return s, log
}

func start(t *testing.T, config string) *Server {
	t.Helper()
	s, _ := startIn(t, t.TempDir(), config)
	return s
}

func bucket(t *testing.T, s *Server, opts ...nats.Option) jetstream.KeyValue {
	t.Helper()
	nc, err := s.Connect(opts...)
	if err != nil {
		t.Fatal(err)
	}
	js := Must(jetstream.New(nc, jetstream.WithDefaultTimeout(Patience)))
	// Larger than the disk, as a tenant's budget may be.
	kv, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "jobs", MaxBytes: 100 << 40})
	if err != nil {
		t.Fatal(err)
	}
	return kv
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("error = %v, want one with %q", err, text)
	}
}

func TestDataAndIdentitySurviveRestart(t *testing.T) {
	store := t.TempDir()
	first, log := startIn(t, store, "")
	Must(bucket(t, first).PutString(t.Context(), "invoice", "due"))
	first.Shutdown()
	if log.String() != "" {
		t.Errorf("a plain run logged:\n%s", log)
	}

	second, _ := startIn(t, store, "")
	if got := Must(bucket(t, second).Get(t.Context(), "invoice")).Value(); string(got) != "due" {
		t.Errorf("value = %q, want due", got)
	}
	if first.Identity() != second.Identity() {
		t.Errorf("identity changed from %s to %s", first.Identity(), second.Identity())
	}
}

func TestSecondServerOnOneStoreIsRefused(t *testing.T) {
	store := t.TempDir()
	startIn(t, store, "")
	for range 2 { // a refusal must not release the holder's lock
		if _, err := Start(Config{Listen: freePort, Store: store}); !errors.Is(err, ErrStoreLocked) {
			t.Fatalf("error = %v, want ErrStoreLocked", err)
		}
	}
}

func TestConfigFileCannotTurnOffSyncing(t *testing.T) {
	for _, config := range []string{"", "jetstream: false", "jetstream { sync_interval: 2m }", "jetstream { sync_interval: always }"} {
		s, log := startIn(t, t.TempDir(), config)
		if js := s.nats.JetStreamConfig(); js == nil || !js.SyncAlways {
			t.Errorf("%q: JetStream runs with %+v, want SyncAlways", config, js)
		}
		if warned := strings.Contains(log.String(), "sync_interval"); warned != strings.Contains(config, "2m") {
			t.Errorf("%q: log = %q", config, log)
		}
	}
}

func TestNoSync(t *testing.T) {
	s := Must(Start(Config{Listen: freePort, Store: t.TempDir(), NoSync: true}))
	defer s.Shutdown()
	if s.nats.JetStreamConfig().SyncAlways {
		t.Error("writes are still synced")
	}
}

func TestConfigFileKeepsItsOwnLimits(t *testing.T) {
	store := t.TempDir()
	s, _ := startIn(t, store, "max_pending: 8MB\njetstream { max_file_store: 64MB, store_dir: '"+store+"' }")
	if got := s.nats.JetStreamConfig().MaxStore; got != 64<<20 || s.opts.MaxPending != 8<<20 {
		t.Errorf("max store = %d, max pending = %d", got, s.opts.MaxPending)
	}
}

func TestListenAddress(t *testing.T) {
	for _, c := range []struct {
		listen, config, host string
		port                 int
	}{
		{"", "", "127.0.0.1", 0}, // the server reads port 0 as 4222
		{"", "port: 5000", "127.0.0.1", 5000},
		{"", "listen: 10.0.0.1:5000", "10.0.0.1", 5000},
		{" localhost:6000 ", "listen: 10.0.0.1:5000", "localhost", 6000},
		{"[::1]:0", "", "::1", -1},
		{":6000", "", "0.0.0.0", 6000},
	} {
		o := Must(serverOptions(Config{Listen: c.listen, ConfigFile: configFile(t, c.config)}, t.TempDir()))
		if o.Host != c.host || o.Port != c.port {
			t.Errorf("%q with %q = %s port %d, want %s port %d", c.listen, c.config, o.Host, o.Port, c.host, c.port)
		}
	}
}

func TestFailedStartNamesTheCauseAndFreesTheStore(t *testing.T) {
	taken := Must(net.Listen("tcp", freePort))
	defer taken.Close()
	busy := taken.Addr().String()

	for name, c := range map[string]struct{ listen, config, want string }{
		"taken port":            {busy, "", busy},
		"taken monitoring port": {freePort, "http: " + busy, busy},
		"taken websocket port":  {freePort, "websocket { no_tls: true, listen: '" + busy + "' }", busy},
		"no port":               {"localhost", "", "HOST:PORT"},
		"port out of range":     {"localhost:70000", "", "65535"},
		"unknown setting":       {freePort, "colour: blue", "colour"},
		"invalid settings":      {freePort, "max_payload: 4MB, max_pending: 1MB", "max_pending"},
		"another store":         {freePort, "jetstream { store_dir: '" + t.TempDir() + "' }", "store_dir"},
		"open to the network":   {"0.0.0.0:0", "", "without authentication"},
	} {
		t.Run(name, func(t *testing.T) {
			store := t.TempDir()
			_, err := Start(Config{Listen: c.listen, Store: store, ConfigFile: configFile(t, c.config)})
			wantError(t, err, c.want)
			if err := Must(LockStore(store)).Unlock(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestStreamsLeftInAnOldAccountAreReported(t *testing.T) {
	store := t.TempDir()
	first, _ := startIn(t, store, "")
	bucket(t, first)
	first.Shutdown()

	_, log := startIn(t, store, "accounts { APP { jetstream: enabled, users: [{user: a, password: b}] } }")
	for _, want := range []string{"account=$G", "Plaintext passwords"} { // ours, and one of the server's
		if !strings.Contains(log.String(), want) {
			t.Errorf("log lacks %q:\n%s", want, log)
		}
	}
}
