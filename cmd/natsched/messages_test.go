package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

func TestMessagesAboutJobsThatAreThereAreTrue(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const line = `{"id":"daily","target":"out","cron":"@daily"}`
	s.pipe(line, "import").prints("Imported 1 job")
	again := s.pipe(line, "import")
	again.prints("Imported 0 jobs")
	wantIn(t, again.stderr.String(), "Left 1 job as already there")

	s.do("work", "out", "--", "sh", "-c", "exit 65")
	s.do("add", "out", "", "--id", "x", "--delay", "0").prints()
	Eventually(t, "the job to die", func() bool { return strings.Contains(s.do("ls", "--state", "dead").prints(), "x ") })
	s.do("get", "x").fails("has ended", "dead")
	s.do("rm", "x").fails("1 dead firing", "--state dead")
}

func TestRegisterChangesOnlyTheFlagsGiven(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("register", "x", "--rate", "5", "--max-in-flight", "3").prints()
	s.do("register", "x", "--ack", "1m").prints("0/3 0 - - 1m 5/s 1 yes registered")
	s.do("register", "x", "--rate", "0", "--clear", "Max-In-Flight").prints("x - - 0 0 - - 1m - 1 yes registered")
	s.do("register", "x", "--max-per-key", "2", "--rate-per-key", "0.5").prints("1m - 2, 30/m")
	s.do("register", "x", "--max-per-key", "0", "--clear", "rate-per-key").prints("1m - 1 yes registered")
	s.do("register", "https://Example.com:443/", "--rate", "10").prints("https://example.com - - 0/64")
	s.do("register", "https://example.com/hook").fails("host alone")
	s.do("register", "x", "--clear", "speed").fails("no setting")
}

func TestContextsDomainIsUsed(t *testing.T) {
	config := writeFile(t, "nats.conf", "server_name: hub\njetstream { domain: hub }")
	s, home := serve(t, "--nats-config", config), t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", home)
	contexts := filepath.Join(home, "nats", "context")
	Check(os.MkdirAll(contexts, 0o700))
	Check(os.WriteFile(filepath.Join(contexts, "far.json"), fmt.Appendf(nil, `{"url":%q,"jetstream_domain":"far"}`, s.nats), 0o600))
	natsched(t, "serve", "--context", "far", "--http", "off").fails(`domain "far"`)
	natsched(t, "journal", "inspect", "--context", "far").fails("no responders")
	natsched(t, "journal", "inspect", "--context", "far", "--js-domain", "hub").prints("damage none")
	natsched(t, "lock", "key", "--context", "far", "--js-domain", "hub", "--", "true").prints()
}
