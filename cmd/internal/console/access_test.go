package console

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestReadOnlyTokensChangeNothing(t *testing.T) {
	s := startSite(t, Config{Token: "all", ReadToken: "look", TenantReadTokens: map[string]string{"default": "peek"}}, "default", "shop")
	reads := strings.Fields("get payload list timeline why preview runners activity calendars history stats")
	_, private := everyRoute("default")
	for _, token := range []string{"look", "peek"} {
		bearer := "Authorization: Bearer " + token
		s.do("GET", "/v1/tenants", "", bearer).want(200, `"read_only":true`)
		for _, route := range private {
			if op := path.Base(route[1]); op != "events" {
				allowed := route[0] == "GET" || route[0] == "POST" && slices.Contains(reads, op)
				Equal(t, route[0]+" "+route[1]+" is allowed", s.do(route[0], route[1], "", bearer).status != 403, allowed)
			}
		}
	}
	s.do("GET", "/v1/tenants/shop/stats", "", "Authorization: Bearer peek").want(403)
	s.do("POST", base+"add", someJob, "Authorization: Bearer all").want(200)
	if err := (Config{TenantTokens: map[string]string{"shop": "same"}, ReadToken: "same"}).Check(); err == nil || !strings.Contains(err.Error(), "may change") {
		t.Errorf("a read-only token that also writes gives %v", err)
	}
}

func TestListenerSpeaksTLS(t *testing.T) {
	donor := httptest.NewUnstartedServer(nil)
	donor.EnableHTTP2 = true
	donor.StartTLS()
	defer donor.Close()
	save := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	cert, key := save("CERTIFICATE", donor.Certificate().Raw), save("PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)))
	s := startSite(t, Config{CertFile: cert, KeyFile: key})
	response, err := donor.Client().Get(s.server.URL() + base + "stats")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	Equal(t, "over TLS", []any{response.StatusCode, response.TLS != nil}, []any{200, true})
	plain := s.request("GET", base+"stats", "")
	plain.URL.Scheme = "http"
	s.send(plain).want(400)
	for text, cfg := range map[string]Config{"give both": {CertFile: cert}, "cannot use": {CertFile: key, KeyFile: cert}} {
		if err := cfg.Check(); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%+v gives %v", cfg, err)
		}
	}
}

func TestAChangeSentAgainUnderItsKeyActsOnce(t *testing.T) {
	s := startSite(t, Config{})
	const shift = `{"id":"j","by":"1h"}`
	s.do("POST", base+"update", `{"id":"j","attempts":2}`, "Idempotency-Key: k").want(404)
	due := time.Now().Truncate(time.Second).Add(time.Hour)
	s.add(payload.Spec{ID: "j", Target: "a", At: due})
	s.do("POST", base+"update", `{"id":"j","attempts":2}`, "Idempotency-Key: k").want(200)
	var senders sync.WaitGroup
	for range 8 {
		senders.Go(func() {
			Equal(t, "the answer", s.do("POST", base+"shift", shift, "Idempotency-Key: k").body, "{\"changed\":1}\n")
		})
	}
	senders.Wait()
	s.do("POST", base+"shift", shift, "Idempotency-Key: other").want(200)
	Equal(t, "moved by", Must(s.client().Get(t.Context(), "j")).Next.Sub(due), 2*time.Hour)
}
