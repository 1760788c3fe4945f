package scheduler

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/natsched/natsched/payload"
)

const (
	// A job's later records are larger: a dead firing has an error and two ids,
	// and shares its commit with the job's next state.
	recordMargin = 4096
	// stateMargin is the most that those later records need of it, but for a line of history.
	stateMargin = 2048
	// firedHeaders allows for the scheduler's own headers on a delivery.
	firedHeaders = 1024
	// A stream takes no more headers than 64 KiB.
	mostHeaderBytes = 60 << 10
)

// Draft is a job that has been checked and encoded, off the loop.
type Draft struct {
	record        record
	rules         *rules
	id            string
	target, shown string
	ifExists      payload.IfExists
	request       requestID
	restores      bool // it brings its own progress, so it is never unchanged
	// unfit is why the job cannot start now. That is no fault in a declaration
	// which leaves an existing job as it is.
	unfit error
}

// ID is the job's id, given or generated.
func (d *Draft) ID() string { return d.id }

// Prepare checks a declaration, which it may tidy, and makes a Draft of it. A
// delay counts from since.
func (s *Scheduler) Prepare(spec *payload.Spec, since time.Time) (Draft, error) {
	d, err := s.draft(spec)
	if err == nil && d.rules != plainRules {
		err = spec.CheckOptions()
	}
	if err == nil {
		d.record.state.due, d.unfit = d.rules.firstOrRefusal(spec, since)
		d.record.state.runningAt = d.rules.runningFrom(spec, since)
	}
	return d, err
}

// draft is all of Prepare but the due time.
func (s *Scheduler) draft(spec *payload.Spec) (d Draft, err error) {
	if err := spec.Validate(); err != nil {
		return d, err
	}
	d = Draft{rules: plainRules, id: spec.ID, target: spec.Target, shown: payload.RedactTarget(spec.Target), ifExists: spec.IfExists, request: requestIDOf(spec.RequestID)}
	if hasOptions(spec) {
		if d.rules, err = newRules(spec); err != nil {
			return d, err
		}
	}
	headerBytes, err := s.checkSize(spec)
	if err != nil {
		return d, err
	}
	toStream, err := s.cfg.Admit(spec)
	if err != nil {
		return d, err
	}
	if toStream {
		d.record.state.flags = flagToStream
	}
	if d.id == "" {
		d.id = uuid.Must(uuid.NewV7()).String()
	}
	w := append(make(writer, 0, len(d.id)+len(spec.Target)+headerBytes+len(spec.Payload)+16), d.id...).text(spec.Target)
	if d.rules != plainRules {
		start := len(w)
		if w = w.rules(&d.rules.spec); !s.readable.has(w[start:]) {
			return d, payload.Errorf(payload.CodeInvalidRequest, "the job's options could not be read back once stored: keep its times within the year 9999")
		}
	}
	bodyStart := len(w)
	w = w.body(spec)
	d.record.key, d.record.profile, d.record.body = w[:len(d.id)], w[len(d.id):bodyStart], w[bodyStart:]
	if limit := s.cfg.Journal.MaxBody() - recordMargin; len(w) > limit {
		return d, tooLarge(len(w), limit)
	}
	if d.rules.recurs() {
		d.record.state.digest = d.digest(spec)
	}
	return d, nil
}

func (s *Scheduler) checkSize(spec *payload.Spec) (headerBytes int, err error) {
	for name, values := range spec.Headers {
		for _, value := range values {
			headerBytes += len(name) + len(": \r\n") + len(value)
		}
	}
	if headerBytes > mostHeaderBytes {
		return 0, payload.Errorf(payload.CodeTooLarge, "the headers are %d bytes, over the limit of %d: move that data to the payload", headerBytes, mostHeaderBytes)
	}
	if size, limit := headerBytes+len(spec.Payload), s.maxMessage()-firedHeaders; size > limit {
		return 0, tooLarge(size, min(limit, s.cfg.Journal.MaxBody()-recordMargin))
	}
	return headerBytes, nil
}

func tooLarge(size, limit int) error {
	return payload.Errorf(payload.CodeTooLarge,
		"the job is %d bytes with its payload and headers, over the limit of %d: store the data elsewhere and schedule a reference to it", size, limit)
}

// readableRules knows which encoded rules can be decoded, so that nothing is written that cannot be read back.
type readableRules struct {
	mu    sync.Mutex
	known map[string]bool
}

func (r *readableRules) has(encoded []byte) bool {
	const mostKept = 4096
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known[string(encoded)] {
		return true
	}
	if _, err := decodeRules(encoded); err != nil {
		return false
	}
	if r.known == nil || len(r.known) == mostKept {
		r.known = map[string]bool{}
	}
	r.known[string(encoded)] = true
	return true
}

// digest is the same for declarations that differ only in spelling out a
// default, or in the trace headers that instrumented clients add to each request.
func (d *Draft) digest(spec *payload.Spec) uint64 {
	r := d.rules
	plain := r.spec
	plain.Repeat, plain.Attempts, plain.Grace = new(int(max(r.repeat, payload.Forever))), int(r.attempts), time.Duration(r.grace)*time.Millisecond
	plain.Zone, plain.Backoff = cmp.Or(plain.Zone, "UTC"), cmp.Or(plain.Backoff, payload.DefaultBackoff)
	plain.Spacing, plain.Misfire = cmp.Or(plain.Spacing, payload.SpacingRate), cmp.Or(plain.Misfire, payload.MisfireOnce)
	untraced := *spec
	untraced.Headers, untraced.Payload = maps.Clone(spec.Headers), nil
	maps.DeleteFunc(untraced.Headers, func(name string, _ []string) bool {
		return strings.EqualFold(name, "traceparent") || strings.EqualFold(name, "tracestate")
	})
	hash := sha256.New()
	hash.Write(make(writer, 0, 256).text(spec.Target).rules(&plain).text("").body(&untraced))
	hash.Write(spec.Payload)
	return binary.LittleEndian.Uint64(hash.Sum(nil)) | 1
}
