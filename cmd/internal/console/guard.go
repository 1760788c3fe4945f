package console

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
)

// Trusted Types make the browser refuse markup built from a string, so a
// user's text cannot become part of the page even by mistake.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// guard keeps other sites' pages from driving the console through a visitor's browser.
func guard(hosts hostRule, next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		switch {
		case !hosts.allows(r.Host):
			refuse(w, payload.Errorf(payload.CodeForbidden,
				"Host %s is not a name of this console: use the address it listens on, or allow the name with --http-host", payload.Quote(r.Host)))
		case origins.Check(r) != nil:
			refuse(w, payload.Errorf(payload.CodeForbidden, "a page of another site may not send this request: use the console's own page, or a program"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// hostRule stops DNS rebinding, in which a site points its own name at the
// console and so becomes its origin.
type hostRule struct {
	names []string
	// An IP address cannot be rebound, and beyond loopback NAT and port
	// mapping hide which ones lead here.
	anyAddress bool
}

var hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)

func newHostRule(addr string, exposed bool, further []string) (hostRule, error) {
	rule := hostRule{names: []string{"localhost", bareHost(addr)}, anyAddress: exposed}
	if machine, err := os.Hostname(); err == nil && exposed {
		rule.names = append(rule.names, bareHost(machine))
	}
	for _, given := range further {
		name := bareHost(strings.TrimSpace(given))
		if !hostName.MatchString(name) {
			return rule, fmt.Errorf("console host %q is not a DNS name: give one such as sched.example.com, with no scheme or wildcard", given)
		}
		rule.names = append(rule.names, name)
	}
	return rule, nil
}

// allows ignores the port, which a tunnel or a proxy may change.
func (h hostRule) allows(host string) bool {
	host = bareHost(host)
	if ip, err := netip.ParseAddr(host); err == nil && (h.anyAddress || ip.IsLoopback()) {
		return true
	}
	return host != "" && slices.Contains(h.names, host)
}

func bareHost(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}
