package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

// A job's body is how its start was declared, its headers, and its payload.
const (
	startUnstated = iota
	startDelay
	startAt
)

func (w writer) body(spec *payload.Spec) writer {
	switch {
	case spec.HasDelay():
		w = w.byte(startDelay).int(ceilMillis(spec.Delay))
	case !spec.At.IsZero():
		w = w.byte(startAt).int(ceilUnixMilli(spec.At))
	default:
		w = w.byte(startUnstated).int(0)
	}
	w = w.uint(uint64(len(spec.Headers)))
	if len(spec.Headers) > 0 {
		// In order, so that the same declaration has the same digest.
		for _, name := range slices.Sorted(maps.Keys(spec.Headers)) {
			w = w.text(name).uint(uint64(len(spec.Headers[name])))
			for _, value := range spec.Headers[name] {
				w = w.text(value)
			}
		}
	}
	return append(w, spec.Payload...)
}

// start is how a job's first due time was declared.
type start struct {
	kind  byte
	value int64
}

func startOf(body []byte) start {
	r := reader{data: body}
	return start{r.byte(), r.int()}
}

// at is the time that was given, or zero.
func (s start) at() int64 {
	if s.kind != startAt {
		return 0
	}
	return s.value
}

// readBody fills in those parts of spec. The payload stays part of body.
func readBody(body []byte, spec *payload.Spec) error {
	r := reader{data: body}
	switch kind, start := r.byte(), r.int(); kind {
	case startDelay:
		spec.Delay, spec.Immediate = time.Duration(start)*time.Millisecond, start == 0
	case startAt:
		spec.At = time.UnixMilli(start).UTC()
	}
	spec.Headers = r.headers()
	spec.Payload = r.rest()
	if spec.Payload == nil {
		spec.Payload = []byte{}
	}
	return r.end()
}

func (r *reader) headers() payload.Header {
	var headers payload.Header
	for names := r.uint(); names > 0 && !r.failed; names-- {
		if headers == nil {
			headers = payload.Header{}
		}
		name := r.text()
		for values := r.uint(); values > 0 && !r.failed; values-- {
			headers[name] = append(headers[name], r.text())
		}
	}
	return headers
}

// declaration is the Spec that a record was made from.
func (rec *record) declaration() (payload.Spec, error) {
	r := reader{data: rec.profile}
	target := r.text()
	rules, err := decodeRules(r.rest())
	if err != nil {
		return payload.Spec{}, err
	}
	spec := rules.spec
	spec.ID, spec.Target = string(rec.key), target
	if rec.state.is(flagAlone) {
		spec.ID = rec.state.jobID
	}
	return spec, readBody(rec.body, &spec)
}
