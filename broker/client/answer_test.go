package client

import (
	"testing"

	"github.com/natsched/natsched/internal/frame"
)

func FuzzReadAnswer(f *testing.F) {
	f.Add(frame.Append(nil, []byte("NATS/1.0\r\nSched-Fired-Ticket: t\r\nSched-Fired-Job: a\r\n\r\n"), []byte("x")))
	f.Add(frame.Append(nil, []byte("NATS/1.0\r\nSched-Interrupt: t\r\n\r\n"), nil))
	f.Add([]byte(`{"error":"not a frame"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		answer, err := readAnswer(body)
		if err != nil {
			return
		}
		for _, a := range answer.firings {
			if !a.isPulled() || len(a.firing.Payload) > len(body) {
				t.Errorf("%q gives the firing %+v", body, a)
			}
		}
	})
}
