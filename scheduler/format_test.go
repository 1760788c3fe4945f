package scheduler

import (
	"context"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/payload"
)

var rewriteGolden = flag.Bool("update", false, "write testdata/journal-v1.hex again")

const goldenFile = "testdata/journal-v1.hex"

// goldenCommits uses every command.
func goldenCommits() [][]byte {
	at := epoch.UnixMilli()
	s := must(New(Config{Journal: new(memJournal)}))
	job := func(serial uint64, spec payload.Spec) *record {
		d := must(s.Prepare(&spec, epoch))
		d.record.state.serial = serial
		return &d.record
	}
	commit := func(floor uint64) writer {
		body := make(writer, preambleSize)
		preamble{term: 7, floor: floor, time: at, serial: 6}.putIn(body)
		return body
	}
	once := job(1, payload.Spec{ID: "once", Target: "a", Delay: day, Payload: []byte("hi"), Headers: payload.Header{"K": {"1", "2"}}})
	cron := job(2, payload.Spec{ID: "cron", Target: "b", Cron: "0 9 * * *", Zone: "Asia/Tokyo", Jitter: sec})
	dead := &record{key: firingKey("f1"), profile: once.profile, body: once.body}
	dead.state = state{serial: 5, due: at, flags: flagAlone | flagDead, progress: progress{jobID: "gone", failures: 2, lastError: "no"}}
	moved := cron.state
	moved.flags, moved.runs, moved.step, moved.missed, moved.deadFirings = flagPaused|flagToStream, 3, 1, 4, 5
	return [][]byte{
		commit(1).record(opPut, once),
		commit(1).record(opPut, cron).record(opPut, job(3, payload.Spec{ID: "x", Target: "a", At: epoch})).record(opPut, job(4, payload.Spec{ID: "y", Target: "c", At: epoch})),
		commit(1).stateChange(cron.key, &moved).drop([]byte("x"), 3).dropSpan(span{from: at, to: at, target: "c"}).record(opPut, dead).
			finished(&finished{jobID: "x", target: "a", identity: identity{serial: 3, run: 1, due: at}, sent: at + 1, attempts: 1, outcome: payload.OutcomeDelivered, record: location{2, 3, 4}}),
		commit(2).record(opCopy, once).request(requestIDOf("r"), seenRequest{at, payload.StatusCreated, "once"}).
			settings(settings{Standby: true, Runners: []payload.Runner{{Target: "a", MaxInFlight: 2}}, Floors: []pastFloor{{at, 2}}}).intake(IntakePosition{Stream: "s", Sequence: 9}),
	}
}

// A change here makes stored journals unreadable, so it needs a new journal.Version.
func TestStoredFormat(t *testing.T) {
	written := strings.Join(each(goldenCommits(), hex.EncodeToString), "\n") + "\n"
	if *rewriteGolden {
		equal(t, "rewrite", os.WriteFile(goldenFile, []byte(written), 0o644), nil)
	}
	stored := strings.Fields(string(must(os.ReadFile(goldenFile))))
	equal(t, "bytes", strings.Fields(written), stored)

	survey := must(Inspect(t.Context(), &memJournal{commits: each(stored, func(line string) []byte { return must(hex.DecodeString(line)) })}))
	equal(t, "survey", fmt.Sprintln(survey.Floor, survey.Standby, len(survey.Runners), survey.Intake, survey.Faults), "2 true 1 {s 9 0} []\n")
	equal(t, "jobs", salvaged(t, survey, func(j payload.Exported) string {
		return fmt.Sprintf("%s %s %s %s %d %q %v %s", j.ID, j.Target, j.State, j.Next, j.Runs, j.Payload, j.Headers, j.Cron+j.LastError)
	}), []string{
		`cron b paused 2000-01-02T00:00:00.000Z 3 "" map[] 0 9 * * *`,
		`gone a dead 2000-01-01T00:00:00.000Z 0 "hi" map[K:[1 2]] no`,
		`once a pending 2000-01-02T00:00:00.000Z 0 "hi" map[K:[1 2]] `,
	})
}

func salvaged(t *testing.T, survey *Survey, describe func(payload.Exported) string) (jobs []string) {
	equal(t, "export", survey.Export(t.Context(), func(job payload.Exported) error {
		jobs = append(jobs, describe(job))
		return nil
	}), nil)
	return jobs
}

func TestDamageStopsAStartButNotInspect(t *testing.T) {
	for name, damaged := range map[string]func([]byte) []byte{
		"missing":   func([]byte) []byte { return nil },
		"cut short": func(body []byte) []byte { return body[:len(body)-1] },
		"unknown":   func(body []byte) []byte { body[preambleSize] = 99; return body },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				for _, id := range []string{"a", "b", "c"} {
					r.add(payload.Spec{ID: id, Delay: day})
				}
				r.kill()
				r.journal.commits[2] = damaged(r.journal.commits[2])
				s := must(New(r.config))
				for _, err := range []error{s.Lead(r.ctx, Term{Sender: r.sender}), s.Follow(r.ctx, func() {})} {
					if !IsUnreadable(err) || !strings.Contains(err.Error(), "commit 3") {
						t.Errorf("got %v", err)
					}
				}
				survey := must(Inspect(r.ctx, r.journal))
				equal(t, "faults", each(survey.Faults, func(f Fault) uint64 { return f.From }), []uint64{3})
				equal(t, "jobs", salvaged(t, survey, func(j payload.Exported) string { return j.ID }), []string{"a", "c"})
			})
		})
	}
}

func TestLostHeadIsNotTakenForCleaning(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: day})
		r.churn(1)
		r.kill()
		must(r.journal.Trim(r.ctx, 3))
		equal(t, "start", must(New(r.config)).Lead(r.ctx, Term{Sender: r.sender}), error(lostCommit(1)))
	})
}

func TestDamageFoundLaterEndsTheTerm(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: day})
		r.journal.with(func() { r.journal.commits[1] = nil })
		r.skew.Add(int64(day))
		equal(t, "the end", <-r.ended, error(lostCommit(2)))
	})
}

func FuzzApplyCommit(f *testing.F) {
	golden := goldenCommits()
	for _, body := range golden {
		f.Add(body[preambleSize:])
	}
	f.Add([]byte(writer(nil).record(opPut, &record{key: []byte("k"), state: state{serial: 1<<64 - 1}, profile: writer(nil).text("a")}).dropSpan(span{target: "b"})))
	f.Fuzz(func(t *testing.T, commands []byte) {
		journal := &memJournal{commits: append(golden[:2:2], append(golden[0][:preambleSize:preambleSize], commands...))}
		survey, err := Inspect(context.Background(), journal)
		if err != nil {
			t.Fatal(err)
		}
		for _, fault := range survey.Faults {
			if bad, ok := errors.AsType[*CommitError](fault.Err); !ok || bad.Commit != 3 {
				t.Fatalf("the fault does not name commit 3: %v", fault.Err)
			}
		}
		// Bodies and lines of history are decoded later, and may be refused then.
		_ = survey.Export(context.Background(), func(payload.Exported) error { return nil })
		_ = new(finished).decode(commands)
	})
}

func TestWhatANewerBuildWroteAsksForAnUpgrade(t *testing.T) {
	job := func(flags flags, options ...string) writer {
		profile := writer(nil).text("a")
		for _, text := range options {
			profile = profile.text(text)
		}
		return writer(nil).record(opPut, &record{key: []byte("k"), state: state{serial: 1, flags: flags}, profile: profile})
	}
	setting, start := writer(nil).begin(opSettings)
	for name, commands := range map[string]writer{
		"option": job(0, "colour", "red"), "keyword": job(0, "misfire", "twice"), "cron syntax": job(0, "cron", "every day"), "flag": job(1 << 13),
		"command": {99, 0, 0, 0, 0}, "setting": append(setting, `{"colour":"red"}`...).finish(start),
	} {
		first := goldenCommits()[0]
		err := must(New(Config{Journal: &memJournal{commits: [][]byte{append(first, commands...)}}})).Follow(t.Context(), func() { t.Fatal(name, "was read") })
		if !IsUnreadable(err) || !strings.Contains(err.Error(), "upgrade natsched") || strings.Contains(err.Error(), "damaged") {
			t.Errorf("an unknown %s gave %v", name, err)
		}
	}
}

func TestCommandThatCannotBeAppliedIsNeverWritten(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: day})
		change(r.ctx, r.Scheduler, func(l *leader) (int, error) {
			l.write(writer{99, 0, 0, 0, 0})
			l.hurry()
			l.flush()
			return 0, nil
		})
		if err := <-r.ended; err == nil || IsUnreadable(err) {
			t.Errorf("the term ended with %v", err)
		}
		r.start()
		equal(t, "jobs", r.stats().Jobs, 1)
	})
}

func TestReadsThatKeepFailingAreAFault(t *testing.T) {
	var log strings.Builder
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: time.Hour})
		r.journal.with(func() { r.journal.readErr = errors.New("no answer") })
		r.wait(time.Hour + 10*time.Minute)
		if fault := r.stats().Fault; !strings.Contains(fault, "no answer") || !strings.Contains(log.String(), "cannot be read") {
			t.Errorf("the fault is %q, and the log has %q", fault, &log)
		}
		r.journal.with(func() { r.journal.readErr = nil })
		r.wait(sec)
		equal(t, "firings", len(r.take()), 1)
		equal(t, "the fault", r.Fault(), nil)
	}, func(c *Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
}
