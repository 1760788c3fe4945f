package client

import (
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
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

func TestSearchGetsHalfOfItsTimeToAnswer(t *testing.T) {
	began := time.Now()
	for _, c := range []struct {
		op   payload.Op
		body string
		want time.Duration
	}{
		{payload.OpList, `{}`, firstReplyWait},
		{payload.OpList, `{"target":"a.>","quick":true}`, firstReplyWait},
		{payload.OpList, `{"target":"a.>"}`, 30 * time.Second},
		{payload.OpRemove, `{"all":true,"dry_run":true}`, 30 * time.Second},
		{payload.OpRemove, `{"all":true}`, time.Minute},
	} {
		r := request{op: c.op, effect: effectOf(c.op), msg: nats.Msg{Data: []byte(c.body)}}
		r.classify()
		tries := tries{effect: r.effect, lengthy: r.lengthy, began: began, sent: began, deadline: began.Add(time.Minute)}
		if got := tries.replyBy().Sub(began); got != c.want {
			t.Errorf("%s %s waits %s, and should %s", c.op, c.body, got, c.want)
		}
	}
}
