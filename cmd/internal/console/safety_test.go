package console

import (
	"bytes"
	"log/slog"
	"net"
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

// everyRoute gives a method and a path for each route of a tenant, and for the page.
func everyRoute(tenant string) (public, private [][2]string) {
	public = [][2]string{{"GET", "/"}, {"GET", "/assets/main.js"}}
	for _, route := range (&api{}).routes() {
		target := [2]string{route.method, strings.NewReplacer("{tenant}", tenant, "{id...}", "1").Replace(route.path)}
		if route.public {
			public = append(public, target)
		} else {
			private = append(private, target)
		}
	}
	return public, private
}

func TestOtherSitesAreRefusedOnEveryPath(t *testing.T) {
	s := startSite(t, Config{})
	public, private := everyRoute("default")
	for _, route := range append(append(public, private...), [2]string{"GET", "/nowhere"}) {
		s.do(route[0], route[1], "", "Host: other.example").want(403, "--http-host")
		for _, header := range []string{"Origin: https://other.example", "Origin: null", "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site"} {
			s.do("POST", route[1], someJob, header).want(403, "another site")
		}
	}
	s.do("POST", base+"add", someJob, "Origin: "+s.server.URL()).want(200)
	s.do("GET", base+"stats", "").want(200, `"jobs":1`)
	if policy := s.do("GET", "/", "").want(200).header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") {
		t.Errorf("the page's policy is %q", policy)
	}
}

func TestHostRule(t *testing.T) {
	local := Must(newHostRule("127.0.0.1:8422", false, nil))
	exposed := Must(newHostRule(":8422", true, []string{" Sched.Example.com:443 "}))
	for host, want := range map[string][2]bool{
		"127.0.0.1:8422":           {true, true},
		"LOCALHOST.:9000":          {true, true},
		"[::1]:8422":               {true, true},
		"192.0.2.7:8422":           {false, true},
		"sched.example.com":        {false, true},
		"localhost.other.example":  {false, false},
		"127.0.0.1.other.example":  {false, false},
		"other.sched.example.com":  {false, false},
		"localhost:1@else.example": {false, false},
		"":                         {false, false},
	} {
		if got := [2]bool{local.allows(host), exposed.allows(host)}; got != want {
			t.Errorf("Host %q is allowed on loopback and beyond: %v, want %v", host, got, want)
		}
	}
}

func TestListenRefusesUnsafeSettings(t *testing.T) {
	const local = "127.0.0.1:0"
	for _, c := range []struct {
		cfg  Config
		text string
	}{
		{Config{Addr: ":0"}, "needs a token"},
		{Config{Addr: "0.0.0.0:0", RequireToken: true}, "needs a token"},
		{Config{Addr: "[::]:0"}, "needs a token"},
		{Config{Addr: local, Hosts: []string{"sched.example.com"}}, "needs a token"},
		{Config{Addr: local, Token: "t", Hosts: []string{"https://sched.example.com"}}, "not a DNS name"},
		{Config{Addr: "8422"}, "HOST:PORT"},
		{Config{Addr: local, Token: " \n"}, "blank"},
		{Config{Addr: local, TenantTokens: map[string]string{"shop": ""}}, "blank"},
		{Config{Addr: local, TenantTokens: map[string]string{"": "t"}}, "tenant is missing"},
		{Config{Addr: local, Token: "t", TenantTokens: map[string]string{"shop": "t"}}, "its own"},
	} {
		if _, err := Listen(c.cfg); err == nil || !strings.Contains(err.Error(), c.text) {
			t.Errorf("Listen(%+v) = %v, want an error with %q", c.cfg, err, c.text)
		}
	}
}

func TestOnlyTheDefaultPortGivesWay(t *testing.T) {
	taken := Must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	addr := taken.Addr().String()
	if _, err := Listen(Config{Addr: addr}); err == nil || !strings.Contains(err.Error(), addr) {
		t.Errorf("listening on a chosen port that is taken: %v", err)
	}

	var log bytes.Buffer
	second := Must(listen(Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, addr))
	if url := second.URL(); !strings.HasPrefix(url, "http://127.0.0.1:") || url == "http://"+addr || !strings.Contains(log.String(), url) {
		t.Errorf("the second console is at %s, and logged %q", url, &log)
	}
	if err := second.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := second.listener.Accept(); err == nil {
		t.Error("Shutdown before Serve left the port open")
	}
}

func TestTokenIsNeededEverywhereButThePageAndHealth(t *testing.T) {
	public, private := everyRoute("default")
	if len(public) != 4 {
		t.Errorf("routes that need no token: %v", public)
	}
	for _, c := range []struct {
		cfg  Config
		hint string
	}{
		{Config{Token: "right"}, "token"},
		{Config{TenantTokens: map[string]string{"default": "right"}}, "token"},
		{Config{RequireToken: true}, "--http-token"},
	} {
		s := startSite(t, c.cfg)
		for _, route := range public {
			s.do(route[0], route[1], "").want(200)
		}
		for _, route := range private {
			for _, header := range []string{"Accept: */*", "Authorization: Bearer", "Authorization: Bearer righ", "Authorization: right"} {
				s.do(route[0], route[1], "", header).want(401, "unauthorized", c.hint)
			}
		}
		if !c.cfg.RequireToken {
			s.do("GET", base+"stats", "", "Authorization: bearer  right").want(200)
		}
	}
}

func TestTenantTokenSeesNoOtherTenant(t *testing.T) {
	const asShop, asAdmin = "Authorization: Bearer s", "Authorization: Bearer a"
	s := startSite(t, Config{Token: "a\n", TenantTokens: map[string]string{"shop": "s", "payroll": "p"}}, "shop", "payroll")
	for _, other := range []string{"payroll", "absent", "Shop"} {
		_, private := everyRoute(other)
		for _, route := range private {
			if strings.Contains(route[1], other) {
				s.do(route[0], route[1], "", asShop).want(403, "does not open")
			}
		}
	}
	s.do("GET", "/v1/tenants/shop/stats", "", asShop).want(200)
	for _, path := range []string{"/v1/tenants", "/metrics"} {
		s.do("GET", path, "", asAdmin).want(200, `"shop"`, `"payroll"`)
		if body := s.do("GET", path, "", asShop).want(200, `"shop"`).body; strings.Contains(body, "payroll") || strings.Contains(body, "go_goroutines") {
			t.Errorf("%s shows a tenant more than its own:\n%s", path, body)
		}
	}
}

func TestQuotaLeavesRoomForOtherTenants(t *testing.T) {
	q := newQuota("requests", 2, 3)
	for n, c := range []struct {
		tenant  string
		granted bool
	}{{"a", true}, {"a", true}, {"a", false}, {"b", true}, {"c", false}} {
		if err := q.take(c.tenant); (err == nil) != c.granted {
			t.Errorf("take %d, by %s: %v", n, c.tenant, err)
		}
	}
	q.release("b")
	if err := q.take("c"); err != nil || len(q.used) != 2 {
		t.Errorf("after a release: %v, with %v in use", err, q.used)
	}
}
