package console

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	. "github.com/natsched/natsched/broker/expect"
)

// browser is one tab of headless Chromium, which the page's tests take in turn.
type browser struct {
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("chromium is not on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WSURLReadTimeout(Patience), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Env("TZ=Europe/Berlin")) // away from UTC, so that a mix-up shows
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, quit := chromedp.NewContext(allocator)
	var watching sync.WaitGroup
	t.Cleanup(func() {
		quit()
		release()
		watching.Wait()
	})
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatal(err)
	}
	b, messages := &browser{ctx: ctx}, chromedp.Console(ctx)
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			// Refused requests are logged too, and the tests ask for those.
			if message.IsException() || message.Type == "error" && message.Source != "network" {
				b.mu.Lock()
				b.complaints = append(b.complaints, message.String())
				b.mu.Unlock()
			}
		}
	})
	return b
}

// page is the console of one site, open in the browser.
type page struct {
	*site
	line *line
	ctx  context.Context
}

// visit fails the test on any script error or breach of the content policy.
func (b *browser) visit(s *site) page {
	line := startLine(s)
	ctx, cancel := context.WithTimeout(b.ctx, 3*Patience)
	s.t.Cleanup(func() {
		defer cancel()
		if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
			s.t.Error(err)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, complaint := range b.complaints {
			s.t.Errorf("the browser says: %s", complaint)
		}
		b.complaints = nil
	})
	p := page{s, line, ctx}
	p.run(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(line.URL), chromedp.MouseEvent(chromedp.MouseMoved, 1, 1))
	return p
}

func (p page) run(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

func evaluate[T any](p page, script string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](script))
	if err != nil {
		p.t.Fatalf("%s: %v", script, err)
	}
	return value
}

func (p page) until(condition string) {
	p.t.Helper()
	for deadline := time.Now().Add(Patience); !evaluate[bool](p, "Boolean("+condition+")"); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s\nthe page says:\n%s", condition, evaluate[string](p, "document.body.innerText"))
		}
	}
}

// element is a script for the first visible match of a selector that holds the text.
func element(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].find(e => e.checkVisibility() && !e.disabled && e.textContent.includes(%q))", selector, text)
}

func (p page) sees(selector, text string) {
	p.t.Helper()
	p.until(element(selector, text))
}

func (p page) counts(selector string, n int) {
	p.t.Helper()
	p.until(fmt.Sprintf("document.querySelectorAll(%q).length === %d", selector, n))
}

func (p page) open(place string) {
	p.t.Helper()
	evaluate[string](p, "location.hash = "+strconv.Quote("#/default/"+place))
}

const ready = ":not([aria-busy=true], [aria-disabled=true])"

func (p page) back() { evaluate[bool](p, "(history.back(), true)") }

// press works a control by the keyboard, which also shows that it can be.
func (p page) press(selector, text string) {
	p.t.Helper()
	p.until("(e => e && (e.focus(), e === document.activeElement))(" + element(selector+ready, text) + ")")
	p.run(chromedp.KeyEvent("\r"))
}

// fill types over what an input holds.
func (p page) fill(selector, text string) {
	p.t.Helper()
	p.until("(e => e && (e.focus(), e.select(), true))(" + element(selector, "") + ")")
	p.run(chromedp.KeyEvent("\b" + text))
}

func (p page) choose(selector, value string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`(e => e && (e.value = %q, ["input", "change"].every(name => e.dispatchEvent(new Event(name, {bubbles: true})))))(%s)`, value, element(selector, "")))
}

// centre is where to point the mouse at an element.
func (p page) centre(selector string) (x, y float64) {
	p.t.Helper()
	return p.centreOf(selector, "")
}

func (p page) centreOf(selector, text string) (x, y float64) {
	p.t.Helper()
	p.sees(selector, text)
	point := evaluate[[2]float64](p, "(e => (e.scrollIntoView({block: 'nearest'}), (r => [r.x + r.width/2, r.y + r.height/2])(e.getBoundingClientRect())))("+element(selector, text)+")")
	return point[0], point[1]
}

func (p page) click(selector string) {
	p.t.Helper()
	p.run(chromedp.MouseClickXY(p.centre(selector)))
}

// doubleClick is a slow one: the first click has had its answer by the second.
func (p page) doubleClick(selector, text string) (x, y float64) {
	p.t.Helper()
	x, y = p.centreOf(selector+ready, text)
	evaluate[bool](p, `(document.getElementById("toasts").replaceChildren(), true)`)
	p.run(chromedp.MouseEvent(chromedp.MouseMoved, x, y), chromedp.MouseClickXY(x, y))
	p.sees(".toast, [role=alert].notice", "")
	p.run(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	return x, y
}
