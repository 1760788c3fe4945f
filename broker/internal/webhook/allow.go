package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// ErrNotAllowed means that a callback's host is not on the allow list.
var ErrNotAllowed = errors.New("callback host is not allowed")

const anyPort = 0

// endpoint is a host and port, in the one spelling that all of theirs share.
type endpoint struct {
	host string
	port uint16
}

func (e endpoint) String() string { return net.JoinHostPort(e.host, strconv.Itoa(int(e.port))) }

type allowList map[endpoint]bool

func parseAllowList(entries []string) (allowList, error) {
	list := allowList{}
	for i, entry := range entries {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		e, ok := parseAllowed(entry)
		if !ok {
			name := strconv.Quote(entry)
			if strings.ContainsAny(entry, "/@?") { // A pasted URL may hold a secret, so the error does not quote it.
				name = "value " + strconv.Itoa(i+1)
			}
			return nil, fmt.Errorf("--allow-callback %s is not HOST or HOST:PORT: give one host, such as api.example.com:8443, with no scheme, path or wildcard", name)
		}
		list[e] = true
	}
	return list, nil
}

func parseAllowed(entry string) (endpoint, bool) {
	if host, port, err := net.SplitHostPort(entry); err == nil {
		return parseEndpoint(host, port)
	}
	if strings.HasPrefix(entry, "[") && strings.HasSuffix(entry, "]") {
		entry = entry[1 : len(entry)-1]
	}
	host, ok := canonicalHost(entry)
	return endpoint{host, anyPort}, ok
}

func parseEndpoint(host, port string) (endpoint, bool) {
	host, ok := canonicalHost(host)
	n, err := strconv.ParseUint(port, 10, 16)
	return endpoint{host, uint16(n)}, ok && err == nil && n != anyPort
}

var asciiHost = regexp.MustCompile(`^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?$`)

// canonicalHost converts other scripts as net/http does before it dials, so
// that the name checked is the name called.
func canonicalHost(host string) (string, bool) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().String(), true
	}
	if !asciiHost.MatchString(host) {
		var err error
		if host, err = idna.Lookup.ToASCII(host); err != nil || !asciiHost.MatchString(host) {
			return "", false
		}
	}
	return strings.TrimSuffix(strings.ToLower(host), "."), true
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// check returns the parsed URL if it may be called.
func (l allowList) check(rawURL string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil { // err is not passed on, since it quotes the URL.
		return nil, errors.New("callback URL is malformed: check its host and port, and percent-encode special characters")
	}
	defaultPort, ok := defaultPorts[u.Scheme]
	if !ok {
		return nil, errors.New("callback URL must start with http:// or https://")
	}
	e, ok := parseEndpoint(u.Hostname(), cmp.Or(u.Port(), defaultPort))
	if !ok {
		return nil, errors.New("callback URL needs a valid host, and a port from 1 to 65535 if it has one")
	}
	if !l[e] && !l[endpoint{e.host, anyPort}] {
		if u.User == nil && strings.Contains(rawURL, "@") {
			// After an unescaped "/" in a password, what parsed as the host is part of the credentials.
			return nil, fmt.Errorf("%w: add it with --allow-callback HOST[:PORT], and percent-encode any password", ErrNotAllowed)
		}
		return nil, fmt.Errorf("%w: start the scheduler with --allow-callback %s", ErrNotAllowed, e)
	}
	// net/http sends the query as written, and a space would end the request line.
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u, nil
}
