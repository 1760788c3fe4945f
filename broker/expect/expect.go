// Package expect holds the helpers that natsched's own tests share. It is not meant for other programs.
package expect

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds each wait, so that a fault fails a test and does not hang it.
const Patience = time.Minute

// Must returns the value of a call that is not the subject of the test, and panics if it failed.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Check panics on an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Equal takes two values that print alike for equal, so that nil and empty do not differ.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if shown, wanted := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); !reflect.DeepEqual(got, want) && shown != wanted {
		t.Errorf("%s: got %.1000s, want %.1000s", what, shown, wanted)
	}
}

// Eventually waits for something that another goroutine or process brings about.
func Eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(Patience); !happened(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for this: %s", what)
		}
	}
}

// Each maps items to a part of each.
func Each[T, U any](items []T, part func(T) U) (parts []U) {
	for _, item := range items {
		parts = append(parts, part(item))
	}
	return parts
}

// Buffer collects a log or a command's output while a test reads it.
type Buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
