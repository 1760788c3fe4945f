package webhook

import (
	"errors"
	"strings"
	"testing"
	"time"
)

// secret marks every part of the input that no error may repeat.
const secret = "s3cret"

func newSender(t *testing.T, cfg Config) *Sender {
	t.Helper()
	s, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func wantSafeError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
	for ; err != nil; err = errors.Unwrap(err) {
		if strings.Contains(err.Error(), secret) {
			t.Errorf("error leaks a secret: %v", err)
		}
	}
}

func TestCheck(t *testing.T) {
	s := newSender(t, Config{Allow: []string{
		" API.Example.com ", "", "tls.example:443", "my_service:8080", "2001:DB8::1", "[2001:db8::2]", "[2001:db8::3]:8080", "bücher.example",
	}})
	for _, url := range []string{
		"https://api.example.com", " HTTP://Api.Example.COM.:9000/a?b=c ", "https://u:p@tls.example/", "http://tls.example:443",
		"http://my_service:8080", "http://[2001:db8:0::1]:1/", "http://[2001:db8::2]", "http://[2001:DB8::3]:8080",
		"http://BÜCHER.example", "http://xn--bcher-kva.example",
	} {
		if err := s.Check(url); err != nil {
			t.Errorf("%s: %v", url, err)
		}
	}
	for _, url := range []string{
		"http://tls.example", "http://[2001:db8::3]", "http://sub.api.example.com", "http://api.example.com.other.example",
		"http://api.example.com@other.example", "http://other.example#@api.example.com", "http://apİ.example.com",
		"http://s3cret:s3cret@other.example/s3cret?s3cret", "http://s3cret:123/4@api.example.com",
	} {
		err := s.Check(url)
		wantSafeError(t, err, "--allow-callback")
		if !errors.Is(err, ErrNotAllowed) {
			t.Errorf("%s: %v, want ErrNotAllowed", url, err)
		}
	}
	for _, url := range []string{
		"", "api.example.com/s3cret", "ftp://api.example.com", "http:///s3cret", "http:s3cret", "http://u:s3cret/@api.example.com",
		"http://api.example.com:0", "http://api.example.com:65536", "http://api.example.com/s3cret%zz", "http://api.example.com/\ns3cret",
	} {
		err := s.Check(url)
		wantSafeError(t, err, "callback URL")
		if errors.Is(err, ErrNotAllowed) {
			t.Errorf("%q is malformed, but got %v", url, err)
		}
	}
}

func TestNothingIsAllowedByDefault(t *testing.T) {
	wantSafeError(t, newSender(t, Config{}).Check("http://localhost/"), "--allow-callback localhost:80")
}

func TestBadConfig(t *testing.T) {
	for _, entry := range []string{"*", "*.example.com", "https://u:s3cret@example.com/s3cret", "example.com/a", "a:0", "a:http", "a:", ":80", "a,b", "a b"} {
		_, err := New(Config{Allow: []string{entry}})
		wantSafeError(t, err, "HOST:PORT")
	}
	for _, key := range []string{"whsec_", " ", "whsec_s3cret!"} {
		_, err := New(Config{Secret: key})
		wantSafeError(t, err, "base64")
	}
	for _, key := range []string{"whsec_YQ==", "YQ==", "whsec_" + strings.Repeat("abcd", 7) + "abc="} {
		_, err := New(Config{Secret: key})
		wantSafeError(t, err, "shorter than 24 bytes")
	}
}

func TestCheckHeader(t *testing.T) {
	if err := CheckHeader(map[string][]string{"authorization": {"Bearer x"}, "X-Name": {"Zoë", ""}}); err != nil {
		t.Error(err)
	}
	for name, value := range map[string]string{
		"host": secret, "CONTENT-LENGTH": "1", "Transfer-Encoding": "chunked", "Connection": "close", "TE": "trailers", "Upgrade": "h2c",
		"Two Words": secret, "Größe": secret, "X-Line": secret + "\r\nHost: a", "X-Nul": secret + "\x00",
	} {
		wantSafeError(t, CheckHeader(map[string][]string{name: {"", value}}), name)
	}
}

func TestParseRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"":                              0,
		"soon":                          0,
		"-5":                            0,
		"120":                           2 * time.Minute,
		"99999999999999999999999":       24 * time.Hour,
		"Tue, 01 Jan 2030 00:01:30 GMT": 90 * time.Second,
		"Mon, 31 Dec 2029 23:00:00 GMT": time.Nanosecond,
		"0":                             time.Nanosecond,
		"Fri, 31 Dec 9999 00:00:00 GMT": 24 * time.Hour,
	} {
		if got := parseRetryAfter(value, now); got != want {
			t.Errorf("%q = %v, want %v", value, got, want)
		}
	}
}
