package main

import (
	"bufio"
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
)

func TestTheClusterFiresAJob(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), 3*time.Minute)
	printed, out := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- run(ctx, out)
		_ = out.Close()
	}()
	defer func() {
		stop()
		if err := <-done; err != nil {
			t.Error(err)
		}
	}()
	var urls string
	for lines := bufio.NewScanner(printed); urls == "" && lines.Scan(); {
		_, urls, _ = strings.Cut(lines.Text(), "NATS_URL=")
	}
	if strings.Count(urls, "nats://127.0.0.1:") != size {
		t.Fatalf("NATS_URL is %q", urls)
	}

	nc, err := nats.Connect(urls, nats.Timeout(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	fired, err := nc.SubscribeSync("hello")
	if err != nil {
		t.Fatal(err)
	}
	c, err := client.New(nc, "default")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Add(ctx, client.Spec{Target: "hello", Delay: 10 * time.Millisecond, Payload: []byte("world")}); err != nil {
		t.Fatal(err)
	}
	if msg, err := fired.NextMsgWithContext(ctx); err != nil || string(msg.Data) != "world" {
		t.Fatalf("got %v, %v", msg, err)
	}
}
