package payload

import (
	"net/url"
	"slices"
	"strings"
)

// Hidden stands in for what may be a callback's credential.
const Hidden = "REDACTED"

// RedactTarget hides all of a URL that may be a credential: the user, the
// password, the path, the query's values and the fragment. Nothing tells a short
// token from a word, so no segment of the path is shown. A subject comes back as it is.
func RedactTarget(target string) string {
	return RedactURL(target, func(string) bool { return true })
}

// RedactURL is [RedactTarget] with a choice of the path's segments to hide.
func RedactURL(target string, hides func(segment string) bool) string {
	if !strings.Contains(target, "://") {
		return target
	}
	parsed, err := url.Parse(target)
	if err != nil || parsed.Opaque != "" {
		return Hidden
	}
	if parsed.User != nil {
		parsed.User = url.User(Hidden)
	}
	if parsed.RawQuery != "" {
		pairs := strings.Split(parsed.RawQuery, "&")
		for i, pair := range pairs {
			pairs[i] = Hidden
			if name, _, ok := strings.Cut(pair, "="); ok {
				pairs[i] = name + "=" + Hidden
			}
		}
		parsed.RawQuery = strings.Join(pairs, "&")
	}
	segments := strings.Split(parsed.EscapedPath(), "/")
	for i, segment := range segments {
		if segment != "" && hides(segment) {
			segments[i] = Hidden
		}
	}
	parsed.Fragment, parsed.RawPath = "", strings.Join(segments, "/")
	parsed.Path, _ = url.PathUnescape(parsed.RawPath) // It has just been escaped.
	return parsed.String()
}

// harmlessHeaders are the standard ones that describe a request and never authorize it.
var harmlessHeaders = []string{
	"accept", "accept-encoding", "accept-language", "cache-control", "content-encoding", "content-language", "content-type",
	"traceparent", "tracestate", "user-agent",
}

// Redacted returns s with what may be a callback's credentials hidden: those in
// its URL, and the value of every header but a few standard ones.
func (s Spec) Redacted() Spec {
	// A rejected submission may have its URL under a name that was misspelt.
	isCallback := strings.Contains(s.Target, "://")
	for _, values := range s.Headers {
		isCallback = isCallback || s.Target == "" && slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, "://") })
	}
	if !isCallback {
		return s
	}
	s.Target = RedactTarget(s.Target)
	if s.Headers == nil {
		return s
	}
	shown := make(Header, len(s.Headers))
	for name, values := range s.Headers {
		// Only a rejected submission keeps the scheduler's own headers.
		if !slices.Contains(harmlessHeaders, strings.ToLower(name)) && !hasPrefixFold(name, "Sched-") {
			values = []string{Hidden}
		}
		for _, value := range values {
			shown[name] = append(shown[name], RedactTarget(value))
		}
	}
	s.Headers = shown
	return s
}

func hides(text string) bool { return strings.Contains(text, Hidden) }

// unredact puts back what [Spec.Redacted] hid in old, where an edit returns it unchanged.
func (s *Spec) unredact(old Spec) error {
	shown := old.Redacted()
	if s.Target == shown.Target {
		s.Target = old.Target
	} else if shown.Target != old.Target && hides(s.Target) {
		return Invalid(FieldTarget, "still holds %s where a credential was hidden: give the whole URL", Hidden)
	}
	restored := make(Header, len(s.Headers))
	for name, values := range s.Headers {
		if slices.Equal(values, shown.Headers[name]) {
			if !IsURL(s.Target) && !slices.Equal(values, old.Headers[name]) {
				return Invalid(FieldHeaders, "hide the value of %s, which a subject's job would show and send: give the value itself, or leave that header out", Quote(name))
			}
			values = old.Headers[name]
		}
		if IsURL(old.Target) && slices.ContainsFunc(values, hides) && !slices.ContainsFunc(old.Headers[name], hides) {
			return Invalid(FieldHeaders, "still hold %s in %s, where a value was hidden: give the value itself", Hidden, Quote(name))
		}
		restored[name] = values
	}
	s.Headers = restored
	return nil
}
