package payload

import (
	"net/url"
	"strings"
)

// MaxTargetBytes is the size of the longest target, which is a URL.
const MaxTargetBytes = 2048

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
	if len(target) > MaxTargetBytes {
		return Invalid(FieldTarget, "is %d bytes, over the limit of %d: shorten it", len(target), MaxTargetBytes)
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

// Origin is the scheme and host of a URL, as a runner for callbacks names them.
func Origin(target string) string {
	parsed, err := url.Parse(target)
	if err != nil {
		return target
	}
	return parsed.Scheme + "://" + strings.TrimSuffix(strings.ToLower(parsed.Host), map[string]string{"http": ":80", "https": ":443"}[parsed.Scheme])
}

// isOrigin reports whether a target is a URL that names no more than a host.
func isOrigin(target string) bool {
	parsed, err := url.Parse(target)
	return IsURL(target) && err == nil && parsed.User == nil && strings.Trim(parsed.Path, "/") == "" && parsed.RawQuery == "" && parsed.Fragment == ""
}

// Governs reports whether the target of a runner or a hold takes in another, be that a job's or a narrower pattern.
// A URL is taken in by itself and by its origin.
func Governs(pattern, target string) bool {
	if IsURL(pattern) || IsURL(target) {
		return pattern == target || IsURL(pattern) && IsURL(target) && pattern == Origin(target)
	}
	return Covers(pattern, target)
}

// Holds reports whether a hold takes in a target. ">" takes in URLs too, and a URL with no query takes in its path with any.
func Holds(hold, target string) bool {
	if !IsURL(target) || !IsURL(hold) {
		return hold == ">" || Governs(hold, target)
	}
	held, heldErr := url.Parse(hold)
	called, calledErr := url.Parse(target)
	return heldErr == nil && calledErr == nil && Origin(hold) == Origin(target) &&
		(isOrigin(hold) || held.Path == called.Path && (held.RawQuery == "" || held.RawQuery == called.RawQuery))
}
