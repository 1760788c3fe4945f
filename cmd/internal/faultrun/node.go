package faultrun

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

const nodeVariable = "NATSCHED_FAULTRUN_NODE"

type nodeConfig struct {
	Name, Store string
	Routes      string
	Advertise   string
}

// BecomeChildIfAsked makes this process a NATS node or a worker, and never returns,
// if [Run] started it as one. A program that calls Run must call this first.
func BecomeChildIfAsked() {
	for variable, serve := range map[string]func(string) error{nodeVariable: serveNode, workerVariable: serveWorker} {
		if settings := os.Getenv(variable); settings != "" {
			fmt.Fprintln(os.Stderr, serve(settings))
			os.Exit(1)
		}
	}
}

func serveNode(settings string) error {
	var cfg nodeConfig
	if err := json.Unmarshal([]byte(settings), &cfg); err != nil {
		return err
	}
	node, err := server.NewServer(&server.Options{
		ServerName: cfg.Name, Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, Logtime: true,
		JetStream: true, StoreDir: cfg.Store, SyncAlways: true, Routes: server.RoutesFromStr(cfg.Routes),
		// Nobody may learn of an address that goes around the proxies.
		Cluster: server.ClusterOpts{Name: "faultrun", Host: "127.0.0.1", Port: server.RANDOM_PORT, Advertise: cfg.Advertise, NoAdvertise: true},
	})
	if err != nil {
		return err
	}
	node.ConfigureLogger()
	node.Start()
	if !node.ReadyForConnections(time.Minute) {
		return errors.New("the node's listeners did not open")
	}
	slog.New(slog.NewJSONHandler(os.Stderr, nil)).Info("ready", "clients", node.Addr().String(), "routes", node.ClusterAddr().String())
	node.WaitForShutdown()
	return errors.New("the node has shut down")
}
