package main

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/bench"
	"github.com/natsched/natsched/cmd/internal/dial"
	"github.com/natsched/natsched/cmd/internal/show"
)

func benchCommand() *cobra.Command {
	var cfg bench.Config
	var settings dial.Settings
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "bench [SCENARIO...]",
		Short: "Measure natsched beside nats-server's own schedules",
		Long: `Measure natsched, with fsync on, beside nats-server's own message schedules.

It starts both on loopback, each in its own process, checks that every job
arrives, and prints each measure's median, spread and ratio. With no scenario
it runs the first six, which takes several minutes.

Scenarios: ` + strings.Join(bench.Scenarios(), ", ") + `.
Some of the later ones need 4 GB of memory and 7 GB of disk.

With --server or --context it loads that scheduler instead. It uses subjects of
its own, removes its jobs afterwards, and touches no others.`,
		Example: `  natsched bench
  natsched bench accept burst --runs 1
  natsched bench --server nats://127.0.0.1:4222 --scale 0.1`,
		ValidArgs: bench.Scenarios(),
		RunE: func(cmd *cobra.Command, scenarios []string) (err error) {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			cfg.Scenarios, cfg.Progress = scenarios, cmd.ErrOrStderr()
			if cfg.Program, err = os.Executable(); err != nil {
				return err
			}
			// A variable that happens to be set is no reason to load a server.
			if cmd.Flags().Changed("server") || cmd.Flags().Changed("context") {
				if cfg.Server, err = connect(cmd, &settings); err != nil {
					return err
				}
				defer cfg.Server.Close()
				cfg.Prefix = cmp.Or(cfg.Prefix, cfg.Tenant+".bench")
			}
			report, err := bench.Run(ctx, cfg)
			if asJSON {
				return errors.Join(err, show.JSON(cmd.OutOrStdout(), report))
			}
			if cfg.Scale != 1 && len(report.Rows) > 0 {
				cmd.PrintErrf("Every count of jobs below was multiplied by %g; the targets are for the full counts.\n", cfg.Scale)
			}
			return errors.Join(err, report.Print(cmd.OutOrStdout()))
		},
	}
	bindConnection(cmd, &settings)
	bindTenant(cmd, &cfg.Tenant)
	flags := cmd.Flags()
	flags.IntVar(&cfg.Runs, "runs", 3, "how many times to measure each")
	flags.Float64Var(&cfg.Scale, "scale", 1, "`factor` on every count of jobs")
	flags.StringVar(&cfg.Dir, "dir", "", "`directory` for the stores, on the disk to be measured (default: the temporary one)")
	flags.StringVar(&cfg.Prefix, "prefix", "", "with --server, the `subject` under which jobs are delivered (default TENANT.bench)")
	flags.BoolVar(&asJSON, "json", false, "print every sample as JSON")
	return cmd
}

func benchNodeCommand() *cobra.Command {
	return &cobra.Command{
		Use:    bench.NodeVerb + " CONFIG",
		Hidden: true,
		Args:   takes(1, 1),
		RunE:   func(cmd *cobra.Command, args []string) error { return bench.RunNode(args[0], cmd.InOrStdin()) },
	}
}
