// Package draft checks and encodes jobs before they reach the core, so that this
// work runs beside the scheduler's loop and not in it.
package draft

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

const (
	// A job's later records are larger: a dead firing has an error and two ids,
	// and shares its commit with the job's next state.
	recordMargin = 4096
	// firedHeaders allows for the scheduler's own headers on a delivery.
	firedHeaders = 1024
	// pulledHeaders is the part of a delivery to a worker that does not grow with the job's names.
	pulledHeaders = 888
	// A stream takes no more headers than 64 KiB.
	mostHeaderBytes = 60 << 10
)

// Draft is a job that has been checked and encoded.
type Draft struct {
	Job      record.Job
	Rules    *timing.Rules
	ID       string // It was given, or has been generated.
	Named    bool   // The id was given, so another declaration may have it too.
	Target   string
	Shown    string // This is the target with its credentials hidden.
	IfExists payload.IfExists
	Request  record.RequestID
	Tags     string
	// These are for a job that is to be added only once. Seen says that history had its id when it went up to the commit Checked.
	Seen     bool
	Checked  uint64
	Amends   bool // It is of a one-shot job whose start a set has left as it was, so its due time and retries stay.
	Restores bool // It brings its own progress, so it is never unchanged.
	// Unfit is why the job cannot start now. That is no fault in a declaration
	// which leaves an existing job's timing as it is.
	Unfit error
}

// Maker makes drafts. It is safe for concurrent use, and every function is required.
type Maker struct {
	// Limits gives the size of the largest delivery or reply, and that of the largest commit.
	Limits func() (message, commit int)
	// Admit may refuse a valid job, and says whether a stream captures its target.
	Admit func(*payload.Spec) (toStream bool, err error)
	NewID func() string
	// Dialect settles a cron entry that the dialects read differently. It may be empty.
	Dialect payload.Dialect

	rules rulesCache
}

// Declare checks a declaration, which it may tidy. A delay counts from since.
func (m *Maker) Declare(spec *payload.Spec, since time.Time) (Draft, error) {
	if err := cmp.Or(spec.Validate(), timing.Settle(spec, m.Dialect, since)); err != nil {
		return Draft{}, err
	}
	d, err := m.encode(spec)
	if err == nil {
		err = spec.CheckOptions()
	}
	if err == nil {
		d.Job.State.Due, d.Unfit = d.Rules.FirstOrRefusal(spec, since)
		d.Job.State.RunningAt = d.Rules.RunningFrom(spec, since)
	}
	return d, err
}

// encode makes a valid spec into a draft with no due time.
func (m *Maker) encode(spec *payload.Spec) (d Draft, err error) {
	d = Draft{ID: spec.ID, Named: spec.ID != "", Target: spec.Target, Shown: payload.RedactTarget(spec.Target), IfExists: spec.IfExists, Request: record.RequestIDOf(spec.RequestID)}
	options, err := m.rules.compile(spec)
	if err != nil {
		return d, err
	}
	maxMessage, maxCommit := m.Limits()
	headerBytes := sizeOf(spec.Headers)
	if headerBytes > mostHeaderBytes {
		return d, payload.Errorf(payload.CodeTooLarge, "the headers are %d bytes, over the limit of %d: move that data to the payload", headerBytes, mostHeaderBytes)
	}
	labels := record.LabelsOf(spec)
	labelBytes := len(labels.Key) + len(labels.Tags)
	if size, limit := headerBytes+labelBytes+len(spec.Payload), maxMessage-deliveryOverhead(spec, labelBytes); size > limit {
		return d, tooLarge(size, min(limit, maxCommit-recordMargin))
	}
	if toStream, err := m.Admit(spec); err != nil {
		return d, err
	} else if toStream {
		d.Job.State.Flags = record.FlagToStream
	}
	if d.Tags = labels.Tags; spec.Paused {
		d.Job.State.Flags |= record.FlagPaused
	}
	if d.Rules = options.rules; d.ID == "" {
		d.ID = m.NewID()
	}
	w := make(record.Writer, 0, len(d.ID)+len(spec.Target)+len(options.encoded)+labelBytes+headerBytes+len(spec.Payload)+32)
	w = append(append(w, d.ID...).Text(spec.Target).Labels(labels), options.encoded...)
	bodyStart := len(w)
	if w = w.Body(spec); len(w) > maxCommit-recordMargin {
		return d, tooLarge(len(w), maxCommit-recordMargin)
	}
	d.Job.Key, d.Job.Profile, d.Job.Body = w[:len(d.ID)], w[len(d.ID):bodyStart], w[bodyStart:]
	if d.Rules.Recurs() {
		d.Job.State.Digest = digest(d.Rules, spec)
	}
	return d, nil
}

// deliveryOverhead is at least what a delivery adds to a job's payload, headers and labels.
// A worker's has the job's id and target, and a ticket that repeats those and the labels in base64.
func deliveryOverhead(spec *payload.Spec, labelBytes int) int {
	names := len(spec.ID) + len(spec.Target)
	return max(firedHeaders, pulledHeaders+names+base64.RawURLEncoding.EncodedLen(names+labelBytes))
}

func sizeOf(headers payload.Header) (bytes int) {
	for name, values := range headers {
		for _, value := range values {
			bytes += len(name) + len(": \r\n") + len(value)
		}
	}
	return bytes
}

func tooLarge(size, limit int) error {
	return payload.Errorf(payload.CodeTooLarge,
		"the job is %d bytes with its payload and headers, over the limit of %d: store the data elsewhere and schedule a reference to it", size, limit)
}

// digest is the same for declarations that differ only in spelling out a
// default, or in the trace headers that instrumented clients add to each request.
func digest(r *timing.Rules, spec *payload.Spec) uint64 {
	plain := r.Spec
	plain.Repeat, plain.Attempts = new(int(max(r.Repeat, payload.Forever))), int(r.Attempts)
	plain.Grace = time.Duration(record.CeilMillis(cmp.Or(plain.Grace, payload.DefaultGrace))) * time.Millisecond
	plain.Zone, plain.Backoff = cmp.Or(plain.Zone, "UTC"), cmp.Or(plain.Backoff, payload.DefaultBackoff)
	plain.Spacing, plain.Misfire = cmp.Or(plain.Spacing, payload.SpacingRate), cmp.Or(plain.Misfire, payload.MisfireOnce)
	untraced := *spec
	untraced.Headers, untraced.Payload = withoutTrace(maps.Clone(spec.Headers)), nil
	hash := sha256.New()
	hash.Write(make(record.Writer, 0, 256).Text(spec.Target).Labels(record.LabelsOf(spec)).Options(&plain).Text("").Body(&untraced))
	hash.Write(spec.Payload)
	return binary.LittleEndian.Uint64(hash.Sum(nil)) | 1
}

func withoutTrace(headers payload.Header) payload.Header {
	maps.DeleteFunc(headers, func(name string, _ []string) bool {
		return strings.EqualFold(name, "traceparent") || strings.EqualFold(name, "tracestate")
	})
	return headers
}

// HasBody reports whether a stored body differs from the draft's in nothing but its trace headers.
func (d *Draft) HasBody(stored []byte) bool {
	headers, data := record.Message(d.Job.Body)
	storedHeaders, storedData := record.Message(stored)
	return record.StartOf(stored) == record.StartOf(d.Job.Body) && bytes.Equal(data, storedData) &&
		maps.EqualFunc(withoutTrace(headers), withoutTrace(storedHeaders), slices.Equal)
}

// Revision is a job as an update would leave it.
type Revision struct {
	Old, New payload.Spec
	Draft    Draft
}

// Revise applies an update to a job's declaration.
func (m *Maker) Revise(old payload.Spec, u *payload.Update, now time.Time) (r Revision, err error) {
	r.Old = old
	if r.New, err = u.Apply(old); err != nil {
		return r, err
	}
	if err := cmp.Or(r.New.Validate(), m.settleChange(&r, now)); err != nil {
		return r, err
	}
	if r.Draft, err = m.encode(&r.New); err != nil {
		return r, err
	}
	return r, u.CheckOptions(&r.New)
}

// settleChange checks a cron entry as a new one only if the update changes it, so that a stored entry keeps its meaning.
func (m *Maker) settleChange(r *Revision, now time.Time) error {
	if r.New.Cron != r.Old.Cron || r.New.Dialect != r.Old.Dialect {
		return timing.Settle(&r.New, m.Dialect, now)
	}
	if r.New.Zone == r.Old.Zone {
		return nil
	}
	old, err := timing.NewRules(&r.Old)
	if err != nil {
		return err
	}
	return timing.Settle(&r.New, old.Dialect(), now)
}
