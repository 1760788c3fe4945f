package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/crontab"
	"github.com/natsched/natsched/cmd/internal/jobfile"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply [FILE]",
		Short: "Make a set of jobs, calendars and runners equal to a file",
		Long: `Make a named set equal to a YAML file, or standard input, and print the difference.

  set: billing
  jobs:
    - id: nightly
      target: billing.close
      cron: 0 2 * * *
      payload_text: close the day

The file may also hold calendars and runners. All of it is checked first. What has
not changed is left alone, and only what this set had before is removed.

With --from-crontab the input is a crontab. Its YAML is printed, and nothing is applied.`,
		Example: `  natsched apply billing.yaml --dry-run
  crontab -l | natsched apply --from-crontab > cron.yaml`,
		Args: takes(0, 1),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only print the difference")
	allowEmpty := cmd.Flags().Bool("allow-empty", false, "let a set with no jobs remove all that it had")
	binary := cmd.Flags().Bool("binary", false, binaryUsage)
	fromCrontab := cmd.Flags().Bool("from-crontab", false, "print the YAML for a crontab")
	var options crontab.Options
	cmd.Flags().StringVar(&options.Set, "set", "cron", "with --from-crontab, the `name` of the set")
	cmd.Flags().StringVar(&options.Target, "target", "cron.run", "with --from-crontab, the `subject` that gets the commands")
	cmd.Flags().StringVar(&options.Zone, "zone", "Local", "with --from-crontab, the `name` of the time zone where no CRON_TZ gives one")
	cmd.Flags().BoolVar(&options.System, "system", false, "with --from-crontab, each entry names a user, as in /etc/crontab")

	withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		input, err := s.open(ctx, args)
		if err != nil {
			return err
		}
		defer input.Close()
		file, err := jobfile.ReadSet(input, *binary)
		if err != nil {
			return err
		}
		file.DryRun, file.AllowEmpty = *dryRun, *allowEmpty
		applied, err := s.client.Apply(ctx, file.Set)
		if err != nil {
			return file.Locate(err)
		}
		return s.applied(applied, file.Set)
	})
	connected := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *fromCrontab {
			return convertCrontab(cmd, args, options)
		}
		for _, name := range []string{"set", "target", "zone", "system"} {
			if cmd.Flags().Changed(name) {
				return usageError(cmd, fmt.Errorf("--%s applies only with --from-crontab: leave it out", name))
			}
		}
		return connected(cmd, args)
	}
	cmd.MarkFlagsMutuallyExclusive("from-crontab", "json")
	return cmd
}

func convertCrontab(cmd *cobra.Command, args []string, options crontab.Options) (err error) {
	if options.Zone, err = resolveLocal(options.Zone); err != nil {
		return err
	}
	sample := payload.Set{Name: options.Set, Jobs: []payload.Spec{{ID: "any", Target: options.Target, Zone: options.Zone, Immediate: true}}}
	if err := sample.Validate(); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "jobs[0]: "))
	}
	options.Set = sample.Name
	if len(args) > 0 && !cmd.Flags().Changed("system") {
		options.System = args[0] == "/etc/crontab" || strings.HasPrefix(args[0], "/etc/cron.d/")
	}
	p := printer{cmd: cmd}
	input, err := p.open(cmd.Context(), args)
	if err != nil {
		return err
	}
	defer input.Close()
	converted, err := crontab.Convert(input, options)
	if err != nil {
		return err
	}
	for _, warning := range converted.Warnings {
		p.remark("%s", warning)
	}
	_, err = cmd.OutOrStdout().Write(converted.YAML)
	return err
}

var actionSigns = map[payload.Action]string{payload.ActionAdded: "+", payload.ActionChanged: "~", payload.ActionRemoved: "-", payload.ActionEnded: "."}

func (p *printer) applied(applied payload.Applied, set payload.Set) error {
	if !p.json {
		for _, d := range applied.Differences {
			if err := p.result(nil, "%s %s %s%s", actionSigns[d.Action], d.Kind, d.Name, describeDifference(d)); err != nil {
				return err
			}
		}
	}
	if applied.Unlisted > 0 {
		p.remark("%d more are not listed.", applied.Unlisted)
	}
	if applied.Paused > 0 {
		p.remark("The set has %s, which only resume lets fire: natsched resume --tag %s", show.Count(applied.Paused, "paused job"), payload.SetTag(set.Name))
	}
	counts := fmt.Sprintf("%d added, %d changed, %d removed, %d unchanged", applied.Added, applied.Changed, applied.Removed, applied.Unchanged)
	if applied.Ended > 0 {
		counts += fmt.Sprintf(", %d ended", applied.Ended)
	}
	if set.DryRun {
		return p.result(applied, "Would apply set %s: %s.", set.Name, counts)
	}
	return p.result(applied, "Applied set %s: %s.", set.Name, counts)
}

func describeDifference(d payload.Difference) string {
	if d.Action == payload.ActionEnded {
		return ": not added, since it has ended or its time has passed"
	}
	var fields []string
	for _, f := range d.Fields {
		if f.From == f.To {
			fields = append(fields, string(f.Field)) // Its values are not shown.
		} else {
			fields = append(fields, fmt.Sprintf("%s %s -> %s", f.Field, cmp.Or(f.From, "(none)"), cmp.Or(f.To, "(none)")))
		}
	}
	if len(fields) == 0 {
		return ""
	}
	return ": " + strings.Join(fields, "; ")
}
