package payload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	json "github.com/go-json-experiment/json/v1"
)

// Update changes some fields of a job. In JSON it is one flat object, in which
// null clears a field.
type Update struct {
	ID    string
	Set   Spec    // the fields that are not zero are changed; Headers replace all headers
	Clear []Field // these go back to their defaults
	// Revision, unless it is zero, must be the job's, or the update is refused.
	Revision int64
	// DryRun changes nothing. The reply is the job as it would be, with its schedule.
	DryRun bool
}

const fieldDryRun Field = "dry_run"

// MarshalJSON writes one flat object.
func (u Update) MarshalJSON() ([]byte, error) {
	cleared := object{}
	for _, name := range u.Clear {
		if !u.sets(name) {
			cleared[string(name)] = json.RawMessage("null")
		}
	}
	if u.Set.Headers != nil && len(u.Set.Headers) == 0 {
		cleared[string(FieldHeaders)] = json.RawMessage("null")
	}
	if u.Revision != 0 {
		cleared[string(FieldRevision)] = strconv.AppendInt(nil, u.Revision, 10)
	}
	if u.DryRun {
		cleared[string(fieldDryRun)] = json.RawMessage("true")
	}
	u.Set.ID = u.ID
	return encodeWithSpec(&u.Set, cleared)
}

// UnmarshalJSON refuses unknown fields.
func (u *Update) UnmarshalJSON(data []byte) error {
	members, err := parseObject(data)
	if err != nil {
		return err
	}
	*u = Update{}
	if revision, given := members.take(FieldRevision); given {
		if u.Revision, err = strconv.ParseInt(scalarText(revision), 10, 64); err != nil || u.Revision < 1 {
			return Invalid(FieldRevision, "%s is not a job's: give the number that get shows", Quote(scalarText(revision)))
		}
	}
	if dryRun, given := members.take(fieldDryRun); given && json.Unmarshal(dryRun, &u.DryRun) != nil {
		return Invalid(fieldDryRun, "%s is not known: use true or false", Quote(scalarText(dryRun)))
	}
	if err := u.Set.UnmarshalJSON(members.encode()); err != nil {
		return err
	}
	// A zero, such as a jitter of 0s, clears its field as null does.
	for name := range members {
		if name == string(fieldPayloadText) || name == string(fieldPayloadJSON) {
			name = string(FieldPayload)
		}
		if !u.sets(Field(name)) {
			u.Clear = append(u.Clear, Field(name))
		}
	}
	slices.Sort(u.Clear)
	u.ID, u.Set.ID = u.Set.ID, ""
	return nil
}

func (u *Update) sets(name Field) bool {
	return u.Set.Get(name) != "" || name == FieldHeaders && u.Set.Headers != nil || name == FieldPayload && u.Set.Payload != nil
}

// Validate checks what can be told without the job.
func (u *Update) Validate() error {
	u.ID = strings.TrimSpace(u.ID)
	if err := CheckID(u.ID); err != nil {
		return err
	}
	for _, name := range u.Clear {
		if fieldNamed(name) == nil && name != FieldHeaders && name != FieldPayload {
			return unknownField(string(name))
		}
	}
	if u.Set.IfExists != "" {
		return Invalid(FieldIfExists, "applies to add, not to update: leave it out")
	}
	if u.Set.Paused || slices.Contains(u.Clear, FieldPaused) {
		return Invalid(FieldPaused, "applies to add, not to update: use pause or resume")
	}
	sets := func(name Field) bool { return name != FieldID && u.Set.Get(name) != "" }
	if len(u.Clear) == 0 && u.Set.Headers == nil && u.Set.Payload == nil && !slices.ContainsFunc(Fields(), sets) {
		return Errorf(CodeInvalidRequest, "the update changes nothing: give a field beside the id, such as cron, at, target or payload")
	}
	return nil
}

// Apply returns old with the changes made. It has yet to pass [Spec.Validate].
func (u *Update) Apply(old Spec) (Spec, error) {
	u, err := u.unwrapped(old)
	if err != nil {
		return old, err
	}
	next := old
	next.Headers = old.Redacted().Headers // Only unredact may pass a credential on.
	// A new start takes the place of the old one. Nor should the delay of a job's
	// first firing go on to shift every tick of a cron entry that it gains.
	gainsCron := old.Cron == "" && u.Set.Cron != ""
	if u.Set.HasDelay() || !u.Set.At.IsZero() || gainsCron {
		fieldNamed(FieldDelay).clear(&next)
		fieldNamed(FieldAt).clear(&next)
	}
	for _, name := range u.Clear {
		switch name {
		case FieldID:
		case FieldHeaders:
			next.Headers = nil
		case FieldPayload:
			next.Payload = nil
		case FieldCron:
			next.Cron, next.Dialect = "", ""
		case FieldCalendar:
			next.Calendar, next.OffDay = "", ""
		default:
			fieldNamed(name).clear(&next)
		}
	}
	for i := range fields {
		if text := fields[i].get(&u.Set); text != "" && fields[i].name != FieldID {
			if err := fields[i].read(&next, text); err != nil {
				return old, err
			}
		}
	}
	// New tags alone do not take a job out of its set, where it would outlive its declaration.
	if set := SetOf(old.Tags); set != "" && len(u.Set.Tags) > 0 && SetOf(next.Tags) == "" {
		next.Tags = append(next.Tags, SetTag(set))
	}
	if u.Set.Headers != nil {
		next.Headers = u.Set.Headers
	}
	if u.Set.Payload != nil {
		next.Payload = u.Set.Payload
	}
	return next, next.unredact(old)
}

// unwrapped is the update with an entry such as "@every 5m" turned into the fields that it stands for.
func (u *Update) unwrapped(old Spec) (*Update, error) {
	if u.Set.Cron == "" {
		return u, nil
	}
	plain := *u
	if !zonePrefix.MatchString(plain.Set.Cron) && !slices.Contains(u.Clear, FieldZone) {
		plain.Set.Zone = cmp.Or(plain.Set.Zone, old.Zone)
	}
	if err := cmp.Or(tidyCron(&plain.Set), tidyZone(&plain.Set), plain.Set.unwrapEntry()); err != nil {
		return u, AsError(err, invalidPrefix+Code(FieldCron))
	}
	// Only an entry of six fields takes on the job's dialect.
	if len(strings.Fields(plain.Set.Cron)) != 6 {
		plain.Clear = append(slices.Clone(u.Clear), FieldCron)
	}
	return &plain, nil
}

// CheckOptions refuses an option which the update sets, and which would do nothing in the valid job that results.
func (u *Update) CheckOptions(updated *Spec) error { return updated.checkOptionsAmong(&u.Set) }
