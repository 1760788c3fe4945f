package client

import (
	"errors"
	"testing"
	"time"

	"github.com/natsched/natsched/payload"
)

func TestResendingStopsWhileTheRequestIDIsRemembered(t *testing.T) {
	began := time.Unix(1e9, 0)
	tries := tries{effect: deduplicated, began: began, deadline: began.Add(time.Hour)}

	// Refusals that changed nothing do not start the window.
	now := began
	for now.Sub(began) < 10*time.Minute {
		tries.sent = now
		if now = tries.failed(ErrUnavailable, now, true); now.IsZero() || !tries.mayResend(now) {
			t.Fatalf("gave up after %v, with nothing in doubt", tries.sent.Sub(began))
		}
	}
	firstSilent := now
	for tries.mayResend(now) {
		tries.sent = now
		now = tries.failed(ErrOutcomeUnknown, tries.replyBy(), true)
	}
	if last := tries.sent.Sub(firstSilent); last < 30*time.Second || last >= payload.DuplicateWindow-20*time.Second {
		t.Errorf("the last resend came %v after the first try that may have landed", last)
	}
	if err := tries.verdict(nil); !errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("verdict = %v", err)
	}
}

func TestErrorTextIsOneShortLine(t *testing.T) {
	var nilError *payload.Error
	for want, err := range map[string]error{
		"a Sched-Reply: dead": errors.New("a\r\nSched-Reply: dead"),
		"the handler failed":  errors.New(" \n"),
		"bad \uFFFD byte":     errors.New("bad \xff\x00byte"),
		"<nil>":               nilError,
	} {
		header := replyHeader(resultOf(err))
		if got := header.Get(payload.HeaderError); got != want || header.Get(payload.HeaderReply) != "" {
			t.Errorf("header = %q, want the error %q", header, want)
		}
	}
}
