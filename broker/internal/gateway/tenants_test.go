package gateway_test

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
)

func TestTenantsAreApart(t *testing.T) {
	r := start(t, service.Config{Tenants: []service.Tenant{{Name: "shop"}, {Name: "shop2", Targets: []string{"shop2.>", "mail.*"}}}})
	shop, shop2 := r.in("shop"), r.in("shop2")
	events := shop2.events("*")
	shop.add("x", "shop.a", "Sched-Delay:1s", "Nats-Msg-Id:1").has("status=created")
	shop2.add("x", "mail.a", "Sched-Delay:1s", "Nats-Msg-Id:1").has("status=created")
	for _, target := range []string{"shop2.a", "shop", "mail.a", "_INBOX.x"} {
		shop.add("y", target, "Sched-Delay:1s").refused("forbidden", "shop.>")
		shop.ask("update", `{"id":"x","target":"`+target+`"}`).refused("forbidden")
		shop.ask("batch", `{"jobs":[{"delay":"1s","target":"`+target+`"}]}`).refused("forbidden")
		shop.ask("import", `{"jobs":[{"delay":"1s","target":"`+target+`"}]}`).refused("forbidden")
	}
	shop.ask("remove", `{"all":true}`).has("removed=1")
	shop.ask("standby", "").has()
	r.Restart()
	in := r.listen("mail.a")
	r.Advance(time.Second)
	Equal(t, "shop2's firings", in.arrived("Sched-Fired-Job"), "x")
	events.next().has("kind=scheduled")
	events.next().has("kind=fired")
	if _, err := r.nc.Request("sched.default.stats", nil, Patience); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("a tenant that is not served gave %v", err)
	}
}

func TestNarrowedTargetsStopStoredJobs(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	running, u := s.serve(service.Config{}), s.dial("default")
	in := u.listen("a")
	u.add("x", "a", "Sched-Delay:1h", "Sched-Attempts:1").has()
	Check(stop(running))
	s.serve(service.Config{Tenants: []service.Tenant{{Name: "default", Targets: []string{"b"}}}})
	u.ask("run", `{"id":"x"}`).has()
	u.await("stats", "", "dead", "1")
	Equal(t, "firings", in.arrived("Sched-Fired-Job"), "")
}

func TestAnotherTenantsBacklogHoldsUpNoJob(t *testing.T) {
	r := start(t, service.Config{Tenants: []service.Tenant{{Name: "a"}, {Name: "b"}}})
	// These stay under way, since their subscriber does not reply.
	stuck := r.listen("a.*")
	for i := range 5000 {
		Check(r.nc.PublishMsg(r.message("add", "", fmt.Sprint("Sched-Target:a.", i%2), "Sched-Delay:0", "Sched-Ack:1h")))
	}
	r.await("stats", "", "in_flight", "512")
	for _, tenant := range []string{"a", "b"} {
		in := r.listen(tenant + ".new.job")
		r.in(tenant).add("x", tenant+".new.job", "Sched-Delay:0").has()
		in.next()
	}
	r.await("stats", "", "jobs", "5000")
	r.ask("remove", `{"all":true}`).has("in_flight=512")
	for range 512 {
		respond(stuck.next().Msg, nil)
	}
}

func TestReplySubjectCannotLeaveTheTenant(t *testing.T) {
	r := start(t, service.Config{Tenants: []service.Tenant{{Name: "shop"}, {Name: "billing"}}})
	rejected, outside := r.events("rejected"), r.listen("billing.>")
	for _, subject := range []string{"billing.pay", "sched.billing.standby", "$KV.natsched-jobs-billing.log"} {
		msg := r.message("add", "", "Sched-Target:shop.a", "Sched-Delay:1s")
		msg.Reply = subject
		Check(r.nc.PublishMsg(msg))
		Check(r.nc.PublishRequest("sched.shop.instances.ping", subject, nil))
		rejected.next().has("code=forbidden")
	}
	own := r.listen("shop.replies")
	Check(r.nc.PublishRequest("sched.shop.stats", "shop.replies", nil))
	own.next().has("jobs=0")
	r.Restart()
	r.in("billing").ask("stats", "").has("state=started")
	waiting, _, _ := outside.Pending()
	Equal(t, "messages outside", waiting, 0)
}

// documentedSite runs the configuration that the docs give, with the scheduler as its user.
func documentedSite(t *testing.T) (s *site, shop, billing user) {
	t.Parallel()
	_, rest, _ := strings.Cut(string(Must(os.ReadFile("../../../docs/tenants.md"))), "```conf\n")
	config, _, _ := strings.Cut(rest, "```")
	s = newSite(t, "SHOP_PASSWORD: pw\nBILLING_PASSWORD: pw\nNATSCHED_PASSWORD: pw\n"+config)
	team := func(name string) user {
		return s.dial(name, nats.UserInfo(name, "pw"), nats.CustomInboxPrefix("_INBOX_"+name))
	}
	return s, team("shop"), team("billing")
}

func (s *site) serveAsDocumented(shopTargets ...string) *service.Service {
	return Must(s.tryServing(s.dial("", nats.UserInfo("natsched", "pw")).nc, service.Config{
		KeepFired: -1, Tenants: []service.Tenant{{Name: "shop", Targets: shopTargets}, {Name: "billing"}},
	}))
}

func TestDocumentedPermissionsAreEnough(t *testing.T) {
	s, shop, billing := documentedSite(t)
	running, admin := s.serveAsDocumented(), user{t, Must(s.server.Connect()), ""}
	for _, u := range []user{shop, billing} {
		u.ask("instances.ping", "").has()
		admin.in(u.tenant).ask("submit", strings.Repeat("x", 1<<19), "Sched-Id:kept", "Sched-Target:"+u.tenant+".work", "Sched-Delay:1h", "Sched-Ack:1m").has("seq=1")
		u.await("stats", "", "jobs", "1")
	}
	for _, u := range []user{shop, billing} {
		intake := Must(admin.js().Stream(t.Context(), "natsched-submit-"+u.tenant))
		// A limit this low leaves no room for what has been taken.
		cfg := intake.CachedInfo().Config
		cfg.MaxBytes = 1 << 20
		admin.stream(cfg)
		Eventually(t, "the intake is purged", func() bool { return stored(t, intake) == 0 })
	}
	Check(stop(running))
	s.serveAsDocumented()
	for _, u := range []user{shop, billing} {
		fired := u.events("fired")
		u.handle(u.tenant+".work", func(msg *nats.Msg) { respond(msg, nil) })
		u.ask("run", `{"id":"kept"}`).has()
		fired.next().has("id=kept")
		for range 12 {
			u.ask("add", strings.Repeat("x", 1<<19), "Sched-Id:churn", "Sched-Target:"+u.tenant+".a", "Sched-Delay:1h").has()
		}
		commits := Must(admin.js().Stream(t.Context(), "KV_natsched-jobs-"+u.tenant))
		Eventually(t, "the journal is trimmed", func() bool { return Must(commits.Info(t.Context())).State.FirstSeq > 1 })
	}
	if log := s.log.String(); strings.Contains(log, "Violation") {
		t.Errorf("a right is missing: %.300s", log[strings.Index(log, "Violation"):])
	}
}

func TestDocumentedPermissionsKeepATenantOut(t *testing.T) {
	s, shop, billing := documentedSite(t)
	s.serveAsDocumented()
	work := billing.listen("billing.work")
	billing.add("x", "billing.work", "Sched-Delay:0", "Sched-Ack:1m").has()
	firing := work.next()
	denied := func(subject string) {
		t.Helper()
		Check(shop.nc.Flush())
		if err := shop.nc.LastError(); !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), `"`+subject+`"`) {
			t.Errorf("%s is not forbidden: the last error is %v", subject, err)
		}
	}
	for _, subject := range []string{
		"sched.billing.remove", "sched.billing.submit", "$JS.API.STREAM.INFO.KV_natsched-jobs-billing", "sched.shop.events.fired", "billing.work", firing.Reply, "_INBOX_billing.x",
		"$KV.natsched-jobs-shop.log", "$KV.natsched-leaders.tenant.shop", "$JS.API.DIRECT.GET.KV_natsched-jobs-billing",
		"$JS.API.STREAM.PURGE.KV_natsched-jobs-shop", "$NATSCHED.instances",
	} {
		Check(shop.nc.Publish(subject, nil))
		denied(subject)
	}
	for _, subject := range []string{">", "sched.billing.add", "sched.*.events.*", "sched.shop.add", "billing.>", "_INBOX.>", "_INBOX_billing.>", "$KV.>"} {
		Must(shop.nc.SubscribeSync(subject))
		denied(subject)
	}
	respond(firing.Msg, nil)
	billing.await("stats", "", "jobs", "0")
}

func TestAReplySubjectCannotReachAnotherTenantsBuckets(t *testing.T) {
	s, shop, billing := documentedSite(t)
	running := s.serveAsDocumented()
	billing.add("kept", "billing.work", "Sched-Delay:1h").has()
	guesses := []string{
		"$KV.natsched-jobs-billing.log", "$KV.natsched-jobs-billing.log.1", "$KV.natsched-leaders.billing", "$KV.natsched-leaders.tenant.billing",
	}
	for _, guess := range guesses {
		msg := shop.message("submit", "", "Sched-Target:shop.work", "Sched-Delay:1h")
		msg.Reply = guess
		Check(shop.nc.PublishMsg(msg))
	}
	shop.await("stats", "", "jobs", strconv.Itoa(len(guesses)))
	Check(stop(running))
	s.serveAsDocumented()
	billing.get("kept").has()
}

func TestForbiddenPublishIsAFailure(t *testing.T) {
	s, shop, _ := documentedSite(t)
	s.serveAsDocumented(">")
	admin := user{t, Must(s.server.Connect()), ""}
	admin.listen("mail.>")
	allowed := shop.listen("shop.a")
	var jobs []string
	for _, target := range []string{"mail.a", "shop.a", `mail.\"é'`, "shop.a", "mail.a", "mail." + strings.Repeat("x", 1000), "shop.a"} {
		jobs = append(jobs, `{"delay":"0","attempts":2,"backoff":"1ms","target":"`+target+`"}`)
	}
	shop.ask("batch", `{"jobs":[`+strings.Join(jobs, ",")+`]}`).has()
	shop.await("stats", "", "jobs", "0")
	dead := shop.ask("list", `{"state":"dead"}`).has("total=4", "jobs.*.failures=2 2 2 2")
	Equal(t, "errors that name permissions", strings.Count(dead.field("jobs.*.last_error"), "permissions"), 4)
	Equal(t, "allowed firings", allowed.arrived("Sched-Fired-Run"), "1 1 1")
}
