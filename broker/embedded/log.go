package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
)

// serverLog passes the server's log to slog. The server reports a failed start
// only by calling Fatalf, so the first such call is kept as an error. It reports
// a store that it has given up on only in the log too.
type serverLog struct {
	log *slog.Logger

	writable context.Context
	giveUp   context.CancelCauseFunc

	mu      sync.Mutex
	running bool
	fatal   error
}

func newServerLog(log *slog.Logger) *serverLog {
	writable, giveUp := context.WithCancelCause(context.Background())
	return &serverLog{log: log.With("component", "nats-server"), writable: writable, giveUp: giveUp}
}

func (l *serverLog) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fatal
}

// started sends later fatal messages to the log, as nobody is waiting for them.
func (l *serverLog) started() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = true
}

func (l *serverLog) Fatalf(format string, v ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running {
		l.logf(slog.LevelError, format, v)
	} else if l.fatal == nil {
		l.fatal = fmt.Errorf(format, v...)
	}
}

func (l *serverLog) Noticef(format string, v ...any) {
	// A slow consumer loses messages, which the server thinks only worth a notice.
	if strings.Contains(format, "Slow Consumer") {
		l.logf(slog.LevelWarn, format, v)
		return
	}
	l.logf(slog.LevelDebug, format, v)
}

func (l *serverLog) Errorf(format string, v ...any) { l.logf(slog.LevelError, format, v) }
func (l *serverLog) Warnf(format string, v ...any)  { l.logf(slog.LevelWarn, format, v) }
func (l *serverLog) Debugf(format string, v ...any) { l.logf(slog.LevelDebug, format, v) }
func (l *serverLog) Tracef(format string, v ...any) { l.logf(slog.LevelDebug, format, v) }

// givingUp matches the formats with which the server gives up on its store. The
// anchor keeps out those about a client, which begin with its address and hold its name.
var givingUp = regexp.MustCompile(`^(JetStream|File).*(critical write error|disabling JetStream|will be DISABLED)`)

func (l *serverLog) logf(level slog.Level, format string, v []any) {
	if level >= slog.LevelWarn && givingUp.MatchString(format) {
		l.giveUp(fmt.Errorf("the store cannot be written: free space on its disk or repair it, and start again (%s)", fmt.Sprintf(format, v...)))
	}
	if ctx := context.Background(); l.log.Enabled(ctx, level) {
		l.log.Log(ctx, level, fmt.Sprintf(format, v...))
	}
}
