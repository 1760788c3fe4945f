package payload

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Op is an operation: the last token of a request's subject.
type Op string

// The operations, each with its request and its reply.
const (
	OpAdd        Op = "add"        // headers and payload (see [Spec.ReadRequest]) → Added
	OpSubmit     Op = "submit"     // as add → a JetStream PubAck
	OpBatch      Op = "batch"      // Batch → BatchAdded
	OpGet        Op = "get"        // Ref → Job
	OpPayload    Op = "payload"    // Ref → the payload's bytes, not JSON
	OpList       Op = "list"       // ListQuery → JobPage
	OpTimeline   Op = "timeline"   // TimelineQuery → Timeline
	OpUpdate     Op = "update"     // Update → Job
	OpRemove     Op = "remove"     // Removal → Removed
	OpPause      Op = "pause"      // Selection → Changed
	OpResume     Op = "resume"     // Selection → Changed
	OpShift      Op = "shift"      // Shift → Changed
	OpWhy        Op = "why"        // Ref → Why
	OpRetry      Op = "retry"      // Selection → Changed
	OpRun        Op = "run"        // Ref → Job
	OpPreview    Op = "preview"    // PreviewQuery → Preview
	OpRegister   Op = "register"   // Registration → Runner
	OpUnregister Op = "unregister" // Runner → Runner
	OpRunners    Op = "runners"    // nothing → Runners
	OpHistory    Op = "history"    // HistoryQuery → HistoryPage
	OpReplay     Op = "replay"     // ReplayQuery → Replayed
	OpExport     Op = "export"     // ExportQuery → ExportPage
	OpImport     Op = "import"     // Import → Imported
	OpApply      Op = "apply"      // Set → Applied
	OpStats      Op = "stats"      // nothing → Stats
	OpStandby    Op = "standby"    // Hold → Stats
	OpStart      Op = "start"      // Hold → Stats
)

// The operations on calendars.
const (
	OpSetCalendar    Op = "set_calendar"    // Calendar → Calendar
	OpRemoveCalendar Op = "remove_calendar" // CalendarRef → Calendar
	OpCalendars      Op = "calendars"       // nothing → Calendars
)

// OpActivity reports how attempts have ended lately: nothing → Activity.
const OpActivity Op = "activity"

// OpPull is how a worker asks for firings: Pull → a frame. It waits, and is never sent twice, so it is not among [Ops].
const OpPull Op = "pull"

// Ops lists every operation.
func Ops() []Op {
	return []Op{
		OpAdd, OpSubmit, OpBatch, OpGet, OpPayload, OpList, OpTimeline, OpUpdate, OpRemove, OpPause, OpResume, OpRetry,
		OpRun, OpPreview, OpRegister, OpUnregister, OpRunners, OpHistory, OpReplay, OpExport, OpImport, OpStats, OpStandby, OpStart,
		OpShift, OpWhy, OpApply, OpSetCalendar, OpRemoveCalendar, OpCalendars, OpActivity,
	}
}

// DefaultTenant is the tenant served when none is named.
const DefaultTenant = "default"

const (
	subjectRoot     = "sched."
	maxSubjectBytes = 1024
)

// Subject is where a tenant takes requests for an operation.
func Subject(tenant string, op Op) string { return subjectRoot + tenant + "." + string(op) }

// EventSubject is where a tenant's events of one kind appear. The kind "*" is all of them.
func EventSubject(tenant string, kind EventKind) string {
	return subjectRoot + tenant + ".events." + string(kind)
}

// PingSubject is answered by every instance that serves a tenant, leading or
// not. It tells a failover, which is worth waiting out, from an unknown tenant.
func PingSubject(tenant string) string { return subjectRoot + tenant + ".instances.ping" }

var tenantName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// CheckTenant refuses a name that cannot be a subject token and part of a bucket's name.
func CheckTenant(name string) error {
	if name == "" {
		return Invalid(FieldTenant, "is missing: name one, such as %q", DefaultTenant)
	}
	if !tenantName.MatchString(name) {
		return Invalid(FieldTenant, "%s is not a name: use up to 64 letters, digits, hyphens and underscores", Quote(name))
	}
	return nil
}

// CheckPattern refuses what is not a subject, with or without wildcards.
func CheckPattern(pattern string) error {
	switch {
	case pattern == "":
		return Invalid(FieldTarget, "(Sched-Target) is missing: give a subject, such as orders.timeout")
	case len(pattern) > maxSubjectBytes:
		return Invalid(FieldTarget, "is %d bytes, over the limit of %d: shorten it", len(pattern), maxSubjectBytes)
	case strings.Contains(pattern, "://"):
		return Invalid(FieldTarget, "%s is not a subject: only http:// and https:// URLs can be a job's target", Quote(RedactTarget(pattern)))
	case !isPlainWord(pattern):
		return Invalid(FieldTarget, "%s holds white space or is not plain text: give a subject such as orders.timeout", Quote(pattern))
	case pattern[0] == '.' || pattern[len(pattern)-1] == '.' || strings.Contains(pattern, ".."):
		return Invalid(FieldTarget, "%s has an empty token: remove the extra dot", Quote(pattern))
	case strings.HasPrefix(pattern, ">.") || strings.Contains(pattern, ".>."):
		return Invalid(FieldTarget, "%s has > before its end: use * for one token", Quote(pattern))
	}
	return nil
}

func isPlainWord(text string) bool {
	for _, r := range text {
		if r <= ' ' || r >= utf8.RuneSelf-1 && (unicode.IsSpace(r) || unicode.IsControl(r)) {
			return false
		}
	}
	return utf8.ValidString(text)
}

// Covers reports whether every subject that inner matches is matched by
// pattern too. With a literal inner it is the usual subject match.
func Covers(pattern, inner string) bool {
	for {
		want, patternRest, patternGoesOn := strings.Cut(pattern, ".")
		token, innerRest, innerGoesOn := strings.Cut(inner, ".")
		if want == ">" {
			return true
		}
		if token == ">" || want != "*" && want != token || patternGoesOn != innerGoesOn {
			return false
		}
		if !patternGoesOn {
			return true
		}
		pattern, inner = patternRest, innerRest
	}
}

// Overlaps reports whether some subject matches both patterns.
func Overlaps(a, b string) bool {
	for {
		tokenA, restA, aGoesOn := strings.Cut(a, ".")
		tokenB, restB, bGoesOn := strings.Cut(b, ".")
		if tokenA == ">" || tokenB == ">" {
			return true
		}
		tokensMatch := tokenA == tokenB || tokenA == "*" || tokenB == "*"
		if !tokensMatch || aGoesOn != bGoesOn {
			return false
		}
		if !aGoesOn {
			return true
		}
		a, b = restA, restB
	}
}
