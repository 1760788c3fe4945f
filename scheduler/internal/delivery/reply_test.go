package delivery

import (
	"testing"

	"github.com/natsched/natsched/payload"
)

func FuzzReply(f *testing.F) {
	for _, body := range []string{"", "+ACK", "-NAK {}", "+TERM why", "+WPI"} {
		f.Add("Sched-Reply", "dead", []byte(body))
		f.Add("Sched-Reply", "throttle", []byte(body))
	}
	f.Fuzz(func(t *testing.T, name, value string, body []byte) {
		r, _ := SubscriberReply(1, payload.Header{name: {value}}, body)
		if fails := r.verdict == Failed || r.verdict == Dead; fails != (r.cause != "") || fails && r.outcome().Confirmed {
			t.Errorf("the reply is read as %+v", r)
		}
		if r, _ := SubscriberReply(1, payload.Header{"Nats-Service-Error": {value}}, body); r.verdict != Failed {
			t.Errorf("an error is read as %+v", r)
		}
	})
}
