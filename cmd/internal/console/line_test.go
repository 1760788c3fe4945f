package console

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"sync/atomic"

	. "github.com/natsched/natsched/broker/expect"
)

// line lies between the browser and a site, and can go wrong as a network or a server does.
type line struct {
	*httptest.Server
	fault atomic.Pointer[string] // This is hung, down, or an operation whose replies are lost.
}

const (
	sound = ""
	hung  = "hung"
	down  = "down"
)

func startLine(s *site) *line {
	l := new(line)
	l.become(sound)
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(s.server.URL())))
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	l.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch *l.fault.Load() {
		case hung:
			<-s.t.Context().Done()
		case down:
		case path.Base(r.URL.Path):
			// A change has a key, and a dry run has none.
			if r.Header.Get("Idempotency-Key") != "" {
				proxy.ServeHTTP(httptest.NewRecorder(), r)
				break
			}
			fallthrough
		default:
			proxy.ServeHTTP(w, r)
			return
		}
		panic(http.ErrAbortHandler)
	}))
	s.t.Cleanup(func() {
		l.CloseClientConnections()
		l.Close()
	})
	return l
}

func (l *line) become(fault string) {
	if old := l.fault.Swap(&fault); fault == down || old != nil && *old == hung {
		l.CloseClientConnections()
	}
}
