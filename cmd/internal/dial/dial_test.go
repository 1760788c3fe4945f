package dial

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/natsched/natsched/broker/embedded"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// startServer admits ann and bob, each with the password "secret-" and their name.
func startServer(t *testing.T) *embedded.Server {
	t.Helper()
	conf := write(t, filepath.Join(t.TempDir(), "nats.conf"),
		`authorization { users: [{user: ann, password: secret-ann}, {user: bob, password: secret-bob}] }`)
	server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: t.TempDir(), ConfigFile: conf, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Shutdown)
	return server
}

func TestSettingsOverrideContexts(t *testing.T) {
	first, second := startServer(t).URL(), startServer(t).URL()
	home := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", home)
	write(t, filepath.Join(home, "nats/context/one.json"), fmt.Sprintf(`{"url":%q,"user":"ann","password":"secret-ann"}`, first))
	write(t, filepath.Join(home, "nats/context/two.json"), fmt.Sprintf(`{"url":%q,"user":"bob","password":"secret-bob"}`, second))
	write(t, filepath.Join(home, "nats/context.txt"), "one\n")

	for name, c := range map[string]struct {
		settings  Settings
		url, user string
	}{
		"selected context":   {Settings{}, first, "ann"},
		"named context":      {Settings{Context: "two"}, second, "bob"},
		"another login":      {Settings{User: "bob", Password: "secret-bob"}, first, "bob"},
		"another server":     {Settings{Context: "one", Server: second}, second, "ann"},
		"no context, a list": {Settings{Server: second + ", " + second, User: "bob", Password: "secret-bob"}, second, "bob"},
	} {
		nc, err := c.settings.Connect()
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if nc.ConnectedUrl() != c.url || nc.Opts.User != c.user {
			t.Errorf("%s: connected to %s as %s, want %s as %s", name, nc.ConnectedUrl(), nc.Opts.User, c.url, c.user)
		}
		nc.Close()
	}

	if _, err := (&Settings{Server: second}).Connect(); err == nil || !strings.Contains(err.Error(), "refused the login") {
		t.Errorf("the selected context's login went to another server: %v", err)
	}
	if _, err := (&Settings{Context: "three"}).Connect(); err == nil || !strings.Contains(err.Error(), `unknown context "three"`) {
		t.Errorf("got %v for a context that does not exist", err)
	}
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	running, stopped := startServer(t), startServer(t)
	stopped.Shutdown()
	with := func(login, url string) string { return strings.Replace(url, "://", "://"+login+"@", 1) }
	for server, want := range map[string]string{
		with("ann:hunter2", running.URL()):    "the NATS server at " + running.URL() + " refused the login",
		with("hunter2", stopped.URL()):        "no NATS server answers at " + stopped.URL(),
		with("ann:hunter2%zz", stopped.URL()): "URL is malformed",
		with("ann:hunter2/x", stopped.URL()):  "URL is malformed",
	} {
		_, err := (&Settings{Server: server}).Connect()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", server, err, want)
		}
	}
}
