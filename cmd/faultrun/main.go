// Faultrun checks natsched's promises on a cluster under faults. Run it from a
// checkout, on Linux; docs/performance.md describes it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/natsched/natsched/cmd/internal/faultrun"
)

func main() {
	faultrun.BecomeChildIfAsked()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "faultrun:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	cfg := faultrun.Config{Progress: os.Stderr}
	flag.Uint64Var(&cfg.Seed, "seed", 1, "fixes the order of the faults and each job's requests")
	flag.IntVar(&cfg.Faults, "faults", 10, "how many faults to cause")
	flag.IntVar(&cfg.Preload, "preload", 0, "jobs that stay pending throughout")
	flag.IntVar(&cfg.Rate, "rate", 100, "new jobs a second for the stream; the workers get as many up to 40, and a URL up to 20")
	flag.StringVar(&cfg.Natsched, "natsched", "", "the `program` to check (default: built from this checkout)")
	flag.Func("kinds", fmt.Sprint("`kinds` of fault, separated by commas (default: all of ", faultrun.Kinds(), ")"), func(list string) (err error) {
		cfg.Kinds, err = faultrun.ParseKinds(list)
		return err
	})
	keep := flag.Bool("keep", false, "keep the logs and stores of a run that passes too")
	if flag.Parse(); flag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag: see -help", flag.Arg(0))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if cfg.Dir, err = os.MkdirTemp("", "natsched-faultrun-"); err != nil {
		return err
	}
	if err = check(ctx, cfg); err != nil || *keep {
		fmt.Fprintln(os.Stderr, "Logs and stores are in", cfg.Dir)
		return err
	}
	return os.RemoveAll(cfg.Dir)
}

func check(ctx context.Context, cfg faultrun.Config) (err error) {
	if cfg.Natsched == "" {
		if cfg.Natsched, err = faultrun.Build(ctx, cfg.Dir); err != nil {
			return err
		}
	}
	report, err := faultrun.Run(ctx, cfg)
	if err != nil {
		return err
	}
	if err := report.Print(os.Stdout); err != nil || report.Passed() {
		return err
	}
	return errors.New("the run failed")
}
