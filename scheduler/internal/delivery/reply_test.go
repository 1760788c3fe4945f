package delivery

import (
	"testing"

	"github.com/nats-io/nats.go"
)

func FuzzReply(f *testing.F) {
	for _, body := range []string{"", "+ACK", "-NAK {}", "+TERM why", "+WPI", `{"stream":"S","seq":1}`, `{"stream":"S","error":{}}`, `{"stream":1}`} {
		f.Add("Sched-Reply", "dead", []byte(body))
		f.Add("Status", "503", []byte(body))
	}
	f.Fuzz(func(t *testing.T, name, value string, body []byte) {
		r := readReply(&nats.Msg{Header: nats.Header{name: {value}}, Data: body})
		if fails := r.verdict == Failed || r.verdict == Dead; fails != (r.cause != "") || fails && r.outcome().Confirmed {
			t.Errorf("the reply is read as %+v", r)
		}
		if r := readReply(&nats.Msg{Header: nats.Header{"Nats-Service-Error": {value}}, Data: body}); r.verdict != Failed {
			t.Errorf("an error is read as %+v", r)
		}
	})
}
