package gateway_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

var requestSeeds = flag.Uint64("request-seeds", 3, "how many seeds TestNoRequestDamagesTheJournal tries")

// Each list has values that are in order, on an edge, and beyond one.
var (
	edgeTimes = []string{
		at(0), at(time.Second), at(-time.Hour), at(24 * time.Hour), "1970-01-01T00:00:00Z", "1969-12-31T23:59:59.9999Z", "2129-12-01T00:00:00Z",
		"2030-01-01T00:00:01.0005Z", "9999-12-31T23:59:59.9999Z", "9999-12-31T23:59:59-12:00", "0001-01-01T00:00:00Z", "2030-03-31 02:30",
	}
	edgeDurations = []string{"0", "1s", "2s", "1500ms", "1h", "1ns", "999999us", "36500d", "36524d", "-1s", "9223372036854775807ns"}
	edgeNumbers   = []string{"0", "1", "2", "3", "-1", "2147483647", "9007199254740992", "9223372036854775807", "1e3", "0.5"}
	edgeIDs       = []string{"a", "b", "c", "d", " a ", strings.Repeat("é", 128), "\x00a", `"`, ""}
	edgeValues    = map[string][]string{
		"id": edgeIDs, "firing": edgeIDs, "search": edgeIDs, "last_error": {"no", strings.Repeat("é", 2000)},
		"target": {"a", "a", "b.c", "b.*", ">", "nobody", "http://hooks.test/x", strings.Repeat("t", 1024)},
		"zone":   {"UTC", "Europe/Berlin", "Australia/Lord_Howe", "Local", "Nowhere"},
		"cron":   {"* * * * * *", "*/5 * * * *", "0 0 0 1 1 ? 2099", "0 0 29 2 *", "0 0 31 2 *", "@yearly"},
		"state":  {"pending", "paused", "dead", "held", "retrying"}, "dialect": {"unix", "quartz"}, "spacing": {"rate", "delay"},
		"misfire": {"once", "all", "skip"}, "method": {"PUT"}, "if_exists": {"replace", "keep", "fail"}, "payload": {"", "aGk=", "!"},
		"cursor": {"0.0.0", "ffffffffffffffff.ffffffff", "-1.0.0", "1.1", "x"},
	}
	timeFields     = strings.Fields("at until from to after next resume first_try retry_at")
	durationFields = strings.Fields("delay period grace jitter ack backoff step")
	flagFields     = strings.Fields("all dry_run newest_first unconfirmed back_to_back replayed to_stream rejected")

	specFields      = "id target zone delay at period repeat back_to_back cron dialect until limit spacing misfire grace jitter ack attempts backoff method if_exists payload"
	progressFields  = "next state runs firing failures last_error retry_at dead_firings rejected burst_step missed first_try resume replayed to_stream"
	selectionFields = "id firing at from to all target state"
	fieldsOf        = map[payload.Op]string{
		payload.OpAdd: specFields, payload.OpSubmit: specFields, payload.OpBatch: specFields, payload.OpUpdate: specFields,
		payload.OpImport: specFields + " " + progressFields, payload.OpPreview: specFields + " after count",
		payload.OpGet: "id firing", payload.OpPayload: "id firing", payload.OpRun: "id", payload.OpExport: "limit cursor",
		payload.OpList: "from to target state search limit cursor", payload.OpTimeline: "from step count target state",
		payload.OpRemove: selectionFields + " dry_run", payload.OpPause: selectionFields, payload.OpResume: selectionFields, payload.OpRetry: selectionFields,
		payload.OpRegister: "target ack max_in_flight rate", payload.OpUnregister: "target",
		payload.OpHistory: "id from to target newest_first limit cursor", payload.OpReplay: "from to id target unconfirmed dry_run",
		payload.OpSetCalendar: "name weekdays dates windows holidays", payload.OpRemoveCalendar: "name", payload.OpCalendars: "",
		payload.OpRunners: "", payload.OpStats: "", payload.OpStandby: "", payload.OpStart: "",
	}
)

type requester struct {
	*rig
	*rand.Rand
}

func (q requester) pick(values []string) string {
	// The first values of a list are the likeliest to be accepted.
	return values[min(q.IntN(len(values)), q.IntN(len(values)))]
}

// value gives a field's text, and whether JSON has it in quotes.
func (q requester) value(field string) (text string, quoted bool) {
	switch {
	case edgeValues[field] != nil:
		return q.pick(edgeValues[field]), true
	case slices.Contains(timeFields, field):
		return q.pick(edgeTimes), true
	case slices.Contains(durationFields, field):
		return q.pick(edgeDurations), true
	case slices.Contains(flagFields, field):
		return q.pick([]string{"true", "false"}), false
	}
	return q.pick(edgeNumbers), false
}

func (q requester) fields(op payload.Op) (chosen []string) {
	all := strings.Fields(fieldsOf[op])
	if strings.HasPrefix(fieldsOf[op], specFields) {
		chosen = []string{"id", "target", q.pick([]string{"delay", "at", "period", "cron"})}
	}
	if op == payload.OpImport && q.IntN(4) > 0 {
		chosen = append(chosen, "next")
	}
	for range min(len(all), 1+q.IntN(3)) {
		chosen = append(chosen, all[q.IntN(len(all))])
	}
	slices.Sort(chosen)
	return slices.Compact(chosen)
}

func (q requester) request(op payload.Op) *nats.Msg {
	msg := q.message(string(op), "")
	var members []string
	for _, field := range q.fields(op) {
		text, quoted := q.value(field)
		if field == "rate" && len(text) < 4 {
			text += "e6" // A rate runs on real time, which the test would have to wait for.
		}
		if op == payload.OpAdd || op == payload.OpSubmit {
			msg.Header.Set("Sched-"+strings.ReplaceAll(field, "_", "-"), text)
		} else if quoted {
			text = string(Must(json.Marshal(text)))
		}
		members = append(members, fmt.Sprintf("%q:%s", field, text))
	}
	if msg.Data = []byte("{" + strings.Join(members, ",") + "}"); op == payload.OpBatch || op == payload.OpImport {
		msg.Data = fmt.Appendf(nil, `{"jobs":[%s]}`, msg.Data)
	}
	return msg
}

// exported reads every job through the Go client, which must be able to decode it.
func (q requester) exported() (jobs []string) {
	for job, err := range q.Client.Export(q.t.Context()) {
		Check(err)
		if job.State == payload.StateHeld || job.State == payload.StateRetrying {
			job.State = payload.StatePending // A new leader has yet to find out which are held.
		}
		jobs = append(jobs, string(Must(json.Marshal(job))))
	}
	slices.Sort(jobs)
	return jobs
}

func TestNoRequestDamagesTheJournal(t *testing.T) {
	for seed := range *requestSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			q := requester{start(t, service.Config{}), rand.New(rand.NewPCG(seed, 0))}
			q.handle("a", func(msg *nats.Msg) {
				// A job that has decades to catch up on must not hold the test up.
				if msg.Header.Get("Sched-Fired-Due") < "2029" {
					answerWith(msg, "-NAK")
				} else {
					answerWith(msg, "")
				}
			})
			q.handle("b.c", func(msg *nats.Msg) { answerWith(msg, "-NAK") })
			accepted := map[payload.Op]bool{}
			for range 4 {
				for range 20 {
					for _, op := range payload.Ops() {
						msg := q.request(op)
						code := q.send(msg).field("error.code")
						if accepted[op] = accepted[op] || code == ""; code == "unavailable" || code == "outcome_unknown" {
							t.Fatalf("%s %v %s got %s", op, msg.Header, msg.Data, code)
						}
					}
					q.Jump(time.Duration(q.IntN(500)) * time.Millisecond)
				}
				q.ask("standby", "").has()
				q.submit(fmt.Sprint("last", q.Now().UnixMilli()), "Sched-Delay:1d")
				q.await("list", fmt.Sprintf(`{"search":"last%d"}`, q.Now().UnixMilli()), "total", "1")
				q.Advance(0)
				before := q.exported()
				if q.Restart(); !slices.Equal(q.exported(), before) {
					t.Fatalf("a restart made\n%s\nof\n%s", strings.Join(q.exported(), "\n"), strings.Join(before, "\n"))
				}
			}
			for _, op := range []payload.Op{payload.OpAdd, payload.OpBatch, payload.OpImport, payload.OpRemove, payload.OpRegister} {
				Equal(t, "some "+string(op)+" was accepted", accepted[op], true)
			}
			if log := q.log.String(); strings.Contains(log, "no longer leading") || strings.Contains(log, "panic") {
				t.Error("a request ended a term")
			}
		})
	}
}

func TestImportThatCouldNotBeReadBackIsRefused(t *testing.T) {
	r := start(t, service.Config{})
	const last = `"9999-12-31T23:59:59.9999Z"`
	r.ask("import", `{"jobs":[{"id":"x","target":"a","next":"`+at(0)+`","at":`+last+`,"until":`+last+`}]}`).refused("invalid_request", "year 9999")
	r.ask("import", `{"jobs":[{"id":"x","target":"a","delay":"1s","next":`+last+`}]}`).refused("invalid_next")
	r.Restart()
	r.ask("stats", "").has("jobs=0")
}

func TestDuplicateTellsWhatTheFirstRequestDid(t *testing.T) {
	r := start(t, service.Config{})
	for _, c := range [][2]string{{"created", "replace"}, {"replaced", "replace"}, {"unchanged", "keep"}} {
		headers := []string{"Sched-Delay:1h", "Nats-Msg-Id:" + c[0], "Sched-If-Exists:" + c[1]}
		r.add("x", "a", headers...).has("status=" + c[0])
		r.Restart()
		r.add("x", "a", headers...).has("status=duplicate", "first_status="+c[0])
	}
}

func TestClockThatStepsBack(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	r.add("cron", "a", "Sched-Cron:*/5 * * * *").has()
	r.Advance(11 * time.Minute)
	r.add("x", "b", "Sched-Delay:1d", "Nats-Msg-Id:r").has()
	r.Jump(-21 * time.Minute)
	r.add("x", "b", "Sched-Delay:1d", "Nats-Msg-Id:r").has("status=duplicate")
	r.Advance(3 * time.Minute)
	r.add("x", "b", "Sched-Delay:1d", "Nats-Msg-Id:r").has("status=replaced")
	r.Restart()
	r.Advance(23 * time.Minute)
	Equal(t, "the due times", in.arrived("Sched-Fired-Due"), strings.Join([]string{at(5 * time.Minute), at(10 * time.Minute), at(-5 * time.Minute), at(0), at(15 * time.Minute)}, " "))
}
