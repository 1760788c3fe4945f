package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/payload"
)

var errHalfRange = errors.New("a range needs both --from and --to: give both")

// selectionFlags pick the jobs that a verb acts on.
type selectionFlags struct {
	filterFlags
	cmd        *cobra.Command
	at, firing string
	all        bool
	state      payload.State
	atMost     func() *int
}

func bindSelection(cmd *cobra.Command) *selectionFlags {
	f := &selectionFlags{cmd: cmd, atMost: bindAtMost(cmd)}
	f.bind(cmd)
	cmd.Flags().StringVar(&f.at, "at", "", "the jobs due at exactly this `time`")
	cmd.Flags().BoolVar(&f.all, "all", false, "all of them, or all that the other flags leave")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return f
}

func (f *selectionFlags) bindFiring() {
	f.cmd.Flags().StringVar(&f.firing, "firing", "", "the dead firing with this `id`")
}

// selections reads the flags, and readies the session for what they select.
func (s *session) selections(ctx context.Context, flags *selectionFlags, ids []string) ([]payload.Selection, error) {
	selections, err := flags.read(ids)
	if err == nil && len(ids) == 0 && flags.firing == "" {
		err = s.allowForBacklog(ctx)
	}
	return selections, err
}

// read returns a selection for each id, or the one that the flags describe. All
// are checked before any is used.
func (f *selectionFlags) read(ids []string) (selections []payload.Selection, err error) {
	base := payload.Selection{Firing: f.firing, All: f.all, Target: f.target, Tag: string(f.tag), State: f.state, AtMost: f.atMost()}
	if f.firing != "" && f.state == "" {
		base.State = payload.StateDead
	}
	if base.From, base.To, err = f.span(); err != nil {
		return nil, err
	}
	if base.At, err = readTime(f.cmd, "at", f.at, f.zone.location, time.Now()); err != nil {
		return nil, err
	}
	ways := 0
	for _, given := range []bool{len(ids) > 0, f.firing != "", f.at != "", f.from != "" || f.to != "", f.all} {
		if given {
			ways++
		}
	}
	switch {
	case ways > 1, ways == 0 && f.tag == "":
		return nil, usageError(f.cmd, errors.New("say which ones in exactly one way: by id, --at, --from with --to, or --all; or else by --tag"))
	case len(ids) > 1 && base.AtMost != nil:
		return nil, usageError(f.cmd, errors.New("--at-most guards one selection, and each id is one: leave it out"))
	case base.From.IsZero() != base.To.IsZero():
		return nil, errHalfRange
	case len(ids) == 0:
		err := base.Validate()
		return []payload.Selection{base}, err
	}
	seen := map[string]bool{}
	for _, base.ID = range ids {
		if err := payload.CheckID(strings.TrimSpace(base.ID)); err != nil {
			return nil, err
		}
		if err := base.Validate(); err != nil {
			return nil, err
		}
		// An id that is named twice must not be shifted twice.
		if !seen[base.ID] {
			selections, seen[base.ID] = append(selections, base), true
		}
	}
	return selections, nil
}
