package record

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

// Body appends what a job needs only when it is sent or shown.
func (w Writer) Body(spec *payload.Spec) Writer {
	switch {
	case spec.HasDelay():
		w = w.Byte(startDelay).Int(CeilMillis(spec.Delay))
	case !spec.At.IsZero():
		w = w.Byte(startAt).Int(CeilUnixMilli(spec.At))
	default:
		w = w.Byte(startUnstated).Int(0)
	}
	w = w.Uint(uint64(len(spec.Headers)))
	if len(spec.Headers) > 0 {
		// In order, so that the same declaration has the same digest.
		for _, name := range slices.Sorted(maps.Keys(spec.Headers)) {
			w = w.Text(name).Uint(uint64(len(spec.Headers[name])))
			for _, value := range spec.Headers[name] {
				w = w.Text(value)
			}
		}
	}
	return append(w, spec.Payload...)
}

// Start is how a job's first due time was declared.
type Start struct {
	kind  byte
	value int64
}

// StartOf reads no more of a body than its start.
func StartOf(body []byte) Start {
	r := Reader{data: body}
	return Start{r.Byte(), r.Int()}
}

// At is the time that was given, or zero.
func (s Start) At() int64 {
	if s.kind != startAt {
		return 0
	}
	return s.value
}

// readBody fills in those parts of spec. The payload stays part of body.
func readBody(body []byte, spec *payload.Spec) error {
	r := Reader{data: body}
	switch kind, start := r.Byte(), r.Int(); kind {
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
	return r.End()
}

func (r *Reader) headers() payload.Header {
	var headers payload.Header
	for names := r.Uint(); names > 0 && !r.failed; names-- {
		if headers == nil {
			headers = payload.Header{}
		}
		name := r.Text()
		for values := r.Uint(); values > 0 && !r.failed; values-- {
			headers[name] = append(headers[name], r.Text())
		}
	}
	return headers
}

// Declaration is the Spec that a record was made from.
func (rec *Job) Declaration() (payload.Spec, error) {
	target, options, err := SplitProfile(rec.Profile)
	if err != nil {
		return payload.Spec{}, err
	}
	spec, err := DecodeOptions(options)
	if err != nil {
		return spec, err
	}
	spec.ID, spec.Target = string(rec.Key), string(target)
	if rec.State.Is(FlagAlone) {
		spec.ID = rec.State.JobID
	}
	return spec, readBody(rec.Body, &spec)
}

// Message gives the headers and the payload in a body that is known to be sound.
func Message(body []byte) (payload.Header, []byte) {
	r := Reader{data: body}
	r.Byte()
	r.Int()
	return r.headers(), r.rest()
}
