package main

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestAJobFromAddToRemoval(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("add", "reports.daily", "draft", "--id", "daily", "--cron", "0 0 9 ? * 1", "--dialect", "quartz", "--zone", "Europe/Berlin", "--at", "2090-01-02 00:00",
		"-H", "Team: ops", "-H", "Team=dev").prints("created daily, next due Sunday 2090-01-08T09:00:00+01:00 (quartz dialect)")
	s.do("get", "daily").prints("target reports.daily", "state pending", "header Team: ops\nheader Team: dev", "payload draft")
	s.do("ls").prints("daily reports.daily pending 2090-01-08T08:00:00Z 0 0 0 9 ? * 1 Europe/Berlin")
	s.do("add", "other", "--id", "daily", "--delay", "1h", "--if-exists", "FAIL").fails("daily")

	s.do("update", "daily", "final", "--attempts", "3", "--clear", "headers").prints("attempts 3", "payload final", "2090-01-08")
	if job := decodeLines[payload.Job](t, s.do("get", "daily", "--json").prints())[0]; len(job.Headers) != 0 || string(job.Payload) != "final" {
		t.Errorf("after the update: %+v", job)
	}
	s.do("update", "daily", "--until", "2091-01-01 09:00").prints("until 2091-01-01T08:00:00.000Z", "zone Europe/Berlin")
	s.do("update", "daily", "--attempts", "3", "--clear", "attempts").fails("both given and cleared")

	s.do("pause", "daily").prints("Paused 1 job.")
	s.do("pause", "daily").prints("Paused 0 jobs.")
	s.do("pause", "weekly").fails("weekly")
	s.do("stats").prints("jobs 1", "paused 1")
	s.do("resume", "--all", "--json").prints(`{"changed":1}`)
	s.do("standby").prints("state standby")
	s.do("run", "daily").fails("standby")
	s.do("start").prints("state started")

	removal := s.do("rm", "weekly", "daily")
	removal.fails(`no job matches "weekly"`)
	wantIn(t, removal.stdout.String(), "Removed 1 job.")
	s.do("get", "daily").fails("daily")
}

func TestPayloadsComeBackByteForByte(t *testing.T) {
	t.Parallel()
	s := serve(t)
	var all strings.Builder
	for i := range 900_000 { // too large for base64 in one message
		all.WriteByte(byte(i))
	}
	for _, c := range []struct {
		stdin, want string
		args        []string
	}{
		{all.String(), all.String(), []string{"out"}},
		{"piped\r\n", "piped\r\n", []string{"out", "-"}},
		{"unread", "", []string{"out", ""}},
		{"unread", "given", []string{"--target", "out", "given"}},
	} {
		s.pipe(c.stdin, "add", append(c.args, "--id", "p", "--delay", "1h")...).prints()
		if got := s.do("get", "p", "--raw").prints(); got != c.want {
			t.Errorf("%q: got %d bytes, %.20q", c.args, len(got), got)
		}
	}
	s.pipe(strings.Repeat("x", 2<<20), "add", "out", "--delay", "1h").fails("over the server's limit of 1.0 MiB")
}

func TestNothingInAJobSteersTheTerminal(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const id = "a\u202eb"
	watch := s.do("watch", "-n", "1")
	watch.await("Watching")
	for _, c := range []*call{s.do("add", "out", "\x1b[2J\u009b", "--id", id, "--delay", "1h", "-H", "Note: \x1b]0;x\a\u009b"), watch} {
		c.prints(`a\u202eb`)
	}
	for _, c := range []*call{s.do("get", id), s.do("get", id, "--json"), s.do("ls"), s.do("ls", "--json"), s.do("export")} {
		if got := c.prints(`a\u202eb`); strings.ContainsAny(got, "\x1b\a\u009b\u202e") {
			t.Errorf("%q printed %q", c.args, got)
		}
	}
	s.do("import", "\x1b[2J").fails(`\x1b[2J`)
}

func TestRemovingManyNeedsAYes(t *testing.T) {
	t.Parallel()
	s := serve(t)
	var lines strings.Builder
	for i := range 120 {
		fmt.Fprintf(&lines, `{"id":"job-%d","target":"out.%d","delay":"%dh30m"}`+"\n", i, i%2, i)
	}
	if added := decodeLines[payload.Added](t, s.pipe(lines.String(), "batch", "--json").prints()); len(added) != 120 {
		t.Fatalf("the batch added %d jobs", len(added))
	}

	table := s.do("ls")
	if rows := strings.Count(table.prints(), "\n"); rows != 101 {
		t.Errorf("the table has %d lines, want a heading and 100 rows", rows)
	}
	wantIn(t, table.stderr.String(), "--limit 0")
	if jobs := decodeLines[payload.Job](t, s.do("ls", "--json").prints()); len(jobs) != 120 {
		t.Errorf("--json listed %d jobs, want all", len(jobs))
	}

	s.pipe("y\n", "rm", "--all").fails("would remove 120 jobs", "--yes")
	s.do("rm", "--from", "now", "--yes").fails("both --from and --to")
	s.do("rm", "--from", "+2h", "--to", "-2h", "--yes").fails("reversed")
	s.do("rm", "--all", "--target", "", "--yes").fails("--target is empty")
	s.do("rm", "--target", "out.1", "--yes").fails("--all")
	s.do("rm", "job-1", "").fails("id is missing")
	s.do("rm", "--all", "--dry-run").prints("Would remove 120 jobs.")
	s.do("rm", "--from", "now", "--to", "+10h", "--target", "out.1", "--yes").prints("Removed 5 jobs.")
	s.do("stats", "--json").prints(`"jobs":115`)
}

func TestBatchAddsAllOrNone(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const good = `{"id":"a","target":"out","delay":"1h"}`
	s.pipe(good+"\n\n"+`{"target":"out","cron":"61 * * * *"}`, "batch").fails("line 3: ", "61")
	s.pipe("\n", "batch").fails("no job")
	s.do("stats").prints("jobs 0")
	s.pipe("\ufeff{\r\n\"jobs\": [\r\n"+good+"]}", "batch").prints("created a")
}

func TestSubmitAndRequestIDs(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("add", "out", "--id", "first", "--delay", "1h", "--request-id", "r").prints("created first")
	s.do("add", "out", "--id", "second", "--delay", "1h", "-H", "Nats-Msg-Id: r").prints("duplicate first")
	s.do("add", "out", "--id", "later", "--delay", "1h", "--submit").prints("submitted later")
	s.do("add", "out", "--cron", "61 * * * *", "--submit").fails("minute")
	s.do("add", "out", "--cron", "0 0 30 2 *", "--submit").fails("never fires")
	s.do("add", "out", "--delay", "1h", "--until", "2020-01-01T00:00:00Z", "--submit").fails("never fires")
	Eventually(t, "the submission", func() bool { return strings.Contains(s.do("ls").prints(), "later") })
}

func TestRunnersAreListedUntilUnregistered(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("register", "mail.>", "--ack", "1m", "--rate", "0.5").prints("mail.> - - 0 0 - - 1m 30/m")
	s.do("runners", "--json").prints(`"target":"mail.>"`)
	s.do("unregister", "mail.>").prints("Unregistered mail.>.")
	if got := s.do("runners").prints(); got != "" {
		t.Errorf("runners printed %q", got)
	}
}

func TestAbsenceIsExplained(t *testing.T) {
	t.Parallel()
	s := serve(t)
	for _, c := range []*call{s.do("stats", "--tenant", "shpo"), s.do("watch", "--tenant", "shpo")} {
		c.fails("shpo")
	}
	s.interrupt()
	s.exits(0)
	s.do("ls").fails("no NATS server answers at "+s.nats, "natsched serve")
}
