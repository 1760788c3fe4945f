package record

import (
	"fmt"
	"iter"
	"strings"

	"github.com/natsched/natsched/payload"
)

// Job is the content of a command that holds a job.
type Job struct {
	Key     []byte
	State   State
	Profile []byte // This is the target and the rules, which many jobs share.
	Body    []byte // This is the start, the headers and the payload.
}

// Job appends a command that holds a job.
func (w Writer) Job(op Op, r *Job) Writer {
	w, start := w.Begin(op)
	return append(w.Bytes(r.Key).State(&r.State).Bytes(r.Profile), r.Body...).Finish(start)
}

// Decode keeps parts of the content.
func (rec *Job) Decode(content []byte) error {
	r := Reader{data: content}
	rec.Key = r.Bytes()
	r.State(&rec.State)
	rec.Profile, rec.Body = r.Bytes(), r.rest()
	if len(rec.Key) == 0 || (rec.Key[0] == firingKeyMark) != rec.State.Is(FlagAlone) {
		r.fail()
	}
	return r.End()
}

// JobAt decodes the record at a location within its commit's body.
func JobAt(body []byte, at Location) (rec Job, err error) {
	end := int(at.Offset) + int(at.Size)
	if end > len(body) || at.Size < commandOverhead || !Op(body[at.Offset]).HoldsJob() {
		return rec, &CommitError{at.Commit, ErrMalformed}
	}
	if err := rec.Decode(body[at.Offset+commandOverhead : end]); err != nil {
		return rec, &CommitError{at.Commit, err}
	}
	return rec, nil
}

// StateChange appends an [OpState].
func (w Writer) StateChange(key []byte, s *State) Writer {
	w, start := w.Begin(OpState)
	return w.Bytes(key).State(s).Finish(start)
}

// Drop appends an [OpDrop].
func (w Writer) Drop(key []byte, serial uint64) Writer {
	w, start := w.Begin(OpDrop)
	return w.Bytes(key).fixed(serial).Finish(start)
}

// Options are stored as the names and texts of their fields.
func (w Writer) Options(spec *payload.Spec) Writer {
	for name, text := range spec.Given() {
		w = w.Text(string(name)).Text(text)
	}
	return w
}

// DecodeOptions is the reverse of [Writer.Options].
func DecodeOptions(encoded []byte) (spec payload.Spec, err error) {
	for r := (Reader{data: encoded}); len(r.data) > 0; {
		name, text := r.Text(), r.Text()
		if r.failed {
			return spec, ErrMalformed
		}
		if err := spec.Set(payload.Field(name), text); err != nil {
			return spec, fmt.Errorf("%w the option %s with the value %s (%w)", ErrNewer, payload.Quote(name), payload.Quote(text), err)
		}
	}
	return spec, nil
}

// SplitProfile takes a job's profile apart.
func SplitProfile(profile []byte) (target, options []byte, err error) {
	r := Reader{data: profile}
	target, options = r.Bytes(), r.rest()
	return target, options, r.End()
}

// StateMargin is the most that a job's key and state take, with the commands that share its commit.
const StateMargin = 2048

// FitsCommit reports whether the job can be written, in any state, to a journal with commits of up to a size.
func (rec *Job) FitsCommit(maxCommit int) bool {
	return len(rec.Profile)+len(rec.Body)+StateMargin <= maxCommit
}

// Labels are the options that often differ from one job to the next. They come first in a profile, so that jobs can share the rest.
type Labels struct{ Key, Tags string }

// LabelsOf gives those of a declaration.
func LabelsOf(spec *payload.Spec) Labels { return Labels{spec.Key, spec.Get(payload.FieldTags)} }

// Labels appends them as options.
func (w Writer) Labels(l Labels) Writer {
	if l.Key != "" {
		w = w.Text(string(payload.FieldKey)).Text(l.Key)
	}
	if l.Tags != "" {
		w = w.Text(string(payload.FieldTags)).Text(l.Tags)
	}
	return w
}

// SplitLabels takes them off the front of a profile's options.
func SplitLabels(options []byte) (l Labels, rest []byte) {
	for {
		r := Reader{data: options}
		switch name, value := r.Bytes(), r.Bytes(); {
		case r.failed:
			return l, options
		case string(name) == string(payload.FieldKey):
			l.Key = string(value)
		case string(name) == string(payload.FieldTags):
			l.Tags = string(value)
		default:
			return l, options
		}
		options = r.data
	}
}

// LabelsIn reads those of a profile.
func LabelsIn(profile []byte) Labels {
	_, options, _ := SplitProfile(profile)
	labels, _ := SplitLabels(options)
	return labels
}

// EachTag yields those of a job's tags.
func EachTag(tags string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for tag, rest := "", tags; rest != ""; {
			if tag, rest, _ = strings.Cut(rest, ","); !yield(tag) {
				return
			}
		}
	}
}

// HasTag reports whether a tag is among a job's.
func HasTag(tags, wanted string) bool {
	for tag := range EachTag(tags) {
		if tag == wanted {
			return true
		}
	}
	return false
}
