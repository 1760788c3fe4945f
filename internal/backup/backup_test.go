package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/scheduler"
)

// rolling seals a bucket after every few commits.
var rolling = journal.Config{Name: "shop", RollBytes: 500, Leases: "natsched-leaders", Logger: slog.New(slog.DiscardHandler)}

var (
	beside = Options{Progress: Quiet, CheckUnserved: func() error { return nil }}
	anyhow = Options{Progress: Quiet, CheckUnserved: beside.CheckUnserved, DeleteFirst: true}
)

func startServer(t *testing.T) jetstream.JetStream {
	server := Must(embedded.Start(embedded.Config{NoListen: true, Store: t.TempDir(), NoSync: true, Logger: rolling.Logger}))
	t.Cleanup(server.Shutdown)
	return Must(jetstream.New(Must(server.Connect())))
}

func fill(t *testing.T, j *journal.Journal, from, through uint64) {
	for seq := from; seq <= through; seq++ {
		Check(j.Append(t.Context(), seq, fmt.Append(nil, "commit ", seq)))
	}
}

func take(t *testing.T, js jetstream.JetStream, commits Commits) []byte {
	var file bytes.Buffer
	Must(Take(t.Context(), js, "shop", commits, &file, Quiet))
	return file.Bytes()
}

func check(t *testing.T, file []byte) (*Backup, error) {
	return Read(t.Context(), bytes.NewReader(file), int64(len(file)), Quiet)
}

func wantCommits(t *testing.T, js jetstream.JetStream, first, last uint64) {
	t.Helper()
	j := Must(journal.Open(t.Context(), js, rolling))
	gotFirst, gotLast, err := j.Bounds(t.Context())
	Check(err)
	Equal(t, "the bounds", [2]uint64{gotFirst, gotLast}, [2]uint64{first, last})
	Check(j.Scan(t.Context(), first, last, func(seq uint64, body []byte) error {
		Equal(t, "the commit", string(body), fmt.Sprint("commit ", seq))
		return nil
	}))
	fill(t, j, last+1, last+1)
}

// overtaken is a journal whose leader writes on and trims when the first commit has been read.
type overtaken struct {
	*journal.Journal
	lead func()
}

func (o *overtaken) Scan(ctx context.Context, from, through uint64, visit func(uint64, []byte) error) error {
	if o.lead != nil {
		Check(o.Journal.Scan(ctx, from, from, visit))
		o.lead()
		o.lead, from = nil, from+1
	}
	return o.Journal.Scan(ctx, from, through, visit)
}

func TestABackupThatTrimmingOvertakesIsStillOfOneMoment(t *testing.T) {
	t.Parallel()
	from, to := startServer(t), startServer(t)
	leader := Must(journal.Open(t.Context(), from, rolling))
	fill(t, leader, 1, 20)
	b := Must(check(t, take(t, from, &overtaken{Must(journal.OpenExisting(t.Context(), from, rolling)), func() {
		fill(t, leader, 21, 40)
		Must(leader.Trim(t.Context(), 25))
	}})))
	Check(b.Restore(t.Context(), to, rolling, beside))
	wantCommits(t, to, 25, 40)
}

func TestAJournalWithNoCommitsRestores(t *testing.T) {
	t.Parallel()
	js := startServer(t)
	b := Must(check(t, take(t, js, Must(journal.Open(t.Context(), js, rolling)))))
	Check(b.Restore(t.Context(), js, rolling, beside))
	wantCommits(t, js, 1, 0)
}

func TestEveryCutAndEveryFlippedBitIsRefused(t *testing.T) {
	t.Parallel()
	js := startServer(t)
	j := Must(journal.Open(t.Context(), js, rolling))
	fill(t, j, 1, 3)
	file := take(t, js, j)
	for i := range file {
		if _, err := check(t, file[:i]); err == nil {
			t.Errorf("the first %d bytes passed", i)
		}
		spoiled := slices.Clone(file)
		spoiled[i] ^= 1
		if _, err := check(t, spoiled); err == nil {
			t.Errorf("a change of byte %d passed", i)
		}
	}

	var newerJournal bytes.Buffer
	w := newWriter(&newerJournal)
	Check(errors.Join(w.encode(kindHeader, header{Format: journal.Version + 1}), w.end()))
	for file, want := range map[string]string{
		string(file) + "\n":        "added to its end",
		string(file[:len(file)-1]): "cut short",
		`{"id":"a"}`:               "natsched import",
		magic + "\x03":             "upgrade natsched",
		newerJournal.String():      "upgrade natsched",
	} {
		if _, err := check(t, []byte(file)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARestoreRollsAndShutsOutTheJournalThatItReplaces(t *testing.T) {
	t.Parallel()
	from, to := startServer(t), startServer(t)
	unrolled := rolling
	unrolled.RollBytes = 0
	original, replaced := Must(journal.Open(t.Context(), from, unrolled)), Must(journal.Open(t.Context(), to, rolling))
	fill(t, original, 1, 600)
	fill(t, replaced, 1, 20)
	Check(Must(check(t, take(t, from, original))).Restore(t.Context(), to, rolling, beside))
	Equal(t, "buckets", len(Must(journal.StreamNames(t.Context(), to, "shop"))), 3)
	wantCommits(t, to, 1, 600)
	if _, _, err := replaced.Bounds(t.Context()); !errors.As(err, new(*journal.ReplacedError)) {
		t.Errorf("the journal from before gave %v", err)
	}
}

func TestARestoreThatCannotSucceedLeavesTheTenant(t *testing.T) {
	t.Parallel()
	js := startServer(t)
	j := Must(journal.Open(t.Context(), js, rolling))
	fill(t, j, 1, 20)
	file := take(t, js, j)
	fill(t, j, 21, 30)
	refused := func(b *Backup, cfg journal.Config, opts Options, cause string) {
		t.Helper()
		if err := b.Restore(t.Context(), js, cfg, opts); !errors.Is(err, ErrUnchanged) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
		if _, last, err := j.Bounds(t.Context()); err != nil || last != 30 || Must(hasStage(t.Context(), js, "shop")) {
			t.Fatalf("after %q the journal ends at %d (%v), or a stage is left", cause, last, err)
		}
	}
	b := Must(check(t, file))

	full := rolling
	full.Disk = func() (free, size int64, err error) { return 1 << 10, 1 << 30, nil }
	refused(b, full, beside, "disk is too full")

	replicated := rolling
	replicated.Replicas = 3
	refused(b, replicated, anyhow, "need a cluster")

	started := anyhow
	started.CheckUnserved = func() error { return errors.New("an instance has started") }
	refused(b, rolling, started, "has started")

	changed := slices.Clone(file)
	b = Must(check(t, changed))
	changed[len(changed)-20] ^= 1
	refused(b, rolling, anyhow, "damaged")

	Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "AUDIT", Subjects: []string{"sched.shop.>"}}))
	refused(Must(check(t, file)), rolling, anyhow, "stream AUDIT takes the subject")
}

func submissionsIn(t *testing.T, js jetstream.JetStream) (all []intake.Submission, last scheduler.IntakePosition) {
	info := Must(intake.Find(t.Context(), js, "shop"))
	Check(intake.Scan(t.Context(), js, info, 1, func(s *intake.Submission) error {
		s.Stored = s.Stored.UTC()
		all = append(all, *s)
		return nil
	}))
	return all, intake.Last(info)
}

func TestSubmissionsKeepTheirPlacesTimesAndHeaders(t *testing.T) {
	t.Parallel()
	js := startServer(t)
	j := Must(journal.Open(t.Context(), js, rolling))
	// The server would act on these headers, and gives some of them to its own replies.
	headers := []nats.Header{
		{"Purged": {"1"}},
		{"Nats-Msg-Id": {"same"}, "Twice": {"a", "b"}},
		{"Deleted": {"1"}},
		{"Status": {"404"}, "Nats-Sequence": {"9"}, "Nats-Subject": {"$NATSCHED.copy.shop.x"}},
		nil,
		{"Nats-Msg-Id": {"other"}},
	}
	cfg := intake.Config("shop", "first", 1, 1000)
	cfg.AllowDirect = false
	stream := Must(js.CreateStream(t.Context(), cfg))
	for i, header := range headers {
		Must(js.PublishMsg(t.Context(), &nats.Msg{Subject: "sched.shop.submit", Header: header, Data: bytes.Repeat([]byte("x"), i%4)}))
	}
	Check(stream.Purge(t.Context(), jetstream.WithPurgeSequence(2)))
	Check(stream.DeleteMsg(t.Context(), 3))
	want, wantLast := submissionsIn(t, js)
	Equal(t, "headers", Each(want, func(s intake.Submission) nats.Header { return s.Header }), []nats.Header{headers[1], headers[3], nil, headers[5]})

	// The second backup is of a copy.
	for range 2 {
		b := Must(check(t, take(t, js, j)))
		js = startServer(t)
		Check(b.Restore(t.Context(), js, rolling, beside))
		j = Must(journal.Open(t.Context(), js, rolling))
		got, gotLast := submissionsIn(t, js)
		Equal(t, "submissions", got, want)
		Equal(t, "the last position", gotLast, wantLast)
	}
	Equal(t, "the next sequence", Must(js.Publish(t.Context(), "sched.shop.submit", nil)).Sequence, 7)
	Check(Must(js.Stream(t.Context(), cfg.Name)).DeleteMsg(t.Context(), 7))
	Equal(t, "submissions before one that was deleted", Must(check(t, take(t, js, j))).Submissions, 4)
}
