package sim

import (
	"flag"
	"io"
	"os"
	"slices"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "run only this seed")
	firstSeed = flag.Uint64("from", 1, "the first seed to run")
	faults    = flag.Int("faults", 10_000, "run seeds until so many faults have been injected")
	trace     = flag.Bool("print", false, "print what happens")
)

func run(t *testing.T, seed uint64) Report {
	t.Helper()
	var out io.Writer
	if *trace {
		out = os.Stdout
	}
	report, err := Run(seed, out)
	if err != nil {
		t.Fatalf("seed %d, %v\nreplay it with: go test ./scheduler/internal/sim -run TestSimulation -seed %d -print", seed, err, seed)
	}
	return report
}

func TestSimulation(t *testing.T) {
	if *onlySeed != 0 {
		t.Logf("%+v", run(t, *onlySeed))
		return
	}
	var sum Report
	seed := *firstSeed
	for ; sum.Faults.Total() < *faults; seed++ {
		r := run(t, seed)
		sum.Steps, sum.Commits, sum.Answers, sum.Firings = sum.Steps+r.Steps, sum.Commits+r.Commits, sum.Answers+r.Answers, sum.Firings+r.Firings
		sum.Compactions, sum.Checkpoints, sum.Audits = sum.Compactions+r.Compactions, sum.Checkpoints+r.Checkpoints, sum.Audits+r.Audits
		sum.Inherited, sum.Interrupts, sum.Batches = sum.Inherited+r.Inherited, sum.Interrupts+r.Interrupts, sum.Batches+r.Batches
		for kind, n := range r.Faults {
			sum.Faults[kind] += n
		}
	}
	t.Logf("%d seeds, %d steps, %d commits, %d answers, %d firings, %d inherited, %d interrupts, %d atomic batches, %d compactions, %d checkpoints, %d audits, %d faults:\n%v",
		seed-*firstSeed, sum.Steps, sum.Commits, sum.Answers, sum.Firings, sum.Inherited, sum.Interrupts, sum.Batches, sum.Compactions, sum.Checkpoints, sum.Audits, sum.Faults.Total(), sum.Faults)
	if *faults >= 10_000 && (slices.Contains(sum.Faults[:], 0) || min(sum.Firings, sum.Compactions, sum.Checkpoints, sum.Audits) < 100 || min(sum.Inherited, sum.Interrupts, sum.Batches) == 0) {
		t.Error("the simulation has left a kind of fault or of work almost untried")
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	hashes := map[uint32]bool{}
	for seed := range uint64(3) {
		first := run(t, seed+1)
		Equal(t, "the second run", run(t, seed+1), first)
		hashes[first.Hash] = true
	}
	Equal(t, "different traces", len(hashes), 3)
}
