package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
)

// rolling seals a bucket once it holds three commits of the size that fill writes.
var rolling = Config{Name: "test", Logger: testConfig.Logger, RollBytes: 3000}

func openRolling(t *testing.T, url string) *Journal {
	return Must(Open(t.Context(), Must(jetstream.New(connect(t, url))), rolling))
}

func bodyOf(seq uint64) []byte { return fmt.Appendf(nil, "%1000d", seq) }

func fill(t *testing.T, j *Journal, from, through uint64) {
	t.Helper()
	for seq := from; seq <= through; seq++ {
		if err := j.Append(t.Context(), seq, bodyOf(seq)); err != nil {
			t.Fatal(err)
		}
	}
}

func wantCommits(t *testing.T, j *Journal, first, last uint64) {
	t.Helper()
	gotFirst, gotLast, err := j.Bounds(t.Context())
	Check(err)
	Equal(t, "the bounds", [2]uint64{gotFirst, gotLast}, [2]uint64{first, last})
	next := first
	Check(j.Scan(t.Context(), first, last, func(seq uint64, body []byte) error {
		Equal(t, "the commit", string(body), string(bodyOf(next)))
		next++
		return nil
	}))
	Equal(t, "the end of the scan", next, last+1)
}

func wantFenced(t *testing.T, j *Journal, seq uint64) {
	t.Helper()
	if err := j.Append(t.Context(), seq, []byte("stale")); !errors.Is(err, ErrFenced) {
		t.Errorf("commit %d gave %v, want ErrFenced", seq, err)
	}
}

func partsOnServer(t *testing.T, j *Journal) int {
	return len(Must(listParts(t.Context(), j.js, j.cfg.Name, "*")))
}

func TestCommitsRunOnAcrossBuckets(t *testing.T) {
	url := startServer(t)
	leader, follower, reader := openRolling(t, url), openRolling(t, url), openRolling(t, url)
	for seq := uint64(1); seq <= 10; seq++ {
		fill(t, leader, seq, seq)
		wantCommits(t, follower, 1, seq)
	}
	Equal(t, "the parts", partsOnServer(t, leader), 3)
	wantCommits(t, openRolling(t, url), 1, 10)
	// One who has not asked for the bounds since the rolls finds the commits too.
	Check(reader.Scan(t.Context(), 8, 8, func(_ uint64, body []byte) error {
		Equal(t, "the commit", string(body), string(bodyOf(8)))
		return nil
	}))
	if stored, _, _ := follower.Room(); stored < 10_000 || stored > 14_000 {
		t.Errorf("ten commits of 1,000 bytes take %d", stored)
	}
}

func TestTrimmingDeletesSealedBuckets(t *testing.T) {
	url := startServer(t)
	leader, follower, idle := openRolling(t, url), openRolling(t, url), openRolling(t, url)
	fill(t, leader, 1, 11)
	for i, parts := range []int{3, 3, 3, 3, 3, 3, 3, 2, 2, 2, 1, 1} {
		before := uint64(i + 1)
		Equal(t, "the first left", Must(leader.Trim(t.Context(), before)), before)
		Equal(t, fmt.Sprint("the parts from commit ", before), partsOnServer(t, leader), parts)
		wantCommits(t, follower, before, 11)
		wantCommits(t, openRolling(t, url), before, 11)
	}
	wantCommits(t, idle, 12, 11)
	if stored, _, _ := leader.Room(); stored > 500 {
		t.Errorf("no commits take %d bytes", stored)
	}
	for _, seq := range []uint64{1, 4, 5, 10} {
		if err := follower.Scan(t.Context(), seq, seq, nil); !errors.As(err, new(*DamageError)) {
			t.Errorf("reading trimmed commit %d gave %v", seq, err)
		}
	}
}

func TestTheFenceHoldsAcrossRolls(t *testing.T) {
	for _, trim := range []bool{false, true} {
		for deposedAt := uint64(1); deposedAt <= 8; deposedAt++ {
			t.Run(fmt.Sprint(deposedAt, trim), func(t *testing.T) {
				url := startServer(t)
				deposed, successor, unaware := openRolling(t, url), openRolling(t, url), openRolling(t, url)
				fill(t, deposed, 1, deposedAt-1)
				wantCommits(t, successor, 1, deposedAt-1)
				fill(t, successor, deposedAt, 14)
				first := uint64(1)
				if trim {
					first = Must(successor.Trim(t.Context(), 14))
				}
				wantFenced(t, deposed, deposedAt)
				// For commit 5, the base's seal meets the condition.
				wantFenced(t, unaware, deposedAt)
				wantCommits(t, openRolling(t, url), first, 14)
			})
		}
	}
}

func TestRacingWritersNeverShareACommit(t *testing.T) {
	url := startServer(t)
	var winners sync.Map
	var writers sync.WaitGroup
	for writer := range 3 {
		j := openRolling(t, url)
		writers.Go(func() {
			for seq := uint64(1); seq <= 40; seq++ {
				if err := j.Append(t.Context(), seq, bodyOf(seq)); errors.Is(err, ErrFenced) {
					continue
				} else if err != nil {
					t.Error(err)
				}
				if other, taken := winners.Swap(seq, writer); taken {
					t.Errorf("writers %d and %d both wrote commit %d", writer, other, seq)
				}
			}
		})
	}
	writers.Wait()
	j := openRolling(t, url)
	wantCommits(t, j, 1, 40)
	Must(j.Trim(t.Context(), 1))
	Equal(t, "the parts", partsOnServer(t, j), len(j.Streams())-1)
}

func TestACrashAtAnyStepOfARollIsSafe(t *testing.T) {
	for _, seq := range []uint64{4, 7} {
		for _, sealed := range []bool{false, true} {
			t.Run(fmt.Sprint(seq, sealed), func(t *testing.T) {
				url := startServer(t)
				crashed := openRolling(t, url)
				fill(t, crashed, 1, seq-1)
				head, part := crashed.head(), parsePart("test", crashed.Secret(), partName("test", seq))
				Check(crashed.prepare(t.Context(), head, part))
				seal := func() error { return crashed.publish(t.Context(), head, seq, appendSeal(nil, seq, 1, part.name)) }
				if sealed {
					Check(seal())
				}

				successor := openRolling(t, url)
				Check(successor.Verify(t.Context()))
				wantCommits(t, successor, 1, seq-1)
				Equal(t, "the first left", Must(successor.Trim(t.Context(), seq)), seq)
				wantCommits(t, openRolling(t, url), seq, seq-1)
				fill(t, successor, seq, seq)
				if seal() == nil {
					t.Error("a late seal landed")
				}
				Must(successor.Trim(t.Context(), seq))
				Equal(t, "the parts", partsOnServer(t, successor), len(successor.Streams())-1)
				wantCommits(t, openRolling(t, url), seq, seq)
			})
		}
	}
}

func TestALostHeadIsRefusedUntilAccepted(t *testing.T) {
	url := startServer(t)
	j := openRolling(t, url)
	fill(t, j, 1, 8)
	Check(j.js.DeleteStream(t.Context(), j.head().stream()))
	if _, _, err := j.Bounds(t.Context()); !errors.As(err, new(*LostError)) {
		t.Errorf("the writer's bounds gave %v", err)
	}

	// The seal shows the loss even to a witness that knew nothing.
	cfg := rolling
	cfg.Witness = NewWitness(j.js, WitnessConfig{Name: "test", Bucket: "none", Dir: t.TempDir()})
	defer cfg.Witness.Close()
	j = Must(Open(t.Context(), j.js, cfg))
	wantCommits(t, j, 1, 6)
	if lost, ok := errors.AsType[*LostError](j.Verify(t.Context())); !ok || lost.From != 7 {
		t.Fatalf("verifying gave %v", lost)
	}
	Check(Accept(t.Context(), cfg.Witness))
	j = Must(Open(t.Context(), j.js, cfg))
	Check(j.Verify(t.Context()))
	fill(t, j, 7, 11)
	wantCommits(t, openRolling(t, url), 1, 11)

	// The witness still counts, although the head is newer than its mark's first look at the journal.
	cfg.Witness.note(j.markAt(12))
	if err := Must(Open(t.Context(), j.js, cfg)).Verify(t.Context()); !errors.As(err, new(*LostError)) {
		t.Errorf("verifying a journal that lacks commit 12 gave %v", err)
	}
}

func TestPartsOfAnEarlierLifeAreRefused(t *testing.T) {
	j := openRolling(t, startServer(t))
	fill(t, j, 1, 5)
	// This is what restoring a snapshot of the base from before its seal leaves.
	Check(j.js.DeleteStream(t.Context(), j.base.stream()))
	Must(j.js.CreateStream(t.Context(), j.base.info.Load().Config))
	if _, err := Open(t.Context(), j.js, rolling); !errors.As(err, new(*UnsafeError)) {
		t.Errorf("opening gave %v", err)
	}
	Check(j.Destroy(t.Context()))
	Equal(t, "the parts", partsOnServer(t, j), 0)
}

func TestRollingNeedsLimitsAndPermissionsThatAllowIt(t *testing.T) {
	const oneBucket = `"$JS.API.INFO", "$JS.API.STREAM.NAMES", "$KV.natsched-jobs-test.>", "$JS.API.*.*.KV_natsched-jobs-test", "$JS.API.STREAM.MSG.GET.KV_natsched-jobs-test"`
	const rolls = `"$KV.*.log.*", "$JS.API.STREAM.*.*", "$JS.API.STREAM.MSG.GET.*", "$JS.API.DIRECT.GET.*"`
	user := func(publish ...string) string {
		return `authorization { users: [{ user: u, password: p, permissions: { publish: [` + strings.Join(publish, ",") + `] }}]}`
	}
	for name, c := range map[string]struct {
		config string
		parts  int
	}{
		"one bucket":   {user(oneBucket), 0},
		"any bucket":   {user(oneBucket, rolls), 1},
		"few streams":  {`accounts { A { jetstream { max_streams: 100 }, users: [{ user: u, password: p }] }}`, 0},
		"a byte limit": {`accounts { A { jetstream { max_file: 100MB, max_bytes_required: true }, users: [{ user: u, password: p }] }}`, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := filepath.Join(t.TempDir(), "nats.conf")
			Check(os.WriteFile(file, []byte(c.config), 0o600))
			server := Must(embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: t.TempDir(), ConfigFile: file, NoSync: true, Logger: rolling.Logger}))
			t.Cleanup(server.Shutdown)
			j := openRolling(t, strings.Replace(server.URL(), "//", "//u:p@", 1))
			fill(t, j, 1, 11)
			Must(j.Trim(t.Context(), 11))
			wantCommits(t, j, 11, 11)
			Equal(t, "the parts", partsOnServer(t, j), c.parts)
		})
	}
}

// The server's state file is what spares it from reading a stream after a crash.
func TestTheServerSavesTheStateOfASealedPart(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	server := Must(embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: store, NoSync: true, Logger: rolling.Logger}))
	t.Cleanup(server.Shutdown)
	j := openRolling(t, server.URL())
	fill(t, j, 1, 7)
	Equal(t, "the buckets", len(j.Streams()), 3)
	if _, err := os.Stat(filepath.Join(store, "jetstream", "$G", "streams", j.Streams()[1], "msgs", "index.db")); err != nil {
		t.Error(err)
	}
}
