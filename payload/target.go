package payload

import (
	"net/url"
	"slices"
	"strings"
)

const (
	maxURLBytes = 2048
	hidden      = "REDACTED"
)

// IsURL reports whether a target is an HTTP callback.
func IsURL(target string) bool {
	return hasPrefixFold(target, "http://") || hasPrefixFold(target, "https://")
}

func checkTarget(target string) (string, error) {
	target = strings.TrimSpace(target)
	if IsURL(target) {
		return target, checkURL(target)
	}
	if err := CheckPattern(target); err != nil {
		return target, err
	}
	switch {
	case strings.Contains(target, "*") || strings.Contains(target, ">"):
		return target, Invalid(FieldTarget, "%s has a wildcard: give one literal subject", Quote(target))
	case target[0] == '$' || strings.HasPrefix(target, subjectRoot):
		return target, Invalid(FieldTarget, "%s is reserved: give a subject that begins with neither $ nor %s", Quote(target), subjectRoot)
	}
	return target, nil
}

func checkURL(target string) error {
	if len(target) > maxURLBytes {
		return Invalid(FieldTarget, "is %d bytes, over the limit of %d: shorten it", len(target), maxURLBytes)
	}
	if parsed, err := url.Parse(target); err != nil || parsed.Hostname() == "" || !isPlainWord(target) {
		return Invalid(FieldTarget, "is not a well-formed URL: write it like https://example.com/hook, and percent-encode spaces")
	}
	return nil
}

// MatchTarget reports whether a selection's target takes in a job's. A URL is
// matched by itself, by its redacted form, and by ">".
func MatchTarget(pattern, target string) bool {
	if IsURL(target) {
		return pattern == ">" || pattern == target || IsURL(pattern) && pattern == RedactTarget(target)
	}
	return Covers(pattern, target)
}

// RedactTarget hides what may be a credential in a URL: the user, the password,
// the query's values, the fragment, and any segment of the path that looks like
// a token. A subject comes back as it is.
func RedactTarget(target string) string {
	if !strings.Contains(target, "://") || !strings.ContainsAny(target, "@?#") && redactPath(target) == target {
		return target
	}
	parsed, err := url.Parse(target)
	if err != nil {
		return hidden
	}
	if parsed.User != nil {
		parsed.User = url.User(hidden)
	}
	if parsed.RawQuery != "" {
		pairs := strings.Split(parsed.RawQuery, "&")
		for i, pair := range pairs {
			pairs[i] = hidden
			if name, _, ok := strings.Cut(pair, "="); ok {
				pairs[i] = name + "=" + hidden
			}
		}
		parsed.RawQuery = strings.Join(pairs, "&")
	}
	parsed.Fragment = ""
	parsed.RawPath = redactPath(parsed.EscapedPath())
	parsed.Path, _ = url.PathUnescape(parsed.RawPath) // it has just been escaped
	return parsed.String()
}

// redactPath is for chat and monitoring services, whose hooks have their secret in the path.
func redactPath(path string) string {
	const shortestToken = 20
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		mixedCase := strings.ToLower(segment) != segment && strings.ToUpper(segment) != segment
		if len(segment) >= shortestToken && (mixedCase || strings.ContainsAny(segment, "0123456789")) {
			segments[i] = hidden
		}
	}
	return strings.Join(segments, "/")
}

var credentialWords = []string{"auth", "cookie", "token", "secret", "key", "pass", "credential", "signature", "session", "jwt"}

// Redacted returns s with the credentials of a callback hidden: those in its
// URL, and the values of headers whose names suggest one.
func (s Spec) Redacted() Spec {
	if !IsURL(s.Target) {
		return s
	}
	s.Target = RedactTarget(s.Target)
	if s.Headers == nil {
		return s
	}
	shown := make(Header, len(s.Headers))
	for name, values := range s.Headers {
		lower := strings.ToLower(name)
		if slices.ContainsFunc(credentialWords, func(word string) bool { return strings.Contains(lower, word) }) {
			values = []string{hidden}
		}
		shown[name] = values
	}
	s.Headers = shown
	return s
}

// unredact puts back what [Spec.Redacted] hid in old, where an edit returns it unchanged.
func (s *Spec) unredact(old Spec) error {
	shown := old.Redacted()
	if s.Target == shown.Target {
		s.Target = old.Target
	} else if shown.Target != old.Target && strings.Contains(s.Target, hidden) {
		return Invalid(FieldTarget, "still holds %s where a credential was hidden: give the whole URL", hidden)
	}
	restored := make(Header, len(s.Headers))
	for name, values := range s.Headers {
		if slices.Equal(values, shown.Headers[name]) {
			values = old.Headers[name]
		}
		restored[name] = values
	}
	s.Headers = restored
	return nil
}
