package payload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"
)

// The lists of a [Set], as a refusal names them: "runners[2]: …".
const (
	ListJobs      = "jobs"
	ListCalendars = "calendars"
	ListRunners   = "runners"
)

// FieldSet names a set.
const FieldSet Field = "set"

const setTagPrefix = "set:"

// SetTag is the tag that every job of a set has.
func SetTag(name string) string { return setTagPrefix + name }

// SetOf is the name of the set that a job's tags put it in, or empty.
func SetOf(tags []string) string {
	for _, tag := range tags {
		if name, ok := strings.CutPrefix(tag, setTagPrefix); ok {
			return name
		}
	}
	return ""
}

// Set declares all the jobs, calendars and runners that go by one name. Applying
// it adds and changes these, and removes any others that the set had.
type Set struct {
	Name      string     `json:"set"`
	Jobs      []Spec     `json:"jobs,omitempty"` // Each needs an id.
	Calendars []Calendar `json:"calendars,omitempty"`
	Runners   []Runner   `json:"runners,omitempty"`

	DryRun     bool `json:"dry_run,omitempty"`     // only tell the difference
	AllowEmpty bool `json:"allow_empty,omitempty"` // lets a set with no jobs remove those that it had

	// A set that is too large for one message is applied in parts, each with all the calendars and runners.
	// A part speaks only for the job ids from FromID up to but not including BeforeID. An empty end is open.
	FromID   string `json:"from_id,omitempty"`
	BeforeID string `json:"before_id,omitempty"`
}

// UnmarshalJSON says which job, calendar or runner is at fault.
func (s *Set) UnmarshalJSON(data []byte) error {
	var raw struct {
		Name       string            `json:"set"`
		Jobs       []json.RawMessage `json:"jobs"`
		Calendars  []json.RawMessage `json:"calendars"`
		Runners    []json.RawMessage `json:"runners"`
		DryRun     bool              `json:"dry_run"`
		AllowEmpty bool              `json:"allow_empty"`
		FromID     string            `json:"from_id"`
		BeforeID   string            `json:"before_id"`
	}
	if err := Decode(data, &raw); err != nil {
		return err
	}
	*s = Set{Name: raw.Name, DryRun: raw.DryRun, AllowEmpty: raw.AllowEmpty, FromID: raw.FromID, BeforeID: raw.BeforeID}
	var errs [3]error
	s.Jobs, errs[0] = decodeJobs[Spec](raw.Jobs)
	s.Calendars, errs[1] = decodeList[Calendar](ListCalendars, raw.Calendars)
	s.Runners, errs[2] = decodeList[Runner](ListRunners, raw.Runners)
	return cmp.Or(errs[:]...)
}

func decodeList[T any](list string, raw []json.RawMessage) ([]T, error) {
	items := make([]T, len(raw))
	for i := range raw {
		if err := Decode(raw[i], &items[i]); err != nil {
			return nil, InList(list, i, err)
		}
	}
	return items, nil
}

// InList says that a refusal is about the item at an index of a request's list.
func InList(list string, index int, err error) *Error {
	return AsError(err, CodeInvalidRequest).Within(fmt.Sprintf("%s[%d]", list, index))
}

// Covers reports whether a job's id is among those that the request speaks for.
func (s *Set) Covers(id string) bool { return s.FromID <= id && (s.BeforeID == "" || id < s.BeforeID) }

// Validate checks what can be told without a scheduler. It tidies the items, and marks each as the set's.
func (s *Set) Validate() error {
	if s.Name = strings.TrimSpace(s.Name); s.Name == "" {
		return Invalid(FieldSet, "is missing: give the set a name, such as billing")
	}
	if err := checkSetName(s.Name); err != nil {
		return err
	}
	if len(s.Jobs)+len(s.Calendars)+len(s.Runners) == 0 && !s.AllowEmpty {
		return Errorf(CodeInvalidRequest, "set %s is empty: declare something, or give allow_empty (--allow-empty) to remove all that it has", Quote(s.Name))
	}
	return cmp.Or(
		claimEach(ListCalendars, "name", s.Calendars, s.claimCalendar),
		claimEach(ListRunners, FieldTarget, s.Runners, s.claimRunner),
		claimEach(ListJobs, FieldID, s.Jobs, s.claimJob),
	)
}

func checkSetName(name string) error {
	if name != "" && !tenantName.MatchString(name) {
		return Invalid(FieldSet, "%s is not a set's name: use up to 64 letters, digits, hyphens and underscores", Quote(name))
	}
	return nil
}

// claimEach refuses two items of one name.
func claimEach[T any](list string, key Field, items []T, claim func(*T) (name string, err error)) error {
	seen := make(map[string]bool, len(items))
	for i := range items {
		name, err := claim(&items[i])
		if err == nil && seen[name] {
			err = Invalid(key, "%s is that of an earlier one too: give each its own", Quote(name))
		}
		if err != nil {
			return InList(list, i, err)
		}
		seen[name] = true
	}
	return nil
}

func (s *Set) claimCalendar(c *Calendar) (string, error) {
	c.Set = s.Name
	_, err := c.Parse()
	return c.Name, err
}

func (s *Set) claimRunner(r *Runner) (string, error) {
	r.Set = s.Name
	err := r.Validate()
	return r.Target, err
}

func (s *Set) claimJob(job *Spec) (string, error) {
	if err := job.Validate(); err != nil {
		return "", err
	}
	own := SetTag(s.Name)
	tags := slices.DeleteFunc(slices.Clone(job.Tags), func(tag string) bool { return tag == own })
	switch {
	case job.ID == "":
		return "", Invalid(FieldID, "is missing: each job of a set needs one, by which it is found again")
	case !s.Covers(job.ID):
		return "", Invalid(FieldID, "%s is outside from_id and before_id: send it in another part", Quote(job.ID))
	case job.IfExists != "" || job.RequestID != "":
		return "", Invalid(FieldIfExists, "and a request id apply to add, not to a set: leave them out")
	case SetOf(tags) != "":
		return "", Invalid(FieldTags, "hold %s, which marks the jobs of another set: leave it out", Quote(SetTag(SetOf(tags))))
	case len(tags) >= MaxTags:
		return "", Invalid(FieldTags, "are over %d, and the set needs one for itself: give fewer", MaxTags-1)
	}
	job.Tags = append(tags, own)
	return job.ID, cmp.Or(tidyTags(job), job.CheckOptions())
}

// Applied tells how a tenant differed from a set. Each count covers jobs, calendars and runners.
type Applied struct {
	Added     int `json:"added"`
	Changed   int `json:"changed"`
	Removed   int `json:"removed"`
	Unchanged int `json:"unchanged"`
	Ended     int `json:"ended"` // These jobs have had their last firing, or its time has passed, so they were not added.
	// Paused counts the jobs that are paused although the set does not say so. They stay so until they are resumed.
	Paused int `json:"paused,omitempty"`

	Differences []Difference `json:"differences"`
	Unlisted    int          `json:"unlisted,omitempty"` // So many more would not fit in the reply.
}

// Action is what applying a set does about one item.
type Action string

// An item that is unchanged is not listed.
const (
	ActionAdded   Action = "added"
	ActionChanged Action = "changed"
	ActionRemoved Action = "removed"
	ActionEnded   Action = "ended"
)

// ItemKind tells apart what a set holds.
type ItemKind string

// Each has its list in a [Set].
const (
	KindJob      ItemKind = "job"
	KindCalendar ItemKind = "calendar"
	KindRunner   ItemKind = "runner"
)

// Difference is one item that was not as the set declares it.
type Difference struct {
	Action Action        `json:"action"`
	Kind   ItemKind      `json:"kind"`
	Name   string        `json:"name"` // an id, a name or a target
	Fields []FieldChange `json:"fields,omitempty"`
}

// FieldChange is one field of a changed item. It gives no values for headers and a payload, and hides a callback's credentials.
type FieldChange struct {
	Field Field  `json:"field"`
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
}
