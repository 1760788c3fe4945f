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

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

var rewriteGolden = flag.Bool("update", false, "write testdata/journal-v1.hex again")

const goldenFile = "testdata/journal-v1.hex"

// goldenCommits uses every command.
func goldenCommits() [][]byte {
	at := epoch.UnixMilli()
	s := Must(New(Config{Journal: new(memJournal)}))
	job := func(serial uint64, spec payload.Spec) *record.Job {
		d := Must(s.Prepare(&spec, epoch))
		d.Job.State.Serial = serial
		return &d.Job
	}
	commit := func(floor uint64) record.Writer {
		body := make(record.Writer, record.PreambleSize)
		record.Preamble{Term: 7, Floor: floor, Time: at, Serial: 6}.PutIn(body)
		return body
	}
	once := job(1, payload.Spec{ID: "once", Target: "a", Delay: day, Payload: []byte("hi"), Headers: payload.Header{"K": {"1", "2"}}})
	cron := job(2, payload.Spec{ID: "cron", Target: "b", Cron: "0 9 * * *", Zone: "Asia/Tokyo", Jitter: sec})
	dead := &record.Job{Key: record.FiringKey("f1"), Profile: once.Profile, Body: once.Body}
	dead.State = record.State{Serial: 5, Due: at, Flags: record.FlagAlone | record.FlagDead, Progress: record.Progress{JobID: "gone", Failures: 2, LastError: "no"}}
	moved := cron.State
	moved.Flags, moved.Runs, moved.Step, moved.Missed, moved.DeadFirings = record.FlagPaused|record.FlagToStream, 3, 1, 4, 5
	return [][]byte{
		commit(1).Job(record.OpPut, once),
		commit(1).Job(record.OpPut, cron).Job(record.OpPut, job(3, payload.Spec{ID: "x", Target: "a", At: epoch})).Job(record.OpPut, job(4, payload.Spec{ID: "y", Target: "c", At: epoch})),
		commit(1).StateChange(cron.Key, &moved).Drop([]byte("x"), 3).DropSpan(record.Span{From: at, To: at, Target: "c"}).Job(record.OpPut, dead).
			Finished(&record.Finished{JobID: "x", Target: "a", Identity: record.Identity{Serial: 3, Run: 1, Due: at}, Sent: at + 1, Attempts: 1, Outcome: payload.OutcomeDelivered, Unjudged: true, Record: record.Location{Commit: 2, Offset: 3, Size: 4}}),
		commit(2).Job(record.OpCopy, once).Request(record.RequestIDOf("r"), record.SeenRequest{At: at, Status: payload.StatusCreated, JobID: "once"}).
			Settings(record.Settings{Standby: true, Runners: []payload.Runner{{Target: "a", MaxInFlight: 2}}, Floors: []record.PastFloor{{Time: at, Floor: 2}}}).Intake(record.IntakePosition{Stream: "s", Sequence: 9}),
	}
}

// A change here makes stored journals unreadable, so it needs a new journal.Version.
func TestStoredFormat(t *testing.T) {
	written := strings.Join(Each(goldenCommits(), hex.EncodeToString), "\n") + "\n"
	if *rewriteGolden {
		Equal(t, "rewrite", os.WriteFile(goldenFile, []byte(written), 0o644), nil)
	}
	stored := strings.Fields(string(Must(os.ReadFile(goldenFile))))
	Equal(t, "bytes", strings.Fields(written), stored)

	survey := Must(Inspect(t.Context(), &memJournal{commits: Each(stored, func(line string) []byte { return Must(hex.DecodeString(line)) })}))
	Equal(t, "survey", fmt.Sprintln(survey.Floor, survey.Standby, len(survey.Runners), survey.Intake, survey.Faults), "2 true 1 {s 9 0} []\n")
	Equal(t, "jobs", salvaged(t, survey, func(j payload.Exported) string {
		return fmt.Sprintf("%s %s %s %s %d %q %v %s", j.ID, j.Target, j.State, j.Next, j.Runs, j.Payload, j.Headers, j.Cron+j.LastError)
	}), []string{
		`cron b paused 2000-01-02T00:00:00.000Z 3 "" map[] 0 9 * * *`,
		`gone a dead 2000-01-01T00:00:00.000Z 0 "hi" map[K:[1 2]] no`,
		`once a pending 2000-01-02T00:00:00.000Z 0 "hi" map[K:[1 2]] `,
	})
}

func salvaged(t *testing.T, survey *Survey, describe func(payload.Exported) string) (jobs []string) {
	Equal(t, "export", survey.Export(t.Context(), func(job payload.Exported) error {
		jobs = append(jobs, describe(job))
		return nil
	}), nil)
	return jobs
}

func TestDamageStopsAStartButNotInspect(t *testing.T) {
	for name, damaged := range map[string]func([]byte) []byte{
		"missing":   func([]byte) []byte { return nil },
		"cut short": func(body []byte) []byte { return body[:len(body)-1] },
		"unknown":   func(body []byte) []byte { body[record.PreambleSize] = 99; return body },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				for _, id := range []string{"a", "b", "c"} {
					r.add(payload.Spec{ID: id, Delay: day})
				}
				r.kill()
				r.journal.commits[2] = damaged(r.journal.commits[2])
				s := Must(New(r.config))
				for _, err := range []error{s.Lead(r.ctx, Term{Sender: r.sender}), s.Follow(r.ctx, func() {})} {
					if !IsUnreadable(err) || !strings.Contains(err.Error(), "commit 3") {
						t.Errorf("got %v", err)
					}
				}
				survey := Must(Inspect(r.ctx, r.journal))
				Equal(t, "faults", Each(survey.Faults, func(f Fault) uint64 { return f.From }), []uint64{3})
				Equal(t, "jobs", salvaged(t, survey, func(j payload.Exported) string { return j.ID }), []string{"a", "c"})
			})
		})
	}
}

func TestLostHeadIsNotTakenForCompaction(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: day})
		r.churn(1)
		r.kill()
		Must(r.journal.Trim(r.ctx, 3))
		Equal(t, "start", Must(New(r.config)).Lead(r.ctx, Term{Sender: r.sender}), error(lostCommit(1)))
	})
}

func TestDamageFoundLaterEndsTheTerm(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: day})
		r.journal.with(func() { r.journal.commits[1] = nil })
		r.skew.Add(int64(day))
		Equal(t, "the end", <-r.ended, error(lostCommit(2)))
	})
}

func FuzzApplyCommit(f *testing.F) {
	golden := goldenCommits()
	for _, body := range golden {
		f.Add(body[record.PreambleSize:])
	}
	f.Add([]byte(record.Writer(nil).Job(record.OpPut, &record.Job{Key: []byte("k"), State: record.State{Serial: 1<<64 - 1}, Profile: record.Writer(nil).Text("a")}).DropSpan(record.Span{Target: "b"})))
	f.Fuzz(func(t *testing.T, commands []byte) {
		journal := &memJournal{commits: append(golden[:2:2], append(golden[0][:record.PreambleSize:record.PreambleSize], commands...))}
		survey, err := Inspect(context.Background(), journal)
		if err != nil {
			t.Fatal(err)
		}
		for _, fault := range survey.Faults {
			if bad, ok := errors.AsType[*record.CommitError](fault.Err); !ok || bad.Commit != 3 {
				t.Fatalf("the fault does not name commit 3: %v", fault.Err)
			}
		}
		// Bodies and lines of history are decoded later, and may be refused then.
		_ = survey.Export(context.Background(), func(payload.Exported) error { return nil })
		_ = new(record.Finished).Decode(commands)
	})
}

func TestWhatANewerBuildWroteAsksForAnUpgrade(t *testing.T) {
	job := func(flags record.Flags, options ...string) record.Writer {
		profile := record.Writer(nil).Text("a")
		for _, text := range options {
			profile = profile.Text(text)
		}
		return record.Writer(nil).Job(record.OpPut, &record.Job{Key: []byte("k"), State: record.State{Serial: 1, Flags: flags}, Profile: profile})
	}
	setting, start := record.Writer(nil).Begin(record.OpSettings)
	for name, commands := range map[string]record.Writer{
		"option": job(0, "colour", "red"), "keyword": job(0, "misfire", "twice"), "cron syntax": job(0, "cron", "every day"), "flag": job(1 << 15),
		"command": {99, 0, 0, 0, 0}, "setting": append(setting, `{"colour":"red"}`...).Finish(start),
	} {
		first := goldenCommits()[0]
		err := Must(New(Config{Journal: &memJournal{commits: [][]byte{append(first, commands...)}}})).Follow(t.Context(), func() { t.Fatal(name, "was read") })
		if !IsUnreadable(err) || !strings.Contains(err.Error(), "upgrade natsched") || strings.Contains(err.Error(), "damaged") {
			t.Errorf("an unknown %s gave %v", name, err)
		}
	}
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
		Equal(t, "firings", len(r.take()), 1)
		Equal(t, "the fault", r.Fault(), nil)
	}, func(c *Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
}
