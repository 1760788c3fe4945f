package main

import (
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

func TestNullInASetIsLeftOut(t *testing.T) {
	t.Parallel()
	const job = "set: a\njobs:\n  - id: a\n    target: b\n    delay: 1h\n"
	s := serve(t)
	s.pipe(job, "apply").prints("1 added")
	for _, line := range []string{"key: null", "tags: ~", "tags: [~]", "payload_text: NULL", "headers: {X-A: null}", "zone:", "<<: {key: k}\n    key: ~"} {
		s.pipe(job+"    "+line, "apply").prints("0 changed, 0 removed, 1 unchanged")
	}
	s.pipe(job+`    key: "null"`, "apply").prints("key (none) -> null")
	s.pipe(job+"    payload_json: {a: null}", "apply").prints("1 changed")
	s.do("get", "a", "--raw").prints(`{"a":null}`)
	s.pipe("set: a\njobs: [{id: a, target: b, delay: 1h, payload_text: hello, world}]", "apply").fails(`unknown field "world"`)
	s.pipe(strings.Replace(job, "set: a", "set: null", 1), "apply").fails("set is missing")
}

func TestARenamedSetKeepsItsJobsAsTheyAre(t *testing.T) {
	t.Parallel()
	const body = `
calendars: [{name: bank, weekdays: [SUN]}]
runners: [{target: idle.>, rate: 5}]
jobs:
  - {id: nightly, target: idle.close, cron: 0 2 * * *, calendar: bank, tags: [zulu, alpha]}
  - {id: later, target: idle.later, delay: 1h}
  - {id: once, target: seen, delay: 1ms, tags: [zulu]}
`
	s := serve(t)
	s.do("work", "seen", "--", "true")
	s.pipe("set: old"+body, "apply").prints("5 added")
	s.do("pause", "nightly").prints()
	Eventually(t, "the end of the first job", func() bool { return !strings.Contains(s.do("list").prints(), "seen") })
	nextOf := func(id string) any { return decodeLines[struct{ Next string }](t, s.do("get", id, "--json").prints()) }
	before := nextOf("later")

	for _, edit := range [][2]string{{"0 2 *", "0 3 *"}, {"alpha", "beta"}, {"rate: 5", "rate: 6"}, {"id: later", "id: other"}, {"runners:", "x-runners:"}} {
		s.pipe("set: new"+strings.Replace(body, edit[0], edit[1], 1), "apply").fails(`belongs to set "old"`, "only its name changed")
	}
	s.pipe("set: new"+body, "apply").prints("~ calendar bank: set old -> new", "0 added, 4 changed, 0 removed, 0 unchanged, 1 ended")
	s.do("get", "nightly").prints("set:new", "state paused")
	Equal(t, "its due time", nextOf("later"), before)
	s.pipe("set: new"+body, "apply").prints("0 added, 0 changed, 0 removed, 4 unchanged, 1 ended")
	s.pipe("set: old", "apply", "--allow-empty").prints("0 removed")
}
