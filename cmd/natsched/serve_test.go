package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
)

const consoleToken = "a-console-token-of-some-length"

func (s served) status(path, token string) int {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.http+path, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

// guardedServer admits the user ann with the password hunter2.
func guardedServer(t *testing.T) (url, withLogin string) {
	t.Helper()
	server, err := embedded.Start(embedded.Config{
		Listen: "127.0.0.1:0", Store: t.TempDir(), Logger: slog.New(slog.DiscardHandler),
		ConfigFile: writeFile(t, "nats.conf", "authorization { user: ann, password: hunter2 }"),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Shutdown)
	return server.URL(), strings.Replace(server.URL(), "://", "://ann:hunter2@", 1)
}

func TestServeKeepsJobsAndItsStoreToItself(t *testing.T) {
	t.Parallel()
	args := serveArgs(t.TempDir())
	first := awaitReady(natsched(t, args...))
	first.do("add", "out", "--id", "kept", "--delay", "1h").prints()
	if got := first.status("/readyz", ""); got != http.StatusOK {
		t.Errorf("/readyz answered %d", got)
	}
	natsched(t, args...).fails(`"level":"ERROR"`, "already in use")
	first.interrupt()
	first.exits(0)

	second := awaitReady(natsched(t, append(args, "--http", "OFF", "--standby")...))
	second.do("start").fails("without --standby")
	second.do("ls").prints("kept")
	if second.http != "" {
		t.Errorf("a console runs at %s", second.http)
	}
}

func TestServeExitsWhenItsStoreCannotBeWritten(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	first := awaitReady(natsched(t, serveArgs(store)...))
	// A directory where the journal's second file belongs fails that write, even for root.
	obstacle := filepath.Join(store, "jetstream", "$G", "streams", "KV_natsched-jobs-default", "msgs", "2.blk")
	if err := os.Mkdir(obstacle, 0o700); err != nil {
		t.Fatal(err)
	}
	var acknowledged []string
	for serving := true; serving; {
		id := fmt.Sprintf("job-%02d", len(acknowledged))
		add := first.pipe(strings.Repeat("x", 900_000), "add", "out", "--id", id, "--delay", "1h")
		select {
		case <-first.done:
			serving = false
		case <-add.done:
			if serving = add.code == 0; serving {
				acknowledged = append(acknowledged, id)
			}
		}
		if len(acknowledged) > 20 {
			t.Fatal("no write failed")
		}
	}
	first.fails("the store cannot be written", "2.blk")

	if err := os.RemoveAll(obstacle); err != nil {
		t.Fatal(err)
	}
	awaitReady(natsched(t, serveArgs(store)...)).do("ls").prints(append(acknowledged, "job-00")...)
}

func TestServeAppliesTheConfigurationFile(t *testing.T) {
	t.Parallel()
	s := serve(t, "--tenant", "crm", "--tenant", "shop", "--config", writeFile(t, "tenants.yaml",
		"tenants:\n  shop:\n    targets: [mail.>]\n    max_jobs: 1\n    http_token: "+consoleToken))
	s.do("add", "mail.send", "--delay", "1h", "--tenant", "shop").prints("created")
	s.do("add", "mail.send", "--delay", "1h", "--tenant", "shop").fails("may hold 1")
	s.do("add", "mail.send", "--delay", "1h", "--tenant", "crm").fails("mail.send")
	s.do("add", "crm.call", "--delay", "1h", "--tenant", "crm").prints("created")
	if shop, crm := s.status("/v1/tenants/shop/stats", consoleToken), s.status("/v1/tenants/crm/stats", consoleToken); shop != 200 || crm != 403 {
		t.Errorf("shop's token got %d for shop and %d for crm", shop, crm)
	}
}

func TestServeRefusesMistakes(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		`line 3: unknown key \"max_job\"`: {"--config", writeFile(t, "tenants.yaml", "tenants:\n  shop:\n    max_job: 1")},
		"keep one kind":                   {"--server", "nats://127.0.0.1:1"},
		"needs a token":                   {"--http", "0.0.0.0:0"},
		"--http-token is empty":           {"--http-token", ""},
		"--nats-config":                   {"--user", "ann", "--password", "hunter2"},
		"not a size":                      {"--max-bytes", "1,5GiB"},
		"has no unit":                     {"--keep-fired", "24"},
		"is not a name":                   {"--tenant", "my.shop"},
		`--log-level "loud"`:              {"--log-level", "loud"},
	} {
		store := t.TempDir()
		natsched(t, append(serveArgs(store), args...)...).fails(want)
		if left, err := os.ReadDir(store); err != nil || len(left) > 0 {
			t.Errorf("%q was refused only after the NATS server had started: the store holds %v (%v)", args, left, err)
		}
	}
}

func TestServeOnAServerThatNeedsALogin(t *testing.T) {
	url, withLogin := guardedServer(t)
	t.Setenv("NATS_URL", withLogin)
	t.Setenv("NATSCHED_HTTP_TOKEN", "")
	s := awaitReady(natsched(t, "serve", "--http", "127.0.0.1:0", "--log-format", "json", "--log-level", "debug", "--store", t.TempDir()))
	if log := s.stderr.String(); s.nats != url || strings.Contains(log, "hunter2") || !strings.Contains(log, "NATS_URL is set") {
		t.Errorf("the log should name %s and NATS_URL, and no password:\n%s", url, log)
	}
	if got := s.status("/v1/tenants/default/stats", ""); got == http.StatusOK {
		t.Error("the console is a way around the login")
	}
	natsched(t, "stats").prints("state started")
	s.do("stats").fails("refused the login")
	t.Setenv("NATS_PASSWORD", "hunter2")
	s.do("stats", "--user", "ann").prints("state started")

	t.Setenv("NATSCHED_HTTP_TOKEN", consoleToken)
	own := serve(t)
	if own.nats == url {
		t.Error("--listen gave way to NATS_URL")
	}
	if without, with := own.status("/v1/tenants/default/stats", ""), own.status("/v1/tenants/default/stats", consoleToken); without != 401 || with != 200 {
		t.Errorf("got %d without the token and %d with it", without, with)
	}
}

func TestASelectedContextServesClientsOnly(t *testing.T) {
	s := serve(t, "--tenant", "shop")
	home := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", home)
	Check(os.MkdirAll(filepath.Join(home, "nats", "context"), 0o700))
	Check(os.WriteFile(filepath.Join(home, "nats", "context", "mine.json"), fmt.Appendf(nil, `{"url":%q}`, s.nats), 0o600))
	t.Setenv("NATS_CONTEXT", "mine")
	t.Setenv("NATSCHED_TENANT", "shop")
	natsched(t, "stats").prints("tenant shop")

	var flags serveFlags
	cmd := serveCommand()
	cmd.ResetFlags()
	flags.bind(cmd)
	Check(readEnvironment(cmd))
	if embeds, err := flags.embeds(cmd); !embeds || err != nil {
		t.Errorf("plain serve embeds no server: %v", err)
	}

	stopped := serve(t)
	stopped.interrupt()
	stopped.exits(0)
	t.Setenv("NATS_URL", stopped.nats)
	natsched(t, "stats", "--context", "mine").prints("tenant shop")
	natsched(t, "serve", "--http", "off").fails("unset NATS_URL")
}
