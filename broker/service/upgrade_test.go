package service_test

import (
	"archive/zip"
	"encoding/json"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

// Each folder holds a store that a release wrote with testdata/write-store.sh, and what that release reported of it.
var releasedFormats = []string{"testdata/format1", "testdata/format2"}

// reported reads a file of JSON Lines, and writes each as this build does.
func reported[T any](file string) (lines []string) {
	for line := range strings.Lines(string(Must(os.ReadFile(file)))) {
		var item T
		if err := json.Unmarshal([]byte(line), &item); err != nil {
			panic(err)
		}
		lines = append(lines, string(Must(json.Marshal(item))))
	}
	return lines
}

func (r *rig) wantLines(what string, got, want []string) {
	r.Helper()
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Errorf("the %s are\n%s\nwant\n%s", what, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestStoresOfEveryReleaseOpenWhole(t *testing.T) {
	t.Parallel()
	for _, folder := range releasedFormats {
		t.Run(folder, func(t *testing.T) {
			t.Parallel()
			store, archive := t.TempDir(), Must(zip.OpenReader(folder+"/store.zip"))
			defer archive.Close() //nolint:errcheck // it is only read
			if err := os.CopyFS(store, archive); err != nil {
				t.Fatal(err)
			}
			server := Must(embedded.Start(embedded.Config{NoListen: true, Store: store, NoSync: true, Logger: slog.New(slog.DiscardHandler)}))
			t.Cleanup(server.Shutdown)
			r := rigOn(t, Must(server.Connect()))
			now := Must(time.Parse(time.RFC3339, strings.TrimSpace(string(Must(os.ReadFile(folder+"/written-at")))))).Add(time.Second)
			cfg := service.Config{CallbackHosts: []string{"hooks.test"}, Now: func() time.Time { return now }}
			// The second start reads what the first has added.
			for range 2 {
				s := r.serve(cfg)
				r.checkOpened(folder)
				Check(s.Shutdown(r.ctx))
			}
			r.serve(cfg)
			r.checkFirings()
		})
	}
}

func (r *rig) checkOpened(folder string) {
	Eventually(r.T, "the waiting submission to be taken", func() bool { _, err := r.client.Get(r.ctx, "waiting"); return err == nil })
	var jobs, history, runners, calendars []string
	for job, err := range r.client.Export(r.ctx) {
		Check(err)
		if !job.Due.IsZero() {
			job.Next, job.Due = job.Due, payload.Time{} // The releases gave the next time without its jitter.
		}
		if job.ID != "waiting" {
			jobs = append(jobs, string(Must(json.Marshal(job))))
		}
	}
	// Only trying a job shows that it is held.
	untried := func(job string) string { return strings.Replace(job, `"state":"held"`, `"state":"pending"`, 1) }
	r.wantLines("jobs", jobs, Each(reported[payload.Exported](folder+"/jobs.jsonl"), untried))
	delivered := 0
	for firing, err := range r.client.History(r.ctx, payload.HistoryQuery{}) {
		Check(err)
		history = append(history, string(Must(json.Marshal(firing))))
		if firing.Outcome == payload.OutcomeDelivered {
			delivered++
		}
	}
	r.wantLines("firings", history, reported[payload.Firing](folder+"/history.jsonl"))
	all := payload.ReplayQuery{DryRun: true, From: payload.UnixMilli(1), To: payload.UnixMilli(1 << 42)}
	Equal(r.T, "firings to replay", Must(r.client.Replay(r.ctx, all)), delivered)
	all.Unconfirmed = true
	Equal(r.T, "those known to be unconfirmed", Must(r.client.Replay(r.ctx, all)), 0)
	for _, runner := range Must(r.client.Runners(r.ctx)) {
		Equal(r.T, "strict order for "+runner.Target, runner.StrictOrder == payload.Off, !runner.Learned)
		runner.StrictOrder = 0 // The releases did not have it.
		runners = append(runners, string(Must(json.Marshal(runner))))
	}
	// Their workers sent heartbeats and now only reply, so nothing is held for them.
	unannounced := func(runner string) string { return strings.Replace(runner, `,"announced":true`, "", 1) }
	r.wantLines("runners", runners, Each(reported[payload.Runner](folder+"/runners.jsonl"), unannounced))
	for _, calendar := range Must(r.client.Calendars(r.ctx)) {
		calendars = append(calendars, string(Must(json.Marshal(calendar))))
	}
	r.wantLines("calendars", calendars, reported[payload.Calendar](folder+"/calendars.jsonl"))
	if stats := Must(r.client.Stats(r.ctx)); stats.State != payload.ModeStandby {
		r.Errorf("the tenant has %+v", stats)
	}
	again := Must(r.client.Add(r.ctx, client.Spec{ID: "other", Target: "a", Delay: time.Hour, RequestID: "request-1"}))
	unchanged := Must(r.client.Add(r.ctx, client.Spec{ID: "running", Target: "done.period", Immediate: true, Period: 24 * time.Hour, Payload: []byte("running")}))
	if again.ID != "requested" || unchanged.Status != payload.StatusUnchanged {
		r.Errorf("a repeated request gave %+v, and a repeated declaration %+v", again, unchanged)
	}
}

func (r *rig) checkFirings() {
	// This job has a grace that does nothing, which a new one may not.
	Must(r.client.Update(r.ctx, payload.Update{ID: "cron", Set: client.Spec{Payload: []byte("new")}}))
	out := Must(r.nc.SubscribeSync("*.*"))
	Must(r.client.Start(r.ctx))
	Must(r.client.Retry(r.ctx, payload.ByID("dead")))
	var payloads []string
	for len(payloads) < 3 {
		if msg := r.next(out); msg.Header.Get(payload.HeaderFiredJob) != "" {
			Check(msg.Respond(nil))
			payloads = append(payloads, string(msg.Data))
		}
	}
	r.wantLines("payloads", payloads, []string{"dead", "delivered", "held"})
}
