// Command cluster starts three NATS nodes and three schedulers on loopback, all
// in this process, and runs until Ctrl-C. Its jobs are gone when it ends.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/service"
)

const size = 3

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "natsched-cluster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is temporary

	// A node needs a route to start with. The first gets one that leads nowhere, and the others join the first.
	nowhere, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer nowhere.Close()
	route, urls := nowhere.Addr().String(), []string(nil)
	for i := range size {
		name := fmt.Sprint("node-", i+1)
		node, err := server.NewServer(&server.Options{
			ServerName: name, Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
			JetStream: true, StoreDir: filepath.Join(dir, name), SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "example", Host: "127.0.0.1", Port: server.RANDOM_PORT}, Routes: server.RoutesFromStr("nats://" + route),
		})
		if err != nil {
			return err
		}
		node.Start()
		defer node.Shutdown()
		if !node.ReadyForConnections(time.Minute) {
			return errors.New(name + " did not start")
		}
		if urls = append(urls, node.ClientURL()); i == 0 {
			route = node.ClusterAddr().String()
		}
	}
	servers := strings.Join(urls, ",")
	nc, err := nats.Connect(servers, nats.Timeout(time.Minute))
	if err != nil {
		return err
	}
	defer nc.Close()

	// Each is what `natsched serve --server` runs. Open waits for the cluster to form.
	for i := range size {
		name := fmt.Sprint("scheduler-", i+1)
		scheduler, err := service.Open(ctx, nc, service.Config{Instance: name, Logger: slog.With("scheduler", name)})
		if err != nil {
			return err
		}
		defer scheduler.Shutdown(context.Background()) //nolint:errcheck // its jobs are about to be deleted
		if err := scheduler.WaitReady(ctx); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "The cluster is ready. In another terminal:\n\n  export NATS_URL=%s\n  natsched stats\n\n", servers)
	<-ctx.Done()
	return nil
}
