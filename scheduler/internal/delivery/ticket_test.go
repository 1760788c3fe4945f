package delivery

import (
	"encoding/base64"
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

var sampleTickets = []Ticket{
	{Identity: record.Identity{Serial: 1, Run: 1}, JobID: "j", Target: "w", Attempt: 1, Groups: 1},
	{
		Identity: record.Identity{OwnID: "default-1-2-3", Serial: 1 << 60, Generation: 2, Run: 7, Due: 1_800_000_000_000},
		JobID:    strings.Repeat("é", payload.MaxIDBytes/2), Target: "orders.timeout", Labels: record.Labels{Key: "customer 7", Tags: "a,b"},
		Attempt: 20, Next: 1_800_000_000_500, Sent: 1_799_999_999_000, Groups: 3, term: 1<<32 - 1, token: 1 << 40,
	},
}

func TestTicketSurvivesAWorkerAndANewerRelease(t *testing.T) {
	for _, ticket := range sampleTickets {
		text := ticket.encode()
		Equal(t, "decoded", Must(decodeTicket(text)), ticket)
		longer := append(Must(base64.RawURLEncoding.DecodeString(text)), 1, 2, 3)
		Equal(t, "with more fields", Must(decodeTicket(base64.RawURLEncoding.EncodeToString(longer))), ticket)
	}
}

func TestTicketThatIsCutShortIsRefused(t *testing.T) {
	for _, ticket := range sampleTickets {
		text := ticket.encode()
		for end := range len(text) {
			if _, err := decodeTicket(text[:end]); err == nil {
				t.Errorf("the first %d of its %d characters pass", end, len(text))
			}
		}
	}
}

func FuzzTicket(f *testing.F) {
	for _, ticket := range sampleTickets {
		f.Add(Must(base64.RawURLEncoding.DecodeString(ticket.encode())))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, text := range []string{string(raw), base64.RawURLEncoding.EncodeToString(raw)} {
			ticket, err := decodeTicket(text)
			if err != nil {
				Equal(t, "the refusal", payload.AsError(err, "").Code, "invalid_ticket")
				continue
			}
			if ticket.Attempt < 1 || ticket.Groups < 1 || ticket.JobID == "" || ticket.Target == "" {
				t.Errorf("no scheduler gives %+v", ticket)
			}
			Equal(t, "encoded again", Must(decodeTicket(ticket.encode())), ticket)
		}
	})
}
