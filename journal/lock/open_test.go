package lock

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	. "github.com/natsched/natsched/broker/expect"
)

// openAtOnce has several clients race to create the bucket, and returns its replica count.
func openAtOnce(t *testing.T, addrs ...string) int {
	var wg sync.WaitGroup
	for i := range 6 {
		js := connect(t, addrs[i%len(addrs)])
		wg.Go(func() {
			if _, err := Open(t.Context(), js, Config{}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	return Must(connect(t, addrs[0]).Stream(t.Context(), "KV_natsched-locks")).CachedInfo().Config.Replicas
}

func TestOpenRaceOnOneServer(t *testing.T) {
	t.Parallel()
	if replicas := openAtOnce(t, startServer(t)); replicas != 1 {
		t.Errorf("replicas = %d, want 1", replicas)
	}
}

func TestOpenNamesABadField(t *testing.T) {
	t.Parallel()
	js := connect(t, startServer(t))
	for _, c := range []struct {
		cfg  Config
		want string
	}{
		{Config{Bucket: "a.b"}, "Bucket"},
		{Config{Replicas: -1}, "Replicas"},
		{Config{Replicas: 3}, "replicas"},
		{Config{TTL: 5}, "TTL"},
		{Config{TTL: -time.Second}, "TTL"},
		{Config{Owner: "\xff"}, "Owner"},
	} {
		if _, err := Open(t.Context(), js, c.cfg); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Open(%+v) = %v, want an error about %s", c.cfg, err, c.want)
		}
	}
}

func TestOpenNamesADomainThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	js := Must(jetstream.NewWithDomain(connect(t, startServer(t)).Conn(), "nope"))
	if _, err := Open(t.Context(), js, Config{}); !strings.Contains(fmt.Sprint(err), `domain "nope"`) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Open = %v, want the domain's name before the deadline", err)
	}
}

func TestOpenRefusesUnsafeBuckets(t *testing.T) {
	t.Parallel()
	js := connect(t, startServer(t))
	type config = jetstream.StreamConfig
	for want, spoil := range map[string]func(*config){
		"max_age":      func(c *config) { c.MaxAge = time.Hour },
		"memory":       func(c *config) { c.Storage = jetstream.MemoryStorage },
		"max_msgs":     func(c *config) { c.MaxMsgs = 10 },
		"max_bytes":    func(c *config) { c.MaxBytes = 1 << 20 },
		"history":      func(c *config) { c.MaxMsgsPerSubject = 5 },
		"retention":    func(c *config) { c.Retention = jetstream.InterestPolicy },
		"persist_mode": func(c *config) { c.PersistMode = jetstream.AsyncPersistMode },
		"sources":      func(c *config) { c.Sources = []*jetstream.StreamSource{{Name: "other"}} },
		"subjects":     func(c *config) { c.Subjects = []string{"elsewhere"} },
		"no_ack":       func(c *config) { c.NoAck = true },
	} {
		c := config{Name: "KV_" + want, Subjects: []string{fmt.Sprintf("$KV.%s.>", want)}, MaxMsgsPerSubject: 1}
		spoil(&c)
		Must(js.CreateStream(t.Context(), c))
		_, err := Open(t.Context(), js, Config{Bucket: want})
		if _, reason, _ := strings.Cut(fmt.Sprint(err), `": `); !strings.Contains(reason, want) {
			t.Errorf("Open = %v, want a refusal that names %s", err, want)
		}
	}
}

func TestOpenKeepsAnExistingBucketAsItIs(t *testing.T) {
	t.Parallel()
	addr := startServer(t)
	js := connect(t, addr)
	Must(js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: DefaultBucket, MaxBytes: 1 << 20}))
	Check(hold(t, open(t, addr, "a", longTTL)).Release(t.Context()))
	if c := Must(js.Stream(t.Context(), "KV_"+DefaultBucket)).CachedInfo().Config; c.MaxBytes != 1<<20 || c.AllowMsgTTL {
		t.Errorf("settings changed to %+v", c)
	}
}
