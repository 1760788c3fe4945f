package client_test

import (
	"errors"
	"iter"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
)

func errOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %v, want %v", err, want)
	}
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(Patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func collect[T any](items iter.Seq2[T, error]) (all []T) {
	for item, err := range items {
		all = append(all, Must(item, err))
	}
	return all
}

func inAnHour(id string) client.Spec { return client.Spec{ID: id, Target: "work", Delay: time.Hour} }

func dueNow(id string) client.Spec { return client.Spec{ID: id, Target: "work", Immediate: true} }
