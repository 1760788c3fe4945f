package jobfile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// setting is a line that holds a calendar or a runner. It comes before the jobs that depend on it.
type setting struct {
	Calendar *payload.Calendar `json:"set_calendar,omitempty"`
	Runner   *payload.Runner   `json:"register,omitempty"`

	checkJob func(payload.Spec, time.Time) error // This is a calendar's.
}

func (s setting) String() string {
	if s.Calendar != nil {
		return "calendar " + payload.Quote(s.Calendar.Name)
	}
	return "runner " + payload.Quote(s.Runner.Target)
}

// settingsOf leaves out the subjects that have only been learned to confirm.
func settingsOf(ctx context.Context, c *client.Client) (all []setting, _ error) {
	calendars, err := c.Calendars(ctx)
	if err != nil {
		return nil, err
	}
	for _, calendar := range calendars {
		calendar.Jobs, calendar.Warning = 0, ""
		all = append(all, setting{Calendar: &calendar})
	}
	runners, err := c.Runners(ctx)
	for _, runner := range runners {
		if runner.RunnerLoad = (payload.RunnerLoad{}); !runner.Learned {
			all = append(all, setting{Runner: &runner})
		}
	}
	return all, err
}

func writeSettings(ctx context.Context, c *client.Client, w io.Writer) error {
	all, err := settingsOf(ctx, c)
	for i := 0; i < len(all) && err == nil; i++ {
		err = show.JSON(w, all[i])
	}
	return err
}

// readSetting gives nil for a line that holds something else.
func readSetting(text []byte) (*setting, error) {
	var probe struct {
		Calendar json.RawMessage `json:"set_calendar"`
		Runner   json.RawMessage `json:"register"`
	}
	mayBe := bytes.Contains(text, []byte(`"set_calendar"`)) || bytes.Contains(text, []byte(`"register"`))
	switch {
	case !mayBe || json.Unmarshal(text, &probe) != nil:
	case probe.Calendar != nil && probe.Runner != nil:
		return nil, payload.Errorf(payload.CodeInvalidRequest, "a calendar and a runner share the line: give each its own")
	case probe.Calendar != nil:
		s := &setting{Calendar: new(payload.Calendar)}
		err := payload.Decode(probe.Calendar, s.Calendar)
		if err == nil {
			s.checkJob, err = scheduler.CalendarCheck(*s.Calendar)
		}
		return s, err
	case probe.Runner != nil:
		s := &setting{Runner: new(payload.Runner)}
		return s, cmp.Or(payload.Decode(probe.Runner, s.Runner), s.Runner.Validate())
	}
	return nil, nil
}

// store treats a setting whose name is taken as IfExists says.
func (m Importer) store(ctx context.Context, s setting) error {
	keeps, err := m.keeps(ctx, s)
	switch {
	case keeps || err != nil:
	case s.Calendar != nil:
		_, err = m.Client.SetCalendar(ctx, *s.Calendar)
	default:
		_, err = m.Client.Register(ctx, *s.Runner, s.Runner.Whole().Clear...)
	}
	return err
}

func (m Importer) keeps(ctx context.Context, s setting) (bool, error) {
	if cmp.Or(m.IfExists, payload.IfExistsReplace) == payload.IfExistsReplace {
		return false, nil
	}
	all, err := settingsOf(ctx, m.Client)
	exists := slices.ContainsFunc(all, s.hasNameOf)
	if exists && m.IfExists == payload.IfExistsFail {
		err = payload.Errorf(payload.CodeExists, "%s exists: let --if-exists be replace or keep", s)
	}
	return exists, err
}

func (s setting) hasNameOf(other setting) bool {
	if s.Calendar != nil {
		return other.Calendar != nil && other.Calendar.Name == s.Calendar.Name
	}
	return other.Runner != nil && other.Runner.Target == s.Runner.Target
}
