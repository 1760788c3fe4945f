package webhook

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const signingKey = "whsec_bmF0c2NoZWQgdGVzdCBzaWduaW5nIGtleQ=="

// serve starts a server, and returns a sender that may call only that one and a
// URL in which everything but the host is secret.
func serve(t *testing.T, key string, handler http.HandlerFunc) (*Sender, string) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	host := server.Listener.Addr().String()
	return newSender(t, Config{Allow: []string{host}, Secret: key}), "http://s3cret:s3cret%2F@" + host + "/s3cret?q=s3cret"
}

type received struct {
	*http.Request
	body []byte
}

// deliver sends call to a new server, adding call.URL to its URL.
func deliver(t *testing.T, key string, call Call) received {
	t.Helper()
	got := make(chan received, 1)
	s, url := serve(t, key, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got <- received{r, body}
		w.WriteHeader(http.StatusNoContent)
	})
	call.URL = url + call.URL
	if err := s.Send(t.Context(), call); err != nil {
		t.Fatal(err)
	}
	return <-got
}

func failure(t *testing.T, err error) *Error {
	t.Helper()
	e, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("error = %v, want an *Error", err)
	}
	return e
}

func TestSignedCallArrivesWhole(t *testing.T) {
	body := make([]byte, 256)
	for i := range body {
		body[i] = byte(i)
	}
	got := deliver(t, signingKey+"\n", Call{URL: "&name=two words", Body: body, FiringID: "f-1", Header: map[string][]string{
		"X-Tag": {"a", "b"}, "x-tag": {"c"}, "Nats-Msg-Id": {"f-1"}, "Sched-Fired-Job": {"größe"},
		"nats-msg-id": {"user"}, "SCHED-FIRED-JOB": {"user"}, "sched-fired-missed": {"user"},
		"idempotency-key": {"user"}, "webhook-id": {"user"}, "Webhook-Signature": {"user"}, "authorization": {"user"},
	}})

	if !bytes.Equal(got.body, body) || got.FormValue("name") != "two words" {
		t.Errorf("got %s with %q", got.URL, got.body)
	}
	for name, want := range map[string][]string{
		"X-Tag": {"a", "b", "c"}, "Nats-Msg-Id": {"f-1"}, "Sched-Fired-Job": {"größe"}, "Sched-Fired-Missed": nil,
		"Idempotency-Key": {"f-1"}, "Webhook-Id": {"f-1"}, "User-Agent": {"natsched"},
	} {
		if !slices.Equal(got.Header[name], want) {
			t.Errorf("%s = %q, want %q", name, got.Header[name], want)
		}
	}
	if user, password, _ := got.BasicAuth(); user != secret || password != secret+"/" {
		t.Errorf("basic auth = %q, %q", user, password)
	}
	verifier, err := standardwebhooks.NewWebhook(signingKey)
	if err != nil {
		t.Fatal(err)
	}
	if err := verifier.Verify(got.body, got.Header); err != nil {
		t.Error(err)
	}
}

func TestUnsignedCallCarriesNoSignature(t *testing.T) {
	got := deliver(t, "", Call{Header: map[string][]string{"webhook-signature": {"user"}}})
	if signature := got.Header.Get("Webhook-Signature"); signature != "" {
		t.Errorf("signature = %q", signature)
	}
}

func TestMethod(t *testing.T) {
	for _, c := range []struct{ method, body, want string }{{"", "", "GET"}, {"", "x", "POST"}, {"POST", "", "POST"}, {" put ", "x", "PUT"}} {
		got := deliver(t, "", Call{Method: c.method, Body: []byte(c.body)})
		if got.Method != c.want || got.ContentLength != int64(len(c.body)) {
			t.Errorf("%+v arrived as %s with length %d", c, got.Method, got.ContentLength)
		}
	}
}

func TestRefusedCallsReachNobody(t *testing.T) {
	unreached := func(http.ResponseWriter, *http.Request) { t.Error("a refused call arrived") }
	s, url := serve(t, "", unreached)
	_, other := serve(t, "", unreached)

	if err := failure(t, s.Send(t.Context(), Call{URL: other})); !errors.Is(err, ErrNotAllowed) {
		t.Errorf("error = %v, want ErrNotAllowed", err)
	}
	wantSafeError(t, s.Send(t.Context(), Call{URL: url, Method: "connect"}), "method")
	wantSafeError(t, s.Send(t.Context(), Call{URL: url, Method: "GET /"}), "method")
	wantSafeError(t, s.Send(t.Context(), Call{URL: url, Header: map[string][]string{"Host": {secret}}}), "Host")
}

func TestRedirectIsAFailure(t *testing.T) {
	_, other := serve(t, "", func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	s, url := serve(t, "", http.RedirectHandler(other, http.StatusFound).ServeHTTP)
	wantSafeError(t, s.Send(t.Context(), Call{URL: url}), "302 Found: redirects are not followed")
}

func TestFailureCarriesStatusAndRetryAfter(t *testing.T) {
	s, url := serve(t, "", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7")
		http.Error(w, secret, http.StatusTooManyRequests)
	})
	err := failure(t, s.Send(t.Context(), Call{URL: url}))
	wantSafeError(t, err, "429")
	if err.Status != http.StatusTooManyRequests || err.RetryAfter != 7*time.Second {
		t.Errorf("got %d and %v", err.Status, err.RetryAfter)
	}
}

func TestHangingCallEnds(t *testing.T) {
	s, url := serve(t, "", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	wantSafeError(t, s.Send(t.Context(), Call{URL: url, Timeout: 50 * time.Millisecond}), "no answer within 50ms")

	ctx, cancel := context.WithCancel(t.Context())
	s, url = serve(t, "", func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if err := s.Send(ctx, Call{URL: url}); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want context.Canceled", err)
	}
}

func TestLongBodyIsNotReadToItsEnd(t *testing.T) {
	wrote := make(chan error, 1)
	s, url := serve(t, "", func(w http.ResponseWriter, _ *http.Request) {
		var err error
		chunk := make([]byte, 1<<20)
		for i := 0; i < 1024 && err == nil; i++ {
			_, err = w.Write(chunk)
		}
		wrote <- err
	})
	if err := s.Send(t.Context(), Call{URL: url}); err != nil {
		t.Fatal(err)
	}
	if <-wrote == nil {
		t.Error("the sender read a whole gibibyte")
	}
}

func TestBrokenAnswersAreNotQuoted(t *testing.T) {
	for answer, want := range map[string]string{
		"":                                  "closed the connection",
		"s3cret\r\n\r\n":                    "no valid HTTP answer",
		"HTTP/1.1 200 OK\r\ns3cret\r\n\r\n": "no valid HTTP answer",
		"HTTP/1.1 500 s3cret\r\n\r\n":       "500 Internal Server Error",
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat(secret, 20_000) + "\r\n\r\n": "64 KiB",
	} {
		s, url := serve(t, "", func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, answer)
				_ = conn.Close()
			}
		})
		wantSafeError(t, s.Send(t.Context(), Call{URL: url}), want)
	}
}

func TestTLSFailuresNameTheCause(t *testing.T) {
	s, url := serve(t, "", http.NotFound)
	wantSafeError(t, s.Send(t.Context(), Call{URL: strings.Replace(url, "http", "https", 1)}), "does not speak TLS")

	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	s = newSender(t, Config{Allow: []string{untrusted.Listener.Addr().String()}})
	wantSafeError(t, s.Send(t.Context(), Call{URL: untrusted.URL + "/s3cret"}), "certificate")
}

func TestBrokenConnectionIsNotRetried(t *testing.T) {
	for _, call := range []Call{{}, {Method: "POST"}, {Body: []byte("x")}} {
		var requests atomic.Int32
		s, url := serve(t, "", func(http.ResponseWriter, *http.Request) {
			if requests.Add(1) == 2 { // on the connection that the first left open
				panic(http.ErrAbortHandler)
			}
		})
		call.URL, call.FiringID = url, "f-1"
		if err := s.Send(t.Context(), call); err != nil {
			t.Fatal(err)
		}
		if err := s.Send(t.Context(), call); err == nil || requests.Load() != 2 {
			t.Errorf("method %q, body %q: error %v after %d requests, want a failure after 2", call.Method, call.Body, err, requests.Load())
		}
	}
}
