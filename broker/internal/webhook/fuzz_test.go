package webhook

import (
	"testing"
	"time"
)

func FuzzAllowList(f *testing.F) {
	f.Add("Example.com.:8443", "https://example.com:8443/a")
	f.Add("[::1]", "http://[::1]:9/a b?c d")
	f.Add("bücher.example", "http://u:p@xn--bcher-kva.example")
	f.Add("a.example", "http://a.example:p/w@b.example")
	f.Fuzz(func(t *testing.T, entry, target string) {
		list, err := parseAllowList([]string{entry})
		if err != nil {
			return
		}
		called, err := list.check(target)
		if err != nil {
			return
		}
		host, _ := canonicalHost(called.Hostname())
		for allowed := range list {
			if allowed.host != host {
				t.Errorf("%q lets %q through", entry, target)
			}
		}
	})
}

func FuzzRetryAfter(f *testing.F) {
	for _, value := range []string{"5", "-5", "99999999999999999999", "Fri, 31 Dec 9999 23:59:59 GMT", "soon"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if wait := parseRetryAfter(value, time.Unix(1e9, 0)); wait < 0 || wait > maxRetryAfter {
			t.Errorf("%q asks for %v", value, wait)
		}
	})
}
