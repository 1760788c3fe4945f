package console

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

var (
	//go:embed web
	web embed.FS
	//go:embed openapi.yaml
	description []byte
)

const (
	tenantPath = "/v1/tenants/{tenant}/"
	// The rest of the path, since a one-segment wildcard cannot match the id "/".
	jobPath = tenantPath + "jobs/{id...}"
)

type api struct {
	conn     *connection
	svc      *service.Service
	metrics  prometheus.Gatherer
	keys     keyring
	version  string
	closing  context.Context
	requests *quota
	streams  *quota
	pulls    *quota
	repeats  *repeats
}

// call is a request that has been let in.
type call struct {
	*http.Request
	grant  grant
	tenant string // empty outside tenantPath
	query  query
}

// A handler returns an error only if it has written nothing.
type handler func(http.ResponseWriter, *call) error

type route struct {
	method, path string
	handle       handler
	params       []string // These query parameters are allowed, and any other is refused.
	public       bool     // needs no token
	reads        bool     // A read-only token will do, as it does for any GET.
}

func (a *api) routes() []route {
	routes := []route{
		{method: "GET", path: "/healthz", handle: a.health, public: true},
		{method: "GET", path: "/readyz", handle: a.readiness, public: true},
		{method: "GET", path: "/metrics", handle: a.scrape},
		{method: "GET", path: "/v1/openapi.yaml", handle: describe},
		{method: "GET", path: "/v1/tenants", handle: a.tenants},
		{method: "GET", path: tenantPath + "stats", handle: a.fromURL(payload.OpStats)},
		{method: "GET", path: tenantPath + "runners", handle: a.fromURL(payload.OpRunners)},
		{method: "GET", path: tenantPath + "calendars", handle: a.fromURL(payload.OpCalendars)},
		{method: "GET", path: tenantPath + "history", handle: a.fromURL(payload.OpHistory),
			params: []string{"id", "from", "to", "target", "tag", "outcome", "newest_first", "limit", "cursor"}},
		{method: "GET", path: tenantPath + "time", handle: readTime, params: []string{"text", "zone", "upcoming"}},
		{method: "GET", path: tenantPath + "events", handle: a.events, params: []string{"kind", "rate"}},
		{method: "POST", path: tenantPath + string(payload.OpPull), handle: a.pull},
		{method: "GET", path: tenantPath + "jobs", handle: a.fromURL(payload.OpList),
			params: []string{"from", "to", "target", "state", "tag", "search", "limit", "cursor"}},
		{method: "POST", path: tenantPath + "jobs", handle: a.limited(a.createJob)},
		{method: "DELETE", path: tenantPath + "jobs", handle: a.fromURL(payload.OpRemove),
			params: []string{"at", "from", "to", "all", "target", "state", "tag", "at_most", "dry_run", "interrupt"}},
		{method: "GET", path: jobPath, handle: a.fromURL(payload.OpGet)},
		{method: "PUT", path: jobPath, handle: a.limited(a.createJob)},
		{method: "PATCH", path: jobPath, handle: a.limited(a.updateJob)},
		{method: "DELETE", path: jobPath, handle: a.fromURL(payload.OpRemove), params: []string{"state", "dry_run", "interrupt"}},
	}
	for _, op := range payload.Ops() {
		routes = append(routes, route{method: "POST", path: tenantPath + string(op), handle: a.fromBody(op), reads: slices.Contains(onlyReads, op)})
	}
	return routes
}

func (a *api) handler() http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, route := range a.routes() {
		mux.Handle(route.method+" "+route.path, a.serve(route))
		methods[route.path] = append(methods[route.path], route.method)
	}
	for path, allowed := range methods {
		mux.Handle(path, wrongMethod(strings.Join(allowed, ", ")))
	}
	page, _ := fs.Sub(web, "web") // fails only for a malformed name
	mux.Handle("GET /{$}", http.FileServerFS(page))
	mux.Handle("GET /assets/{file}", http.StripPrefix("/assets", http.FileServerFS(page)))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, payload.Errorf(payload.CodeNotFound, "there is no route %s: /v1/openapi.yaml lists them", payload.Quote(r.Method+" "+r.URL.Path)))
	})
	return mux
}

func wrongMethod(allowed string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Allow", allowed)
		refuse(w, payload.Errorf(codeWrongMethod, "method %s does not apply to this path: use %s", payload.Quote(r.Method), allowed))
	}
}

func (a *api) serve(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c, err := a.admit(route, r)
		if err == nil {
			err = route.handle(w, c)
		}
		if err != nil {
			refuse(w, err)
		}
	}
}

func (a *api) admit(route route, r *http.Request) (c *call, err error) {
	c = &call{Request: r, tenant: r.PathValue("tenant")}
	if route.public {
		return c, nil
	}
	if c.grant, err = a.keys.admit(r); err != nil || !strings.HasPrefix(route.path, tenantPath) {
		return c, err
	}
	if !c.grant.covers(c.tenant) {
		return c, payload.Errorf(payload.CodeForbidden, "the token does not open tenant %s: use that tenant's token", payload.Quote(c.tenant))
	}
	if c.grant.readOnly && route.method != "GET" && !route.reads {
		return c, payload.Errorf(payload.CodeForbidden, "the token is read-only: use one that may change jobs, pull them and export them")
	}
	if err := payload.CheckTenant(c.tenant); err != nil {
		return c, err
	}
	if c.query, err = parseQuery(r, route.params); err != nil || route.path != jobPath {
		return c, err
	}
	c.query["id"] = strings.TrimSpace(r.PathValue("id"))
	return c, payload.CheckID(c.query["id"])
}

func (a *api) health(w http.ResponseWriter, _ *call) error {
	if !a.svc.Healthy() {
		return payload.Errorf(payload.CodeUnavailable, "the scheduler has stopped, or cannot use a journal: its log says why")
	}
	writeJSON(w, http.StatusOK, []byte(`{"status":"ok"}`))
	return nil
}

// readiness names no tenant, since anyone may ask.
func (a *api) readiness(w http.ResponseWriter, c *call) error {
	switch {
	case !a.conn.get().IsConnected():
		return payload.Errorf(payload.CodeUnavailable, "not connected to NATS: check that the server is up")
	case !a.svc.Ready():
		return payload.Errorf(payload.CodeUnavailable, "a tenant is reading its journal or has no leader: try again shortly")
	}
	return a.health(w, c)
}

func describe(w http.ResponseWriter, _ *call) error {
	write(w, http.StatusOK, "application/yaml", description)
	return nil
}

type tenantList struct {
	Tenants  []string `json:"tenants"`
	Instance string   `json:"instance"`
	Version  string   `json:"version"`
	ReadOnly bool     `json:"read_only,omitempty"`
}

func (a *api) tenants(w http.ResponseWriter, c *call) error {
	names := c.grant.tenants
	if c.grant.all {
		names = slices.Sorted(slices.Values(a.svc.Tenants()))
	}
	body, err := json.Marshal(tenantList{names, a.svc.Instance(), a.version, c.grant.readOnly})
	if err == nil {
		writeJSON(w, http.StatusOK, body)
	}
	return err
}
