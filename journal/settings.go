package journal

import (
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// UnsafeError reports a stream setting under which jobs could be lost.
type UnsafeError struct{ Stream, Fault string }

func (e *UnsafeError) Error() string {
	return fmt.Sprintf("stream %s could lose jobs: it %s (see nats stream edit)", e.Stream, e.Fault)
}

// Lossy says how a stream could drop a message that it has acknowledged. It
// is empty if the stream cannot.
func Lossy(cfg *jetstream.StreamConfig) string {
	switch {
	case cfg.Storage != jetstream.FileStorage:
		return "is kept in memory; use file storage"
	case cfg.PersistMode == jetstream.AsyncPersistMode:
		return "acknowledges before it writes; use the default persist mode"
	case cfg.Retention != jetstream.LimitsPolicy:
		return "drops what no consumer wants; use limits retention"
	case cfg.MaxAge > 0:
		return fmt.Sprintf("drops messages after %s; remove the age limit", cfg.MaxAge)
	case cfg.MaxMsgsPerSubject > 0 && cfg.MaxMsgsPerSubject < 1<<50:
		return fmt.Sprintf("keeps only %d messages a subject; remove that limit", cfg.MaxMsgsPerSubject)
	case (cfg.MaxBytes > 0 || cfg.MaxMsgs > 0) && cfg.Discard != jetstream.DiscardNew:
		return "drops old messages at its limit; set its discard policy to new"
	}
	return ""
}

func (b *bucket) checkSettings() error {
	if fault := unsafeSetting(&b.info.Load().Config, keySubject(b.name, "")); fault != "" {
		return &UnsafeError{Stream: b.stream(), Fault: fault}
	}
	return nil
}

func unsafeSetting(cfg *jetstream.StreamConfig, subjectPrefix string) string {
	switch {
	case Lossy(cfg) != "":
		return Lossy(cfg)
	case cfg.MaxMsgs > 0:
		return fmt.Sprintf("holds at most %d commits; remove the count limit", cfg.MaxMsgs)
	case cfg.Sealed || cfg.DenyPurge || cfg.NoAck || cfg.Mirror != nil || len(cfg.Sources) > 0:
		return "is sealed, unacknowledged, closed to purges or fed by another stream; undo that"
	case cfg.MaxMsgSize > 0 && cfg.MaxMsgSize < leastMessage:
		return fmt.Sprintf("takes messages of only %d bytes; allow %d or more", cfg.MaxMsgSize, leastMessage)
	case len(cfg.Subjects) != 1 || !strings.HasPrefix(cfg.Subjects[0], subjectPrefix) || strings.ContainsAny(cfg.Subjects[0], "*>"):
		return fmt.Sprintf("takes messages that are not commits; give it the one subject %s<random letters>", subjectPrefix)
	case !cfg.AllowDirect:
		return "does not allow direct gets; allow them"
	}
	return ""
}
