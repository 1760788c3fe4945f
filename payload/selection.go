package payload

import (
	"cmp"
	"strings"
	"time"
)

// Selection picks jobs by exactly one of ID, Firing, At, From with To, and All, or by Tag alone.
// Times compare with a job's next time, which includes jitter, and both ends are included.
type Selection struct {
	ID     string `json:"id,omitempty"`
	Firing string `json:"firing,omitempty"` // one firing that stands alone, such as a dead one
	At     Time   `json:"at,omitzero"`
	From   Time   `json:"from,omitzero"`
	To     Time   `json:"to,omitzero"`
	All    bool   `json:"all,omitempty"`

	Target string `json:"target,omitempty"` // This narrows the selection, and may have wildcards.
	State  State  `json:"state,omitempty"`  // This narrows the selection. Only StateDead picks dead firings.
	Tag    string `json:"tag,omitempty"`    // This narrows the selection, or is one.

	// AtMost refuses the request, with nothing changed, if more than so many match.
	AtMost *int `json:"at_most,omitempty"`
}

// ByID selects one job.
func ByID(id string) Selection { return Selection{ID: id} }

// ByTag selects the jobs that have a tag.
func ByTag(tag string) Selection { return Selection{Tag: tag} }

// DueAt selects the jobs next due at t.
func DueAt(t time.Time) Selection { return Selection{At: Time{t}} }

// DueBetween selects the jobs next due from one time to another, both included.
func DueBetween(from, to time.Time) Selection { return Selection{From: Time{from}, To: Time{to}} }

// All selects every job.
func All() Selection { return Selection{All: true} }

// Validate refuses a selection that could pick more than was meant, and tidies it.
func (s *Selection) Validate() error {
	s.ID, s.Firing = strings.TrimSpace(s.ID), strings.TrimSpace(s.Firing)
	ways := 0
	for _, given := range [...]bool{s.ID != "", s.Firing != "", !s.At.IsZero(), !s.From.IsZero() || !s.To.IsZero(), s.All} {
		if given {
			ways++
		}
	}
	if ways > 1 || ways == 0 && s.Tag == "" {
		return Errorf(CodeInvalidRequest, `a selection takes exactly one of "id", "at", "from" with "to", and "all":true, or else a "tag"; this one has %d`, ways)
	}
	if err := cmp.Or(tidyTag(&s.Tag), checkAtMost(s.AtMost)); err != nil {
		return err
	}
	if s.ID != "" {
		if err := CheckID(s.ID); err != nil {
			return err
		}
	}
	if s.From.IsZero() != s.To.IsZero() {
		return errHalfRange
	}
	if err := s.State.tidy(); err != nil {
		return err
	}
	return checkFilter(s.From, s.To, &s.Target)
}

// narrower is a request that acts on more jobs when a field is left out.
type narrower interface{ narrows() }

func (*Selection) narrows()   {}
func (*ReplayQuery) narrows() {}
func (*Hold) narrows()        {}

// refuseEmptyNarrowing keeps a script's unset variable from widening a selection.
func refuseEmptyNarrowing(body []byte) error {
	members, err := parseObject(body)
	if isNull(members[string(FieldTag)]) && scalarText(members[string(FieldID)]) == "" {
		return Invalid(FieldTag, "is null: give a value, or leave it out")
	}
	for _, name := range [...]Field{FieldID, "firing", FieldTarget, FieldState, FieldTag} {
		if value, ok := members.take(name); ok && strings.TrimSpace(scalarText(value)) == "" {
			return Invalid(name, "is empty: give a value, or leave it out")
		}
	}
	return err
}

var errHalfRange = Errorf(CodeInvalidRequest, `a range needs both "from" and "to": give both`)

func checkFilter(from, to Time, target *string) error {
	if !from.IsZero() && !to.IsZero() && to.Before(from.Time) {
		return Errorf(CodeInvalidRequest, `the range is reversed: "from" %s is after "to" %s; swap them`, from, to)
	}
	if *target == "" {
		return nil
	}
	if *target = strings.TrimSpace(*target); IsURL(*target) {
		return checkURL(*target)
	}
	return CheckPattern(*target)
}

// Removal asks to remove a selection.
type Removal struct {
	Selection
	DryRun bool `json:"dry_run,omitempty"` // only count
	// Interrupt also cancels the handlers and callbacks that are running for these jobs.
	Interrupt bool `json:"interrupt,omitempty"`
	// Revision, if given with an id, refuses the removal of a job that has changed since.
	Revision int64 `json:"revision,omitempty"`
}

// Validate checks and tidies the removal.
func (r *Removal) Validate() error {
	if r.Revision != 0 && r.ID == "" {
		return Invalid("revision", "is one job's: give its id, or guard a range with at_most")
	}
	return r.Selection.Validate()
}

// Removed answers a removal. No firing of those jobs starts after it.
type Removed struct {
	Removed  int `json:"removed"`
	InFlight int `json:"in_flight"` // firings already sent; they are not retried
	// Unstoppable counts, with interrupt, those of them that went to receivers which cannot be told to stop.
	Unstoppable int `json:"unstoppable,omitempty"`
	// Waiting counts the submissions that are not jobs yet. Those that the selection matches never will be.
	Waiting int `json:"waiting,omitempty"`
	// Recurring counts, in a dry run, those of the jobs that have a schedule to lose beyond their next firing.
	Recurring int `json:"recurring,omitempty"`
}

// Changed answers pause, resume, shift and retry.
type Changed struct {
	Changed  int `json:"changed"`
	InFlight int `json:"in_flight,omitempty"` // So many firings of the jobs just paused or shifted had been sent already.
}

// Pause asks to pause a selection.
type Pause struct {
	Selection
	// Until has the pause end by itself then. A job that is already paused with no end
	// stays so, unless the selection names it or the state "paused".
	Until Time `json:"until,omitzero"`
}

// CheckEnd refuses the end of a pause or a standby that is not to come. Zero means that there is none.
func CheckEnd(until Time, now time.Time) error {
	switch {
	case until.IsZero():
	case !until.After(now):
		return Invalid(FieldUntil, "%s has gone by: give a time to come, or leave it out", until)
	case until.After(now.Add(MaxAhead)):
		return Invalid(FieldUntil, "%s is over 100 years ahead: give an earlier time, or leave it out", until)
	}
	return nil
}

// Hold asks for standby or start. With a target it concerns only the targets that match, and else the whole tenant.
type Hold struct {
	// Target is a subject, wildcards allowed, or a URL. One with no path stands for all on its host.
	Target string `json:"target,omitempty"`
	// Until, on standby, has it end by itself then.
	Until Time `json:"until,omitzero"`
}

// Validate checks and tidies the target.
func (h *Hold) Validate() error {
	err := checkFilter(Time{}, Time{}, &h.Target)
	if isOrigin(h.Target) {
		h.Target = Origin(h.Target)
	} else if err == nil && IsURL(h.Target) && (strings.Contains(h.Target, "*") || strings.HasSuffix(h.Target, ">")) {
		return Invalid(FieldTarget, "is a URL with a wildcard: give one path, or only the host for all of its paths")
	}
	return err
}

// Ref names one job, or by Firing one firing that stands alone.
type Ref struct {
	ID     string `json:"id,omitempty"`
	Firing string `json:"firing,omitempty"`
}

// Validate checks and tidies the reference.
func (r *Ref) Validate() error {
	r.ID, r.Firing = strings.TrimSpace(r.ID), strings.TrimSpace(r.Firing)
	if r.Firing != "" {
		return nil
	}
	return CheckID(r.ID)
}

// tidyTag leaves alone one that is not given.
func tidyTag(tag *string) error {
	if *tag == "" {
		return nil
	}
	*tag = strings.TrimSpace(*tag)
	if err := checkTag(*tag); err != nil {
		return Invalid(FieldTag, "%v", err)
	}
	return nil
}

func checkAtMost(atMost *int) error {
	if atMost != nil && *atMost < 0 {
		return Invalid(FieldAtMost, "%d is negative: give zero or more", *atMost)
	}
	return nil
}

// TooMany refuses a request that matches more than its sender saw.
func TooMany(matched, atMost int) *Error {
	refusal := Errorf(CodeConflict, "%d match, and at_most is %d, so nothing has changed: look again, or raise at_most", matched, atMost)
	refusal.Count = matched
	return refusal
}
