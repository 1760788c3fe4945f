package delivery

import (
	"maps"
	"strconv"
	"time"

	"github.com/natsched/natsched/internal/frame"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// These run on the sender's goroutine, so they read only the fields of a Firing that never change.

// eachFiredHeader visits the scheduler's own headers. The job's id goes under jobHeader.
func (f *Firing) eachFiredHeader(jobHeader string, ack time.Duration, set func(name, value string)) {
	set(payload.HeaderMsgID, f.ID())
	set(jobHeader, f.JobID)
	set(payload.HeaderFiredDue, payload.FormatTime(time.UnixMilli(f.Due)))
	set(payload.HeaderFiredRun, strconv.FormatInt(f.Run, 10))
	if f.Attempt > 1 {
		set(payload.HeaderFiredAttempt, strconv.Itoa(f.Attempt))
	}
	if f.Missed > 0 {
		set(payload.HeaderFiredMissed, strconv.FormatInt(f.Missed, 10))
	}
	if ack > 0 {
		set(payload.HeaderFiredAck, payload.FormatDuration(ack))
	}
	spec := &f.Profile.Rules.Spec
	if spec.IsLastAttempt(f.Attempt) {
		set(payload.HeaderFiredLast, "true")
	}
	if spec.Zone != "" {
		set(payload.HeaderFiredZone, spec.Zone)
	}
	if f.Profile.Key != "" {
		set(payload.HeaderFiredKey, f.Profile.Key)
	}
	if f.Profile.Tags != "" {
		set(payload.HeaderFiredTags, f.Profile.Tags)
	}
}

func (f *Firing) fill(header payload.Header, jobHeader string, ack time.Duration) []byte {
	clear(header)
	own, data := record.Message(f.Body)
	maps.Copy(header, own)
	values := make([]string, 0, 5)
	f.eachFiredHeader(jobHeader, ack, func(name, value string) {
		values = append(values, value)
		header[name] = values[len(values)-1 : len(values) : len(values)]
	})
	return data
}

// Message puts the user's headers and the scheduler's into header, which it clears first, and returns the payload.
func (f *Firing) Message(header payload.Header) []byte {
	return f.fill(header, payload.HeaderFiredJob, 0)
}

// Message is as [Firing.Message].
func (p *Publication) Message(header payload.Header) []byte {
	if p.Copy {
		return p.Firing.fill(header, payload.HeaderFiredCopy, 0)
	}
	data := p.Firing.fill(header, payload.HeaderFiredJob, p.Ack)
	if p.Batch != 0 {
		// The term is random, which keeps the batch apart from those of other leaders and tenants.
		header["Nats-Batch-Id"] = []string{strconv.FormatUint(p.term, 32) + "-" + strconv.FormatUint(p.Batch, 32)}
		header["Nats-Batch-Sequence"] = []string{strconv.Itoa(p.Sequence)}
		if p.Token != 0 {
			header["Nats-Batch-Commit"] = []string{"1"}
		}
	}
	return data
}

const (
	headerBlockStart = "NATS/1.0\r\n"
	lineEnd          = "\r\n"
	// firedHeaderBytes is what framedSize allows for the names of the scheduler's headers, its numbers and the firing's id.
	firedHeaderBytes = 520
	// signalBytes is what a message with one header takes in a frame, apart from that header's value.
	signalBytes = 48
)

func appendHeader(block []byte, name, value string) []byte {
	block = append(append(block, name...), ": "...)
	return append(append(block, value...), lineEnd...)
}

// framedSize is at least what a firing takes in an answer, apart from its ticket.
func (f *Firing) framedSize() int {
	own, data := record.Message(f.Body)
	size := firedHeaderBytes + len(data) + len(f.JobID) + len(f.Target) + len(f.Profile.Rules.Spec.Zone) + len(f.Profile.Key) + len(f.Profile.Tags)
	for name, values := range own {
		for _, value := range values {
			size += len(name) + len(": ") + len(value) + len(lineEnd)
		}
	}
	return size
}

// AppendFrame appends the answer as a worker gets it over NATS. That is nothing, if it says nothing.
func (a *Answer) AppendFrame(buffer []byte) []byte {
	var block []byte
	set := func(name, value string) { block = appendHeader(block, name, value) }
	signal := func(name, value string) {
		block = append(block[:0], headerBlockStart...)
		set(name, value)
		buffer = frame.Append(buffer, append(block, lineEnd...), nil)
	}
	if a.Subscribe {
		signal(payload.HeaderSubscribe, "true")
	}
	for _, ticket := range a.Interrupt {
		signal(payload.HeaderInterrupt, ticket)
	}
	for _, given := range a.Firings {
		f := given.Firing
		own, data := record.Message(f.Body)
		block = append(block[:0], headerBlockStart...)
		set(payload.HeaderTicket, given.Ticket)
		set(payload.HeaderFiredSubject, f.Target)
		f.eachFiredHeader(payload.HeaderFiredJob, f.Confirm, set)
		for name, values := range own {
			for _, value := range values {
				set(name, value)
			}
		}
		block = append(block, lineEnd...)
		buffer = frame.Append(buffer, block, data)
	}
	return buffer
}
