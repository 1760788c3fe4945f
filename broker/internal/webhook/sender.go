// Package webhook delivers firings as HTTP requests, to allowed hosts only.
//
// URLs, headers and responses often carry secrets, so no error from this
// package holds a URL's userinfo, path or query, a header's value or any part
// of a response beyond its status. They are safe to log and to show.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	defaultTimeout    = 30 * time.Second
	maxResponseHeader = 64 << 10
	maxResponseBody   = 64 << 10
	maxIdlePerHost    = 64
	maxIdle           = 512

	// Common servers drop an idle connection after five seconds. Leaving first
	// spares a call from failing on one that is just being closed.
	idleTimeout = 4 * time.Second
)

// Config says where callbacks may go and how they are signed.
type Config struct {
	// Allow lists the hosts that may be called, each as HOST (any port) or
	// HOST:PORT. Names are compared, not the addresses they resolve to. With
	// none, every callback is refused.
	Allow []string
	// Secret is a Standard Webhooks secret, "whsec_" and a base64 key. Empty
	// means that calls are not signed.
	Secret string
}

// Call is one attempt to deliver a firing.
type Call struct {
	// URL is an http or https URL. Its userinfo is sent as basic authentication.
	URL string
	// Method is the HTTP method. Empty means POST, or GET when Body is empty.
	Method string
	// Header holds the user's headers, with Nats-Msg-Id and Sched-Fired-*.
	Header map[string][]string
	// Body is the job's payload.
	Body []byte
	// FiringID is sent as Idempotency-Key, and as webhook-id when signing.
	FiringID string
	// Timeout bounds the whole call. Zero means 30 seconds.
	Timeout time.Duration
}

// Sender makes callbacks. It is safe for concurrent use.
type Sender struct {
	allowed allowList
	signer  *standardwebhooks.Webhook // nil when unsigned

	// When a reused connection breaks, net/http sends an idempotent request
	// again by itself, perhaps while the first is still being handled. A body
	// that cannot be rewound prevents that; a request without a body has to
	// keep off reused connections.
	pooled, singleUse *http.Transport
}

// New returns a Sender, or an error that names the setting at fault.
func New(cfg Config) (*Sender, error) {
	allowed, err := parseAllowList(cfg.Allow)
	if err != nil {
		return nil, err
	}
	s := &Sender{allowed: allowed, pooled: newTransport(), singleUse: newTransport()}
	s.singleUse.DisableKeepAlives = true
	if cfg.Secret != "" {
		if s.signer, err = newSigner(cfg.Secret); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// newTransport has no Proxy, so the environment cannot reroute a call. It does not limit
// connections: the scheduler's window does, and a call that queued here would use up its time.
func newTransport() *http.Transport {
	var http1 http.Protocols
	http1.SetHTTP1(true)
	return &http.Transport{
		Protocols:              &http1,
		DisableCompression:     true,
		TLSHandshakeTimeout:    defaultTimeout, // A handshake outlives the call that began it.
		MaxResponseHeaderBytes: maxResponseHeader,
		MaxIdleConnsPerHost:    maxIdlePerHost,
		MaxIdleConns:           maxIdle,
		IdleConnTimeout:        idleTimeout,
	}
}

// Check reports whether rawURL may be called. The error matches
// [ErrNotAllowed] if the URL is well formed but its host is not allowed.
func (s *Sender) Check(rawURL string) error {
	_, err := s.allowed.check(rawURL)
	return err
}

// Send makes at most one request, follows no redirect, and returns nil if the
// answer is 2xx. Any error is an [*Error].
func (s *Sender) Send(ctx context.Context, call Call) error {
	timeout := cmp.Or(call.Timeout, defaultTimeout)
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	req, err := s.newRequest(callCtx, call)
	if err != nil {
		return &Error{cause: err}
	}
	transport := s.pooled
	if len(call.Body) == 0 {
		transport = s.singleUse
	}
	resp, err := transport.RoundTrip(req)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return &Error{cause: ctx.Err()}
	case callCtx.Err() != nil:
		return &Error{cause: fmt.Errorf("no answer within %v: %w", timeout, callCtx.Err())}
	default:
		return &Error{cause: withoutPeerText(err)}
	}
	defer resp.Body.Close()

	// The status decides; reading on only frees the connection for reuse. After
	// a 101 the body is the bare connection, which no deadline covers.
	if resp.StatusCode != http.StatusSwitchingProtocols {
		_, _ = io.CopyN(io.Discard, resp.Body, maxResponseBody)
	}
	if resp.StatusCode/100 == 2 {
		return nil
	}
	return &Error{Status: resp.StatusCode, RetryAfter: parseRetryAfter(resp.Header.Get("Retry-After"), time.Now())}
}

func (s *Sender) newRequest(ctx context.Context, call Call) (*http.Request, error) {
	target, err := s.allowed.check(call.URL)
	if err != nil {
		return nil, err
	}
	if err := CheckHeader(call.Header); err != nil {
		return nil, err
	}
	method := strings.ToUpper(strings.TrimSpace(call.Method))
	if method == "" {
		method = http.MethodPost
		if len(call.Body) == 0 {
			method = http.MethodGet
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(call.Body))
	if err != nil || method == http.MethodConnect {
		return nil, fmt.Errorf("%q is not a method for a callback: use one such as POST, PUT or GET", call.Method)
	}
	req.GetBody = nil // see Sender.pooled

	req.Header = requestHeader(call.Header)
	req.Header.Set("Idempotency-Key", call.FiringID)
	if user := target.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if s.signer != nil {
		now := time.Now()
		signature, err := s.signer.Sign(call.FiringID, now, call.Body)
		if err != nil {
			return nil, fmt.Errorf("sign: %w", err)
		}
		req.Header.Set(standardwebhooks.HeaderWebhookID, call.FiringID)
		req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
		req.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	return req, nil
}

// Close closes idle connections. Calls under way end with their contexts.
func (s *Sender) Close() {
	s.pooled.CloseIdleConnections()
	s.singleUse.CloseIdleConnections()
}
