package main

import (
	"slices"
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/cmd/internal/jobfile"
	"github.com/natsched/natsched/payload"
)

func TestManagingByTag(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("add", "out", "--id", "a", "--at", "2090-01-01T00:00:00Z", "--tags", "acme", "--tags", "eu").prints()
	s.do("add", "out", "--id", "b", "--at", "2090-01-01T00:00:00Z", "--tags", "acme", "--paused").prints()
	s.do("add", "out", "--id", "c", "--at", "2090-01-01T00:00:00Z").prints()
	for _, verb := range []string{"ls", "rm", "pause", "resume", "retry", "shift", "history", "replay"} {
		s.do(verb, "--tag", "").fails("--tag is empty")
		s.do(verb, "--tag", "eu", "--tag", "acme").fails("one tag")
	}
	s.do("shift", "--by", "1h").fails("say which ones")
	s.do("rm", "", "--tag", "acme", "--yes").fails("id is missing")
	s.do("rm", "--tag", "acme", "--at-most", "1").fails("2 match")

	seen := decodeLines[payload.Job](t, s.do("get", "a", "--json").prints())[0]
	s.do("shift", "--tag", "acme", "--by", "1d", "--dry-run").prints("Would shift 2 jobs.")
	s.do("shift", "a", "a", "--by", "-30m").prints("Shifted 1 job.")
	s.do("ls", "--tag", "eu").prints("a out pending 2089-12-31T23:30:00Z", "acme,eu")
	s.do("update", "a", "--priority", "1", "--revision", unlessZero(seen.Revision)).fails("revision")
	s.do("update", "a", "--priority", "1", "--revision", "0").fails("--revision 0")
	s.do("why", "b").prints("paused", "Added.")

	s.do("rm", "--tag", "acme", "--at-most", "2").prints("Removed 2 jobs.")
	s.do("why", "a").prints("It was removed at", "Shifted to 2089-12-31T23:30")
	s.do("add", "out", "--id", "a", "--delay", "1h", "--if-exists", "once").prints("duplicate a")
	s.do("history", "--outcome", "lost").fails("not known")
	s.do("stats").prints("jobs 1")
}

const billingSet = `# Billing's schedules.
set: billing
x-defaults: &defaults
  target: billing.close
  zone: Europe/Berlin
calendars:
  - name: bank
    weekdays: [SAT, SUN]
    dates: [2089-12-24]
runners:
  - target: billing.>
    rate: "2.5"
jobs:
  - <<: *defaults
    id: 007
    cron: 0 2 * * *
    calendar: bank
    payload_json: {z: 12345678901234567890, a: [no, "<b>", 2089-12-24]}
  - id: audit
    target: billing.audit
    at: 2090-01-01T00:00:00Z
    tags: [eu]
    key: 1.10
    priority: 2
    backoff: [1d, 3d]
    paused: true
`

func TestApplyThenExportCarriesTheSet(t *testing.T) {
	t.Parallel()
	from, to := serve(t), serve(t)
	from.pipe(billingSet, "apply", "--dry-run").prints("+ calendar bank\n+ runner billing.>\n+ job 007\n", "Would apply set billing: 4 added")
	from.pipe(billingSet, "apply").prints("Applied set billing: 4 added")
	from.do("get", "007", "--raw").prints(`{"z":12345678901234567890,"a":["no","<b>","2089-12-24"]}`)
	from.do("get", "audit").prints("key 1.10", "state paused")
	from.do("shift", "007", "--by", "1h").prints()

	exported := from.do("export").prints(`{"register":{"target":"billing.>"`, "unshifted")
	to.pipe(exported, "import").prints("Imported 2 jobs.")
	Equal(t, "exported again", sortedLines(to.do("export").prints()), sortedLines(exported))
	to.pipe("\uFEFF"+strings.ReplaceAll(billingSet, "\n", "\r\n"), "apply").prints("0 added, 0 changed, 0 removed, 4 unchanged")
	to.pipe(strings.Replace(billingSet, "0 2 *", "0 3 *", 1), "apply").prints("~ job 007: cron 0 2 * * * -> 0 3 * * *")
	to.pipe("", "apply", "--allow-empty").fails("the file is empty")
	to.pipe("set: billing\njobs:\n", "apply").fails("--allow-empty")
	to.pipe("set: billing\njobs:\n", "apply", "--allow-empty").prints("4 removed")
}

func TestApplyNamesTheLineAtFault(t *testing.T) {
	t.Parallel()
	s := serve(t)
	for _, c := range [][3]string{
		{"set: billing", "set: a b", "line 2: set"},
		{"runners:", "runner:", `line 10: unknown key "runner"`},
		{"Europe/Berlin", "Mars", "line 5: "},
		{"SAT, SUN", "SAT, SON", "line 8: weekdays"},
		{`"2.5"`, "-1", "line 12: rate"},
		{"0 2 * * *", "*/5 * * * *", "line 16: YAML needs quotes"},
		{"    cron", "\tcron", "line 16: YAML allows no tab"},
		{"set: ", "set:\u00a0", "line 2: a no-break space"},
		{"0 2 * * *", "0 25 * * *", "line 16: "},
		{"calendar: bank", "calendar: bnak", "line 17: calendar"},
		{"- id: audit", "  id: audit", `line 19: "id" is on line 15 too`},
		{"id: audit", "id: 007", "line 19: id"},
		{"priority: 2", "priorty: 2", `line 24: unknown field "priorty"`},
		{"priority: 2", "payload_text: !env HOME", "line 24: the tag"},
		{"priority: 2", "payload_text: M\xfcller", "line 24: the text is not UTF-8"},
		{"priority: 2", "payload: ping", "payload_text"},
		{"priority: 2", "payload_json: &a [*a]", "expand"},
		{"paused: true", "paused: true\n---\nset: b", "a second document"},
	} {
		s.pipe(strings.Replace(billingSet, c[0], c[1], 1), "apply").fails(c[2])
	}
	s.do("stats").prints("jobs 0")
}

func TestCrontabBecomesASet(t *testing.T) {
	t.Parallel()
	const crontab = `# m h dom mon dow command
MAILTO=ops
GREETING = "it's $5"
*/5 * * * *	echo "$GREETING" 100\% # kept for the shell
@reboot echo up
CRON_TZ=Asia/Tokyo
# Standard input follows a percent sign.
@daily cat%one%two
0 0 * * 7 cd / && cat /dev/null
# The end.
`
	converted := start(t, strings.NewReader(crontab), "apply", "--from-crontab", "--zone", "Europe/Berlin")
	text := converted.prints("# m h dom mon dow command", "# Left out: @reboot echo up", "# Standard input follows", "# The end.")
	wantIn(t, converted.stderr.String(), "line 2: no mail", "line 5: @reboot")
	jobs := Must(jobfile.ReadSet(strings.NewReader(text), false)).Jobs
	Equal(t, "jobs", Each(jobs, func(job payload.Spec) string { return job.Cron + " " + job.Zone }),
		[]string{"*/5 * * * * Europe/Berlin", "@daily Asia/Tokyo", "0 0 * * 7 Asia/Tokyo"})
	for lines := range slices.Chunk([]string{"0 0 * * * root true", "--system", "0 0 0 * * * true", "five time fields", "61 * * * * true", "line 1: ", "# none", "no entry"}, 2) {
		start(t, strings.NewReader(lines[0]), "apply", "--from-crontab", "--zone", "UTC").fails(lines[1])
	}
}
