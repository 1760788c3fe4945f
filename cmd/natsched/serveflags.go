package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/cmd/internal/config"
	"github.com/natsched/natsched/cmd/internal/console"
	"github.com/natsched/natsched/cmd/internal/dial"
	"github.com/natsched/natsched/payload"
)

var (
	logFormats = []string{"text", "json"}
	logLevels  = []string{"debug", "info", "warn", "error"}
)

type serveFlags struct {
	connection                dial.Settings
	listen, store, natsConfig string
	index                     string
	replicas                  config.Count

	configFile     string
	tenants        []string
	maxBytes       config.Bytes
	maxJobs        config.Count
	keepFired      duration
	standby        bool
	dialect        string
	callbackHosts  []string
	callbackSecret string

	http, httpToken     string
	httpReadToken       string
	httpCert, httpKey   string
	httpHosts           []string
	logFormat, logLevel string
}

func (f *serveFlags) bind(cmd *cobra.Command) {
	f.maxBytes, f.maxJobs, f.keepFired = 10<<30, 200_000_000, duration(24*time.Hour)
	flags := cmd.Flags()
	bindConnection(cmd, &f.connection)
	flags.StringVar(&f.listen, "listen", "", "`HOST:PORT` of the embedded NATS server (default 127.0.0.1:4222)")
	flags.StringVar(&f.store, "store", "", "data `directory` (default: natsched in the user's data directory)")
	flags.StringVar(&f.index, "index", "", "`directory` for the index of a large tenant (default: index in the store, or else in the user's cache directory)")
	flags.StringVar(&f.natsConfig, "nats-config", "", "nats-server configuration `file` for the embedded server")
	flags.Var(&f.replicas, "replicas", "replicas of new buckets (default 3 on a cluster, else 1)")
	flags.StringVar(&f.configFile, "config", "", "YAML `file` of tenants and their settings")
	flags.StringSliceVar(&f.tenants, "tenant", nil, "`name` of a tenant to serve (repeatable; with none, \"default\")")
	flags.Var(&f.maxBytes, "max-bytes", "each tenant's budget for live jobs, by stored size")
	flags.Var(&f.maxJobs, "max-jobs", "each tenant's budget for live jobs, by count")
	flags.Var(&f.keepFired, "keep-fired", "how long history and replay reach back; 0 keeps nothing")
	flags.StringVar(&f.dialect, "dialect", "", "`name` of the dialect for cron entries that unix, spring and quartz read differently (default: refuse them)")
	flags.BoolVar(&f.standby, "standby", false, "accept jobs, and fire none from this instance")
	flags.StringSliceVar(&f.callbackHosts, "allow-callback", nil, "`HOST[:PORT]` that HTTP callbacks may reach (repeatable)")
	flags.StringVar(&f.callbackSecret, "callback-secret", "", "Standard Webhooks `secret` (whsec_...) that signs callbacks")
	flags.StringVar(&f.http, "http", "", "`HOST:PORT` of the console, REST API and metrics, or off (default "+console.DefaultAddr+")")
	flags.StringVar(&f.httpToken, "http-token", "", "`token` that the console and REST API require")
	flags.StringVar(&f.httpReadToken, "http-read-token", "", "`token` with which the console and REST API can be read, and nothing changed")
	flags.StringVar(&f.httpCert, "http-cert", "", "PEM `file` of the certificate with which the console speaks HTTPS")
	flags.StringVar(&f.httpKey, "http-key", "", "PEM `file` of that certificate's key")
	flags.StringSliceVar(&f.httpHosts, "http-host", nil, "further DNS `name` by which clients reach the console, such as a proxy's (repeatable)")
	flags.StringVar(&f.logFormat, "log-format", "text", "`format` of the log: text or json")
	flags.StringVar(&f.logLevel, "log-level", "info", "lowest `level` that is logged: debug, info, warn or error")
	fromVariable(cmd, "callback-secret", "NATSCHED_CALLBACK_SECRET")
	fromVariable(cmd, "http-token", "NATSCHED_HTTP_TOKEN")
	fromVariable(cmd, "http-read-token", "NATSCHED_HTTP_READ_TOKEN")
	completeWords(cmd, "dialect", fieldWords[payload.FieldDialect]...)
	completeWords(cmd, "http", "off")
	completeWords(cmd, "log-format", logFormats...)
	completeWords(cmd, "log-level", logLevels...)
	must(cmd.MarkFlagDirname("store"))
	must(cmd.MarkFlagDirname("index"))
}

// embeds reports whether serve runs a NATS server of its own. A context that is
// merely selected, by the nats command or by NATS_CONTEXT, has no say in that.
func (f *serveFlags) embeds(cmd *cobra.Command) (bool, error) {
	own := f.listen != "" || f.natsConfig != ""
	named := cmd.Flags().Changed("server") || cmd.Flags().Changed("context")
	if own && named {
		return false, errors.New("--listen and --nats-config set up an embedded NATS server, while --server and --context name another: keep one kind")
	}
	return own || !named && f.connection.Server == "", nil
}

func (f *serveFlags) logger(w io.Writer) (*slog.Logger, error) {
	format, err := keyword("log-format", f.logFormat, logFormats...)
	if err != nil {
		return nil, err
	}
	name, err := keyword("log-level", f.logLevel, logLevels...)
	if err != nil {
		return nil, err
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(name)); err != nil {
		return nil, err
	}
	return newLogger(w, format == "json", level), nil
}

// configs merges the flags and the configuration file.
func (f *serveFlags) configs(log *slog.Logger) (svc service.Config, web console.Config, err error) {
	svc = service.Config{
		Replicas: int(f.replicas), MaxBytes: int64(f.maxBytes), MaxJobs: int(f.maxJobs), KeepFired: time.Duration(f.keepFired),
		CallbackHosts: f.callbackHosts, CallbackSecret: strings.TrimSpace(f.callbackSecret),
		Standby: f.standby, Version: buildVersion(), Logger: log,
	}
	if svc.Dialect, err = payload.ParseDialect(f.dialect); err != nil {
		return svc, web, fmt.Errorf("--%w", err)
	}
	if f.keepFired == 0 {
		svc.KeepFired = -1 // the service reads zero as its default
	}
	web = console.Config{
		Addr: strings.TrimSpace(f.http), Token: strings.TrimSpace(f.httpToken), TenantTokens: map[string]string{},
		ReadToken: strings.TrimSpace(f.httpReadToken), TenantReadTokens: map[string]string{}, CertFile: f.httpCert, KeyFile: f.httpKey,
		Hosts: f.httpHosts, Version: buildVersion(), Logger: log,
	}
	var tenants []config.Tenant
	if f.configFile != "" {
		if tenants, err = config.Load(f.configFile); err != nil {
			return svc, web, err
		}
	}
	for _, name := range f.tenants {
		name = strings.TrimSpace(name)
		if err := payload.CheckTenant(name); err != nil {
			return svc, web, fmt.Errorf("--%w", err)
		}
		if !slices.ContainsFunc(tenants, func(t config.Tenant) bool { return t.Name == name }) {
			tenants = append(tenants, config.Tenant{Name: name})
		}
	}
	for _, t := range tenants {
		svc.Tenants = append(svc.Tenants, service.Tenant{
			Name: t.Name, Targets: t.Targets, CallbackHosts: t.CallbackHosts, CallbackSecret: t.CallbackSecret,
			MaxBytes: int64(t.MaxBytes), MaxJobs: int(t.MaxJobs), Dialect: t.Dialect,
		})
		if t.HTTPToken != "" {
			web.TenantTokens[t.Name] = t.HTTPToken
		}
		if t.HTTPReadToken != "" {
			web.TenantReadTokens[t.Name] = t.HTTPReadToken
		}
	}
	return svc, web, nil
}
