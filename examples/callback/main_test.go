package main

import (
	"errors"
	"strings"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/service"
)

func TestOnlyTheSchedulersSecretVerifies(t *testing.T) {
	secret, other := "whsec_"+strings.Repeat("abcd", 8), "whsec_"+strings.Repeat("wxyz", 8)
	b := brokertest.Start(t, brokertest.WithRealClock(),
		brokertest.WithService(service.Config{CallbackHosts: []string{"127.0.0.1"}, CallbackSecret: secret}))
	var out strings.Builder
	if err := run(t.Context(), b.Conn, secret, &out); err != nil {
		t.Fatal(err)
	}
	if err := run(t.Context(), b.Conn, other, &out); !errors.Is(err, webhooks.ErrNoMatchingSignature) {
		t.Errorf("with another secret: %v", err)
	}
	if want := `verified: {"report":"daily"}` + "\n"; out.String() != want {
		t.Errorf("printed %q, want %q", out.String(), want)
	}
}
