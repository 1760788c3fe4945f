package client

import (
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// Firing is one delivery of a job.
type Firing struct {
	ID      string    // the same on every resend of this firing, and on no other: deduplicate by it
	Job     string    // the job's id
	Subject string    // the job's target
	Due     time.Time // without jitter or backoff
	Run     int64     // the job's firing number, from 1
	Attempt int       // from 1
	Missed  int64     // firings passed over since the last one
	Last    bool      // a failure of this attempt makes the firing dead
	Key     string    // the job's key, if it has one
	Tags    []string  // the job's tags
	// Zone is the job's time zone, or UTC. Due.In(Zone) gives the local date.
	Zone *time.Location
	// Ack is how long the scheduler waits for a confirmation. Zero means that it
	// awaits none, and will send the firing again only if it hears of a failure.
	Ack     time.Duration
	Header  Header // the job's own headers
	Payload []byte
	// Token is the fencing token of the lock that a worker with a LockKey holds for this firing.
	Token uint64
}

// ParseFiring reads a message that a job sent, as taken from a subscription or a stream.
// It reports false for any other message, and for the copy of a firing that a worker has pulled.
func ParseFiring(subject string, header nats.Header, data []byte) (Firing, bool) {
	f, kind := parseMessage(subject, header, data)
	return f, kind == isFiring
}

type messageKind int

const (
	isForeign messageKind = iota
	isFiring
	isCopy
)

func parseMessage(subject string, header nats.Header, data []byte) (Firing, messageKind) {
	f := newFiring(subject, data)
	for name, values := range header {
		for _, value := range values {
			f.readHeader(name, value)
		}
	}
	switch {
	case f.ID == "" || f.Job == "":
		return f, isForeign
	case len(header[payload.HeaderFiredCopy]) > 0:
		return f, isCopy
	}
	return f, isFiring
}

func newFiring(subject string, data []byte) Firing {
	return Firing{Subject: subject, Attempt: 1, Zone: time.UTC, Payload: data}
}

// readHeader leaves a value zero if it cannot be read, since that is no reason to drop the firing.
func (f *Firing) readHeader(name, value string) {
	switch name {
	case payload.HeaderMsgID:
		f.ID = value
	case payload.HeaderFiredJob, payload.HeaderFiredCopy:
		f.Job = value
	case payload.HeaderFiredDue:
		f.Due, _ = time.Parse(time.RFC3339, value)
	case payload.HeaderFiredRun:
		f.Run, _ = strconv.ParseInt(value, 10, 64)
	case payload.HeaderFiredAttempt:
		f.Attempt, _ = strconv.Atoi(value)
	case payload.HeaderFiredMissed:
		f.Missed, _ = strconv.ParseInt(value, 10, 64)
	case payload.HeaderFiredAck:
		f.Ack, _ = payload.ParseDuration(value)
	case payload.HeaderFiredLast:
		f.Last = value == "true"
	case payload.HeaderFiredKey:
		f.Key = value
	case payload.HeaderFiredTags:
		f.Tags = strings.Split(value, ",")
	case payload.HeaderFiredZone:
		if zone, err := payload.LoadZone(value); err == nil {
			f.Zone = zone
		}
	default:
		if f.Header == nil {
			f.Header = Header{}
		}
		f.Header[name] = append(f.Header[name], value)
	}
}
