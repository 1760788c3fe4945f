package payload

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Header holds a message's headers. Names are case-sensitive, as in NATS.
type Header map[string][]string

// Headers that arrive with a firing.
const (
	HeaderMsgID        = "Nats-Msg-Id" // the firing's id; on a request, the request's id
	HeaderFiredJob     = "Sched-Fired-Job"
	HeaderFiredDue     = "Sched-Fired-Due"
	HeaderFiredRun     = "Sched-Fired-Run"
	HeaderFiredAttempt = "Sched-Fired-Attempt" // when over 1
	HeaderFiredMissed  = "Sched-Fired-Missed"  // when over 0
	HeaderFiredAck     = "Sched-Fired-Ack"     // when a reply is awaited: for how long
	HeaderFiredLast    = "Sched-Fired-Last"    // "true" on the last attempt
	HeaderFiredZone    = "Sched-Fired-Zone"    // when the job has one
	HeaderFiredKey     = "Sched-Fired-Key"     // when the job has one
	HeaderFiredTags    = "Sched-Fired-Tags"    // when the job has any, with commas between
)

// Headers of a failed reply, from the scheduler or from a worker.
const (
	HeaderError     = "Nats-Service-Error"
	HeaderErrorCode = "Nats-Service-Error-Code"
)

// HeaderReply lets a worker's reply say more than done or failed.
const HeaderReply = "Sched-Reply"

// HeaderRetryAfter says when to send a firing again, after a failure, a snooze or a throttle.
const HeaderRetryAfter = "Retry-After"

// Values of [HeaderReply].
const (
	ReplyWorking  = "working"  // not done yet: start the time to confirm afresh
	ReplyReturned = "returned" // not begun: send it again, and count no attempt
	ReplyDead     = "dead"     // failed for good: do not retry; HeaderError says why
	ReplySnooze   = "snooze"   // not now: send it again after HeaderRetryAfter, and count no attempt
	ReplyThrottle = "throttle" // not now, nor any other: rest the runner for HeaderRetryAfter, and count no attempt
	ReplyObserved = "observed" // done, by a subscriber with its own copy: a worker's failure still counts
)

// HeaderPayloadBytes goes on an import of one job that is too large for base64. It
// says how many bytes at the end of the body are its payload, after the JSON.
const HeaderPayloadBytes = "Sched-Payload-Bytes"

// Get is the first value of a header, whatever the letter case of its name.
func (h Header) Get(name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	for key, values := range h {
		if len(values) > 0 && strings.EqualFold(key, name) {
			return values[0]
		}
	}
	return ""
}

// RequestHeader gives the headers of the add request that declares s.
func (s *Spec) RequestHeader() Header {
	h := make(Header, len(s.Headers)+4)
	maps.Copy(h, s.Headers)
	for i := range fields {
		if text := fields[i].get(s); text != "" {
			h[fields[i].header] = []string{text}
		}
	}
	if s.RequestID != "" {
		h[HeaderMsgID] = []string{s.RequestID}
	}
	return h
}

// ReadRequest makes s what an add request declares. It then shares body and the
// headers' values, and has yet to pass [Spec.Validate].
func (s *Spec) ReadRequest(header Header, body []byte) error {
	*s = Spec{Payload: body}
	var given givenFields
	var redelivered, firedByServer bool
	for name, values := range header {
		var err error
		switch {
		case len(values) == 0:
		case hasPrefixFold(name, "Sched-Fired-"):
			redelivered = redelivered || strings.EqualFold(name, HeaderFiredJob) || strings.EqualFold(name, HeaderFiredCopy)
		case hasPrefixFold(name, "Sched-"):
			err = given.addOurs(name, values)
		case hasPrefixFold(name, amqPrefix):
			err = given.addActiveMQ(name, values)
		case isServerTrace(name):
			firedByServer = true
		case hasPrefixFold(name, serverSchedule):
			err = given.addServerSchedule(name, values)
		case strings.EqualFold(name, HeaderMsgID):
			s.RequestID = strings.TrimSpace(values[0])
		default:
			if s.Headers == nil {
				s.Headers = Header{}
			}
			s.Headers[name] = values
		}
		if err != nil {
			return err
		}
	}
	if firedByServer {
		// The server adds these to what its schedules fire.
		maps.DeleteFunc(s.Headers, func(name string, _ []string) bool { return name == "Nats-TTL" || name == "Nats-Rollup" })
	}
	if redelivered {
		s.RequestID = ""
		// The scheduler's own, if the firing went to a stream in an atomic batch.
		maps.DeleteFunc(s.Headers, func(name string, _ []string) bool { return hasPrefixFold(name, "Nats-Batch-") })
	}
	for i := range fields {
		if !given.set[i] {
			continue
		}
		if err := fields[i].read(s, given.text[i]); err != nil {
			return err
		}
	}
	if given.serverEntry {
		s.readAsServer()
	}
	if given.activeMQPeriod && s.Repeat == nil {
		s.Repeat = new(0)
	}
	s.BackToBack = s.BackToBack || given.activeMQRepeat && s.Period == 0
	return nil
}

// givenFields gathers header values, so that they are read in the order of
// fields and not in a map's.
type givenFields struct {
	text                           [len(fields)]string
	set                            [len(fields)]bool
	activeMQPeriod, activeMQRepeat bool
	serverEntry                    bool
}

func (g *givenFields) addOurs(header string, values []string) error {
	for i := range fields {
		if name := fields[i].header; len(name) != len(header) || name != header && !strings.EqualFold(name, header) {
			continue
		}
		for _, value := range values {
			value = strings.TrimSpace(value)
			if g.set[i] && g.text[i] != value {
				return Invalid(fields[i].name, "(%s) is given twice, with different values: keep one", fields[i].header)
			}
			g.text[i], g.set[i] = value, true
		}
		return nil
	}
	return Errorf(CodeInvalidRequest, "unknown header %s: check its spelling; your own headers must not begin with Sched-", Quote(header))
}

const amqPrefix = "AMQ_SCHEDULED_"

func (g *givenFields) addActiveMQ(header string, values []string) error {
	name := Field(strings.ToLower(header[len(amqPrefix):]))
	if !slices.Contains([]Field{FieldDelay, FieldPeriod, FieldRepeat, FieldCron}, name) {
		return Errorf(CodeInvalidRequest, "unknown header %s: ActiveMQ's are AMQ_SCHEDULED_DELAY, _PERIOD, _REPEAT and _CRON", Quote(header))
	}
	for _, value := range values {
		value = strings.TrimSpace(value)
		if name == FieldDelay || name == FieldPeriod {
			millis, err := strconv.ParseUint(value, 10, 64)
			if err != nil || millis > uint64(MaxAhead.Milliseconds()) {
				return Invalid(name, "(%s) %s is not a whole number of milliseconds from 0 to 100 years", header, Quote(value))
			}
			if name == FieldPeriod && millis == 0 {
				continue // ActiveMQ's way to say that there is none
			}
			value += "ms"
		}
		g.activeMQPeriod = g.activeMQPeriod || name == FieldPeriod
		g.activeMQRepeat = g.activeMQRepeat || name == FieldRepeat
		if err := g.addOurs(fieldNamed(name).header, []string{value}); err != nil {
			return err
		}
	}
	return nil
}

// serverOrders begin the headers that would make a stream act when the firing reaches it.
var serverOrders = [...]string{"Nats-Rollup", "Nats-Expected-", "Nats-Batch-", "Nats-TTL", "Nats-Incr", "Nats-Schedule"}

// forwarded returns the headers that go out with a firing. It does not change h.
func forwarded(h Header) (Header, error) {
	var dropped []string
	for name, values := range h {
		isOrder := func(prefix string) bool { return hasPrefixFold(name, prefix) }
		switch {
		case isServerTrace(name):
			dropped = append(dropped, name)
		case strings.EqualFold(name, "KV-Operation") || slices.ContainsFunc(serverOrders[:], isOrder):
			return nil, Errorf(CodeInvalidRequest, "header %s would make the NATS server act on the delivered message: leave it out", Quote(name))
		case hasPrefixFold(name, "Nats-") || hasPrefixFold(name, "Sched-Fired-") || len(values) == 0:
			dropped = append(dropped, name)
		case hasPrefixFold(name, "Sched-") || hasPrefixFold(name, amqPrefix):
			return nil, Invalid(FieldHeaders, "hold %s, which is the scheduler's: set the field of that name instead", Quote(name))
		case name == "" || strings.ContainsFunc(name, isNotTokenChar):
			return nil, Invalid(FieldHeaders, "hold the name %s, which NATS cannot carry: use letters, digits and hyphens", Quote(name))
		case slices.ContainsFunc(values, func(value string) bool { return strings.ContainsAny(value, "\r\n") }):
			return nil, Invalid(FieldHeaders, "hold a line break in the value of %s: remove it", Quote(name))
		}
	}
	if dropped != nil {
		h = maps.Clone(h)
		for _, name := range dropped {
			delete(h, name)
		}
	}
	return h, nil
}

func isNotTokenChar(r rune) bool {
	return r <= ' ' || r >= utf8.RuneSelf-1 || strings.ContainsRune(`"()/,:;<=>?@[\]{}`, r)
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && (text[:len(prefix)] == prefix || strings.EqualFold(text[:len(prefix)], prefix))
}
