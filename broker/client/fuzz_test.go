package client_test

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
)

func FuzzParseFiring(f *testing.F) {
	for _, name := range []string{"Sched-Fired-Due", "Sched-Fired-Run", "Sched-Fired-Attempt", "Sched-Fired-Ack", "Trace"} {
		f.Add(name, "-1")
	}
	f.Fuzz(func(t *testing.T, name, value string) {
		header := nats.Header{name: {value}}
		header["Nats-Msg-Id"], header["Sched-Fired-Job"] = []string{"f"}, []string{"j"}
		if firing, ok := client.ParseFiring("a", header, []byte("x")); !ok || firing.Job != "j" || firing.Ack < 0 {
			t.Errorf("with %s: %s, the firing is %+v", name, value, firing)
		}
	})
}
