package sets

import (
	"cmp"
	"context"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// planCalendars gives the names of those that the set has and no longer declares.
func (p *plan) planCalendars(ctx context.Context, members map[string]member) (leftovers []string, _ error) {
	stored := new(core.Calendars)
	if err := p.Queries.Read(ctx, stored); err != nil {
		return nil, err
	}
	p.calendars = timing.Calendars{}
	for i, declared := range p.set.Calendars {
		var old payload.Calendar
		if c := stored.Compiled[declared.Name]; c != nil {
			old = c.Declared
		}
		compiled, err := calendar.Declare(declared)
		if err = cmp.Or(err, p.checkOwner(payload.KindCalendar, old.Name, old.Set)); err != nil {
			return nil, payload.InList(payload.ListCalendars, i, err)
		}
		p.calendars[declared.Name] = compiled
		if p.noteDeclared(payload.KindCalendar, declared.Name, old.Name != "", calendarChanges(old, compiled.Declared)) {
			p.then(&core.SetCalendar{Calendar: compiled})
		}
	}
	for _, old := range stored.Reply.Calendars {
		switch {
		case p.calendars[old.Name] != nil:
		case !p.isOwn(old.Set):
			p.calendars[old.Name] = stored.Compiled[old.Name]
		default:
			if others := old.Jobs - usersOf(old.Name, members); others > 0 {
				return nil, payload.Errorf(payload.CodeConflict,
					"calendar %s would be removed, and jobs outside the set use it (%d): keep it in the set, or change those jobs first", payload.Quote(old.Name), others)
			}
			leftovers = append(leftovers, old.Name)
		}
	}
	return leftovers, nil
}

func usersOf(calendar string, members map[string]member) (users int) {
	for _, m := range members {
		if m.calendar == calendar {
			users++
		}
	}
	return users
}

// planRunners gives the targets of those that the set has and no longer declares.
func (p *plan) planRunners(ctx context.Context) (leftovers []string, _ error) {
	stored := new(core.Runners)
	if err := p.Queries.Read(ctx, stored); err != nil {
		return nil, err
	}
	registered := map[string]payload.Runner{}
	for _, runner := range stored.Reply.Runners {
		if !runner.Learned {
			registered[runner.Target] = runner
		}
	}
	for i, declared := range p.set.Runners {
		old, exists := registered[declared.Target]
		if err := p.checkOwner(payload.KindRunner, old.Target, old.Set); err != nil {
			return nil, payload.InList(payload.ListRunners, i, err)
		}
		if p.noteDeclared(payload.KindRunner, declared.Target, exists, runnerChanges(old, declared)) {
			p.then(&core.Register{Registration: declared.Whole()})
		}
		delete(registered, declared.Target)
	}
	for target, runner := range registered {
		if p.isOwn(runner.Set) {
			leftovers = append(leftovers, target)
		}
	}
	slices.Sort(leftovers)
	return leftovers, nil
}
