// Package sleep waits for a time or for the end of a context. It is a part of
// natsched's own packages, and not meant for other programs.
package sleep

import (
	"context"
	"time"
)

// For reports whether d passed before ctx ended.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
