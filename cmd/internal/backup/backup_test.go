package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/journal"
)

// rolling seals a bucket after every few commits.
var rolling = journal.Config{Name: "shop", RollBytes: 500, Logger: slog.New(slog.DiscardHandler)}

func quiet() *show.Progress { return show.NewProgress(io.Discard) }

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
	Must(Take(t.Context(), js, "shop", commits, &file, quiet()))
	return file.Bytes()
}

func check(t *testing.T, file []byte) (*Backup, error) {
	return Read(t.Context(), bytes.NewReader(file), int64(len(file)), quiet())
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
	Check(b.Restore(t.Context(), to, rolling, quiet()))
	wantCommits(t, to, 25, 40)
}

func TestAJournalWithNoCommitsRestores(t *testing.T) {
	t.Parallel()
	js := startServer(t)
	b := Must(check(t, take(t, js, Must(journal.Open(t.Context(), js, rolling)))))
	Check(b.Restore(t.Context(), js, rolling, quiet()))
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
		magic + "\x02":             "upgrade natsched",
		newerJournal.String():      "upgrade natsched",
	} {
		if _, err := check(t, []byte(file)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARestoreThatIsCutShortLeavesNothingThatOpens(t *testing.T) {
	t.Parallel()
	js := startServer(t)
	j := Must(journal.Open(t.Context(), js, rolling))
	fill(t, j, 1, 20)
	file := take(t, js, j)
	b := Must(check(t, file))
	fill(t, j, 21, 30)
	for _, missing := range []int{200, 1} {
		b.file = bytes.NewReader(file[:len(file)-missing])
		if err := b.Restore(t.Context(), js, rolling, quiet()); !errors.Is(err, errCut) {
			t.Fatalf("the restore gave %v", err)
		}
		if _, err := journal.Open(t.Context(), js, rolling); !errors.As(err, new(*journal.UnfinishedError)) {
			t.Errorf("opening gave %v", err)
		}
	}
	Check(Must(check(t, file)).Restore(t.Context(), js, rolling, quiet()))
	wantCommits(t, js, 1, 20)
	if _, _, err := j.Bounds(t.Context()); !errors.As(err, new(*journal.ReplacedError)) {
		t.Errorf("the journal from before gave %v", err)
	}
}

func TestARestoreStopsAtAFullStore(t *testing.T) {
	t.Parallel()
	js := startServer(t)
	j := Must(journal.Open(t.Context(), js, rolling))
	fill(t, j, 1, 3)
	full := rolling
	full.Disk = func() (free, size int64, err error) { return 1 << 10, 1 << 30, nil }
	if err := Must(check(t, take(t, js, j))).Restore(t.Context(), js, full, quiet()); !strings.Contains(fmt.Sprint(err), "the store is full") {
		t.Errorf("the restore gave %v", err)
	}
}

func TestPieceWaitsForTheRestoringNodesSubscription(t *testing.T) {
	nc, sent := startServer(t).Conn(), make(chan error)
	before := nc.Stats().InMsgs
	go func() { sent <- sendPiece(t.Context(), nc, "restore", []byte("piece")) }()
	Eventually(t, "nobody has answered", func() bool { return nc.Stats().InMsgs > before })
	Must(nc.Subscribe("restore", func(msg *nats.Msg) { Check(msg.Respond(nil)) }))
	Equal(t, "error", <-sent, nil)
}
