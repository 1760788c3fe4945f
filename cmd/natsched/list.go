package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

// rowLimit is the --limit of a listing. A person gets a screen or two unless they
// ask for more; a script gets everything.
type rowLimit struct{ rows uint }

func (l *rowLimit) bind(cmd *cobra.Command) {
	cmd.Flags().UintVar(&l.rows, "limit", 0, "print at most this `number` of rows; 0 is all (default 100, or all with --json)")
}

// of returns the most rows to print, zero for all, and the page size that tells if there are more.
func (l *rowLimit) of(s *session) (rows, page int) {
	if !s.json && !s.cmd.Flags().Changed("limit") {
		l.rows = payload.DefaultPage
	}
	if l.rows == 0 || l.rows >= payload.MaxPage {
		return int(l.rows), payload.MaxPage
	}
	return int(l.rows), int(l.rows) + 1
}

func bindState(cmd *cobra.Command, state *payload.State) {
	cmd.Flags().StringVar((*string)(state), "state", "", "only this `state`: pending, running, held, retrying, paused, or dead for dead firings")
	completeWords(cmd, "state", payload.States()...)
}

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List jobs by when they next go out",
		Example: `  natsched ls --from now --to +1h --target 'orders.>'
  natsched ls --state dead`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var query payload.ListQuery
	var filter filterFlags
	var limit rowLimit
	filter.bind(cmd)
	limit.bind(cmd)
	bindState(cmd, &query.State)
	cmd.Flags().StringVar(&query.Search, "search", "", "only ids that hold this `text`")

	return withSession(cmd, func(ctx context.Context, s *session, _ []string) (err error) {
		if query.From, query.To, err = filter.span(); err != nil {
			return err
		}
		var most int
		most, query.Limit = limit.of(s)
		query.Target, query.Tag = filter.target, string(filter.tag)
		if err := query.Validate(); err != nil {
			return err
		}
		if err := s.allowForBacklog(ctx); err != nil {
			return err
		}
		table := s.table("ID", "TARGET", "STATE", "NEXT", "RUNS", "SCHEDULE", "KEY", "PRIORITY", "TAGS")
		if query.State == payload.StateDead {
			table = s.table("ID", "TARGET", "DUE", "FIRING", "LAST ERROR")
		}
		rows := 0
		for job, err := range s.client.List(ctx, query) {
			if err != nil {
				return errors.Join(err, table.Flush())
			}
			if rows++; most > 0 && rows > most {
				defer s.remark("Only the first %d are shown; --limit 0 shows all.", most)
				break
			}
			due := show.Time(job.Next.Time, filter.zone.location)
			cells := []string{
				job.ID, job.Target, string(job.State), due, strconv.FormatInt(job.Runs, 10), describeSchedule(job.Spec),
				job.Key, unlessZero(job.Priority), job.Get(payload.FieldTags),
			}
			if query.State == payload.StateDead {
				cells = []string{job.ID, job.Target, due, job.Firing, job.LastError}
			}
			if err := s.row(table, job, cells...); err != nil {
				return err
			}
		}
		return s.endTable(table, "No jobs.")
	})
}

func getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get ID",
		Short: "Show a job",
		Example: `  natsched get order-7
  natsched get order-7 --raw > payload.bin`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var ref payload.Ref
	var zone zoneFlag
	zone.bind(cmd)
	cmd.Flag("zone").Usage = "IANA time zone of the times shown (default: the job's)"
	cmd.Flags().StringVar(&ref.Firing, "firing", "", "show the dead firing with this `id`, in place of a job")
	raw := cmd.Flags().Bool("raw", false, "print only the payload, byte for byte")

	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		if (len(args) == 0) == (ref.Firing == "") {
			return usageError(cmd, errors.New("give either a job's id or --firing"))
		}
		if *raw && s.json {
			return usageError(cmd, errors.New("--raw and --json are both given: keep one"))
		}
		if len(args) > 0 {
			ref.ID = args[0]
		}
		if *raw {
			data, err := s.client.Payload(ctx, ref)
			if err != nil {
				return err
			}
			if _, err := cmd.OutOrStdout().Write(data); err != nil {
				return fmt.Errorf("write the payload: %w", err)
			}
			return nil
		}
		job, err := s.client.Lookup(ctx, ref)
		if err != nil {
			return err
		}
		return s.job(job, zone.location)
	})
}
