package client_test

import (
	"context"
	"encoding/binary"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
)

// fill puts the tenant in standby and adds jobs that are all due, each with its number at the head of 256 bytes.
func fill(tb testing.TB, b *brokertest.Broker, jobs int) {
	tb.Helper()
	Must(b.Client.Standby(tb.Context()))
	p := Must(b.Client.Pipeline(client.PipelineConfig{}))
	defer p.Close()
	spec := client.Spec{Target: "work", At: b.Now(), Payload: make([]byte, 256)}
	for i := range jobs {
		binary.BigEndian.PutUint32(spec.Payload, uint32(i))
		if err := p.Add(tb.Context(), spec); err != nil {
			tb.Fatal(err)
		}
	}
	if err := p.Wait(tb.Context()); err != nil {
		tb.Fatal(err)
	}
}

// burst fires the jobs of fill at a worker whose handler calls work, cuts that worker off
// halfway and starts another. It returns how many firings were handled twice.
func burst(tb testing.TB, b *brokertest.Broker, jobs int, work func()) (repeats int) {
	tb.Helper()
	const window = 256
	cfg := client.WorkerConfig{Concurrency: window, MaxInFlight: window, Ack: 2 * time.Second}
	handled := make([]atomic.Int32, jobs)
	var total atomic.Int64
	handle := func(_ context.Context, f client.Firing) error {
		work()
		handled[binary.BigEndian.Uint32(f.Payload)].Add(1)
		total.Add(1)
		return nil
	}
	doomed := b.Connect()
	first := Must(quietClient(doomed).Work(tb.Context(), "work", func(ctx context.Context, f client.Firing) error {
		if total.Load() >= int64(jobs/2) {
			doomed.Close()
			return nil // undone, and the confirmation cannot leave
		}
		return handle(ctx, f)
	}, cfg))
	second := quietClient(b.Connect())
	go func() {
		<-first.Done()
		if _, err := second.Work(tb.Context(), "work", handle, cfg); err != nil {
			tb.Error(err)
		}
	}()

	fireAll(tb, b, jobs)
	for i := range handled {
		if handled[i].Load() == 0 {
			tb.Fatalf("job %d was lost", i)
		}
	}
	return int(total.Load()) - jobs
}

// fireAll ends the standby and returns when no job is left.
func fireAll(tb testing.TB, b *brokertest.Broker, jobs int) {
	tb.Helper()
	Must(b.Client.Start(tb.Context()))
	for left := jobs; left > 0; {
		before := left
		Eventually(tb, "more jobs are done", func() bool {
			left = Must(b.Client.Stats(tb.Context())).Jobs
			return left < before
		})
	}
}

func TestBurstLosesNothingWhenAWorkerIsKilled(t *testing.T) {
	t.Parallel()
	const jobs = 3000
	b := brokertest.Start(t, brokertest.WithRealClock())
	fill(t, b, jobs)
	t.Logf("%d firings were handled twice", burst(t, b, jobs, func() {}))
}

// watchHeap returns a function that gives the most heap in use since, in MB.
func watchHeap() (peak func() float64) {
	runtime.GC()
	stop, result := make(chan struct{}), make(chan uint64)
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		var most uint64
		for {
			metrics.Read(sample)
			most = max(most, sample[0].Value.Uint64())
			select {
			case <-stop:
				result <- most
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	}()
	return func() float64 {
		close(stop)
		return float64(<-result) / 1e6
	}
}

// BenchmarkBurst takes b.N as the number of jobs: run it with -benchtime 1000000x.
// The heap is that of the server, the scheduler and the workers together.
func BenchmarkBurst(b *testing.B) {
	broker := brokertest.Start(b, brokertest.WithRealClock())
	fill(b, broker, b.N)
	peak := watchHeap()
	b.ResetTimer()
	repeats := burst(b, broker, b.N, func() { time.Sleep(time.Millisecond) })
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
	b.ReportMetric(float64(repeats), "repeats")
	b.ReportMetric(peak(), "peak-heap-MB")
}

func BenchmarkPipeline(b *testing.B) {
	broker := brokertest.Start(b, brokertest.WithRealClock())
	b.ResetTimer()
	fill(b, broker, b.N)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
}

func BenchmarkWorker(b *testing.B) {
	broker := brokertest.Start(b, brokertest.WithRealClock())
	fill(b, broker, b.N)
	Must(broker.Client.Work(b.Context(), "work", doNothing, client.WorkerConfig{}))
	b.ResetTimer()
	fireAll(b, broker, b.N)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
}
