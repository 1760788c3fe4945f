package webhook

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// transportHeaders decide where a request goes or where it ends.
var transportHeaders = []string{
	"Connection", "Content-Length", "Expect", "Host", "Http2-Settings", "Keep-Alive",
	"Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// signatureHeaders are dropped even from unsigned calls: only the sender vouches for a call.
var signatureHeaders = []string{"Webhook-Id", "Webhook-Signature", "Webhook-Timestamp"}

// CheckHeader returns an error naming the first header that HTTP cannot carry,
// or that would change how a request is routed or framed.
func CheckHeader(h map[string][]string) error {
	for _, name := range slices.Sorted(maps.Keys(h)) {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("header name %q cannot be sent over HTTP: use letters, digits and hyphens", name)
		}
		if slices.Contains(transportHeaders, http.CanonicalHeaderKey(name)) {
			return fmt.Errorf("header %s cannot be set on a callback, as it controls the HTTP connection: remove it", name)
		}
		for _, value := range h[name] {
			if !httpguts.ValidHeaderFieldValue(value) {
				return fmt.Errorf("header %s has a control character in its value, which HTTP cannot carry: remove or encode it", name)
			}
		}
	}
	return nil
}

// requestHeader copies h, whose names are case-sensitive, to HTTP, where they
// are not. A user's "nats-msg-id" must not become a value of our Nats-Msg-Id.
func requestHeader(h map[string][]string) http.Header {
	out := make(http.Header, len(h))
	for _, name := range slices.Sorted(maps.Keys(h)) {
		key := http.CanonicalHeaderKey(name)
		ours := key == "Nats-Msg-Id" || strings.HasPrefix(key, "Sched-Fired-")
		if ours && name != key || slices.Contains(signatureHeaders, key) {
			continue
		}
		out[key] = append(out[key], h[name]...)
	}
	if out.Get("User-Agent") == "" {
		out.Set("User-Agent", "natsched")
	}
	return out
}
