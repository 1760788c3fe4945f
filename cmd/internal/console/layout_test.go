package console

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

var screenshots = flag.String("screenshots", "", "save a picture of each view in this `directory`; docs/console.png is jobs-1280.png")

// stockShop gives the site a day's work of a small shop.
func stockShop(s *site) {
	s.receive("carts.remind", "")
	s.do("POST", base+"set_calendar", `{"name":"business","weekdays":["SAT","SUN"],"holidays":"DE-BY","dates":["2090-12-24"]}`).want(200)
	s.keepBusy("images.resize")
	Must(s.nc.SubscribeSync("audit.log"))
	s.add(payload.Spec{ID: "audit-77", Target: "audit.log", Immediate: true})
	for n := range 3 {
		s.add(payload.Spec{ID: fmt.Sprint("image-", 310+n), Target: "images.resize", Immediate: true})
	}
	s.kill("invoice-20417", "billing.charge", "card declined: insufficient funds")
	s.kill("label-88123", "shipping.label", "carrier API answered 503")
	s.add(
		payload.Spec{ID: "invoice-20431", Target: "billing.charge", Immediate: true, Ack: Patience, Backoff: time.Hour},
		payload.Spec{ID: "reindex-catalogue", Target: "search.reindex", Immediate: true},
		payload.Spec{ID: "sync-stock", Target: "stock.sync", Period: 2 * time.Minute, Jitter: 5 * time.Second,
			Headers: payload.Header{"Content-Type": {"application/json"}}, Payload: []byte(`{"warehouses":["north","south"],"full":false}`)},
		payload.Spec{ID: "refresh-rates", Target: "prices.refresh", Cron: "*/5 * * * *"},
		payload.Spec{ID: "daily-report", Target: "reports.build", Cron: "30 6 * * *", Zone: "Europe/Berlin", Calendar: "business"},
		payload.Spec{ID: "newsletter", Target: "mail.send", Delay: 3 * time.Minute},
		payload.Spec{ID: strings.Repeat("long", 64), Target: strings.Repeat("wide", 100), Delay: 100 * 24 * time.Hour},
	)
	s.do("POST", base+"pause", `{"id":"newsletter"}`).want(200)
	for n := range 4 {
		s.add(payload.Spec{ID: fmt.Sprint("cart-", 5100+n), Target: "carts.remind", Immediate: true})
	}
	random := rand.New(rand.NewPCG(1, 2))
	var orders []payload.Spec
	for n := range 3000 {
		hours := math.Abs([]float64{3, 11, 11, 19}[n%4] + 2.4*random.NormFloat64())
		orders = append(orders, payload.Spec{ID: fmt.Sprint("order-", 48000+n), Target: "orders.timeout", Delay: 4*time.Minute + time.Duration(hours*3600)*time.Second})
	}
	for n := range 30 {
		orders = append(orders, payload.Spec{ID: fmt.Sprint("digest-", n), Target: "mail.send", Cron: "0 */4 * * *"})
	}
	s.add(orders...)
	Eventually(s.t, "the jobs have settled", func() bool { stats := s.stats(); return stats.Held > 0 && stats.Retrying == 1 })
}

func fitsWideAndNarrowWindows(p page) {
	stockShop(p.site)
	for _, view := range []struct{ name, place, selector, text string }{
		{"jobs", "jobs?range=24h", ".foot", "due later"},
		{"week", "jobs?range=7d&target=mail.>", ".foot", "31 jobs"},
		{"long", "jobs?search=long", ".foot", "1 job"},
		{"removal", "jobs?target=orders.*", ".foot", "3,000 jobs"},
		{"job", "job?id=sync-stock", "#payload", "north"},
		{"failing", "job?id=invoice-20431", "#why", "Failing"},
		{"died", "job?id=invoice-20417", "#why", "Dead"},
		{"workers", "workers", rows, "unconfirmed"},
		{"calendars", "calendars", rows, "business"},
		{"calendar", "calendars?", rows, "business"},
		{"edit", "edit?id=daily-report", "#preview li", ""},
		{"dead", "dead", rows, "card declined"},
		{"history", "history", rows, "delivered"},
		{"events", "events", "#stream", "Live"},
	} {
		p.open(view.place)
		p.sees(view.selector, view.text)
		switch view.name {
		case "removal":
			p.press("button", "Remove…")
			p.sees("dialog button", "Remove 3,000 jobs")
		case "calendar":
			p.press(rows+" button", "Edit")
		case "edit":
			p.fill("[name=until]", "+30d")
			p.sees(".changes", "Until")
		case "events":
			p.kill("invoice-20440", "billing.refund", "no such payment")
			p.sees(rows, "dead")
		}
		p.until(`!document.body.innerText.includes("Loading…")`)
		for _, width := range []int64{1280, 900, 360} {
			p.run(chromedp.EmulateViewport(width, 920))
			if !evaluate[bool](p, "document.documentElement.scrollWidth <= innerWidth") {
				p.t.Errorf("%s scrolls sideways at %d pixels", view.name, width)
			}
			if *screenshots != "" {
				picture := Must(chromedp.Run(p.ctx, chromedp.CaptureScreenshot()))
				if err := os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", view.name, width)), picture, 0o644); err != nil {
					p.t.Fatal(err)
				}
			}
		}
	}
}
