package client

import (
	"strings"

	"github.com/natsched/natsched/internal/frame"
	"github.com/natsched/natsched/payload"
)

// pulledAnswer is the answer to a pull.
type pulledAnswer struct {
	firings   []assignment
	interrupt []string // These are tickets.
	subscribe bool
}

// readAnswer passes over a kind of message that it does not know, since a newer scheduler may say more.
func readAnswer(body []byte) (*pulledAnswer, error) {
	count := 0
	for _, err := range frame.Messages(body) {
		if err != nil {
			return nil, payload.Errorf(payload.CodeUnavailable, "the answer to a pull is not a scheduler's (%v): see what else answers there", err)
		}
		count++
	}
	answer := &pulledAnswer{firings: make([]assignment, 0, count)}
	for msg := range frame.Messages(body) {
		a := assignment{firing: newFiring("", msg.Payload)}
		// A map of headers for each firing would cost more than all the rest of its way.
		for line := range strings.SplitSeq(string(msg.Header), "\r\n") {
			switch name, value, isHeader := strings.Cut(line, ": "); {
			case !isHeader:
			case name == payload.HeaderTicket:
				a.ticket = value
			case name == payload.HeaderFiredSubject:
				a.firing.Subject = value
			case name == payload.HeaderInterrupt:
				answer.interrupt = append(answer.interrupt, value)
			case name == payload.HeaderSubscribe:
				answer.subscribe = true
			default:
				a.firing.readHeader(name, value)
			}
		}
		if a.ticket != "" {
			answer.firings = append(answer.firings, a)
		}
	}
	return answer, nil
}
