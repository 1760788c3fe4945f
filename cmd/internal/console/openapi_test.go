package console

import (
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func loadDescription(t *testing.T, text []byte) *openapi3.T {
	t.Helper()
	doc := Must(openapi3.NewLoader().LoadFromData(text))
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestDescriptionHasExactlyTheRoutes(t *testing.T) {
	line := func(method, path string, params []string, public bool) string {
		return fmt.Sprint(method, " ", strings.ReplaceAll(path, "...", ""), " ", slices.Sorted(slices.Values(params)), " public: ", public)
	}
	unmatched := map[string]int{}
	for _, route := range (&api{}).routes() {
		unmatched[line(route.method, route.path, route.params, route.public)]++
	}
	for path, item := range loadDescription(t, description).Paths.Map() {
		for method, operation := range item.Operations() {
			var params []string
			for _, param := range operation.Parameters {
				if param.Value.In == openapi3.ParameterInQuery {
					params = append(params, param.Value.Name)
				}
			}
			unmatched[line(method, path, params, operation.Security != nil)]--
		}
	}
	maps.DeleteFunc(unmatched, func(_ string, balance int) bool { return balance == 0 })
	if len(unmatched) > 0 {
		t.Errorf("only served (1) or only described (-1): %v", unmatched)
	}
}

func TestDescriptionHasExactlyTheFieldsOfAJob(t *testing.T) {
	var want []string
	for _, field := range append(payload.Fields(), payload.FieldHeaders, payload.FieldPayload, "payload_text", "payload_json") {
		want = append(want, string(field))
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(loadDescription(t, description).Components.Schemas["Spec"].Value.Properties)); !slices.Equal(got, want) {
		t.Errorf("Spec has %v, want %v", got, want)
	}
}

func propertiesOf(schema *openapi3.Schema) openapi3.Schemas {
	all := openapi3.Schemas{}
	maps.Copy(all, schema.Properties)
	for _, part := range schema.AllOf {
		maps.Copy(all, propertiesOf(part.Value))
	}
	return all
}

// undescribed finds fields that a schema lets pass without naming them. The
// schemas stay open so that generated clients bear with new fields.
func undescribed(schema *openapi3.Schema, value any) (names []string) {
	switch value := value.(type) {
	case []any:
		for _, choice := range schema.OneOf {
			if choice.Value.Items != nil {
				schema = choice.Value
			}
		}
		for _, item := range value {
			names = append(names, undescribed(schema.Items.Value, item)...)
		}
	case map[string]any:
		for name, member := range value {
			if property := propertiesOf(schema)[name]; property != nil {
				names = append(names, undescribed(property.Value, member)...)
			} else if schema.AdditionalProperties.Schema == nil {
				names = append(names, name)
			}
		}
	}
	return names
}

func conforms(t *testing.T, schema *openapi3.SchemaRef, body string) {
	t.Helper()
	var value any
	if err := json.Unmarshal([]byte(body), &value); err != nil {
		t.Fatalf("%q: %v", body, err)
	}
	if err := schema.Value.VisitJSON(value); err != nil {
		t.Errorf("%s is not a %s: %v", body, schema.Ref, err)
	} else if names := undescribed(schema.Value, value); names != nil {
		t.Errorf("%s leaves out %v of %s", schema.Ref, names, body)
	}
}

func TestEveryOperationAnswersAsDescribed(t *testing.T) {
	s := startSite(t, Config{})
	doc := loadDescription(t, []byte(s.do("GET", "/v1/openapi.yaml", "").want(200).body))
	operations, untried := http.NewServeMux(), map[string]bool{}
	for path, item := range doc.Paths.Map() {
		for method := range item.Operations() {
			operations.Handle(method+" "+path, http.NotFoundHandler())
			untried[method+" "+path] = true
		}
	}
	try := func(method, path, body string, status int, texts ...string) string {
		t.Helper()
		if path[0] != '/' {
			path = base + path
		}
		got := s.do(method, path, body).want(status, texts...)
		_, pattern := operations.Handler(got.request)
		operation := doc.Paths.Value(strings.TrimPrefix(pattern, method+" ")).GetOperation(method)
		response := operation.Responses.Default()
		if status < 300 {
			delete(untried, pattern)
			response = operation.Responses.Status(status)
			if body != "" {
				conforms(t, operation.RequestBody.Value.Content["application/json"].Schema, body)
			}
		}
		mediaType, _, _ := mime.ParseMediaType(got.header.Get("Content-Type"))
		if content := response.Value.Content[mediaType]; content == nil {
			t.Errorf("%s answers with %s, which is not described", pattern, mediaType)
		} else if mediaType == "application/json" {
			conforms(t, content.Schema, got.body)
		}
		return got.body
	}

	next, _ := s.follow("?kind=dead")
	delete(untried, "GET "+tenantPath+"events")
	s.kill("doomed", "failing", "out of stock")
	_, event, _ := strings.Cut(next(), "data: ")
	conforms(t, doc.Components.Schemas["Event"], event)

	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/v1/openapi.yaml", "/v1/tenants"} {
		try("GET", path, "", 200)
	}
	s.receive("heard", "")
	try("POST", "add", `{"id":"a","target":"heard","cron":"0 0 1 1 *","zone":"Asia/Tokyo","headers":{"A":"b"},"payload":"aGk="}`, 200, `"created"`)
	try("POST", "batch", `{"jobs":[{"id":"b","target":"b","period":"1h","repeat":3,"misfire":"skip","grace":"1m","jitter":"1s",`+
		`"key":"k","priority":-3,"tags":["x","y"],"backoff":["1d","3d"]}]}`, 200, `"created"`)
	try("POST", "jobs", someJob, 201)
	try("PUT", "jobs/c", someJob, 201)
	try("PUT", "jobs/c", someJob, 200, `"replaced"`)
	try("PATCH", "jobs/c", `{"payload":null,"attempts":2}`, 200, `"attempts":2`)
	try("POST", "update", `{"id":"c","target":"moved"}`, 200, "moved")
	try("GET", "jobs/a", "", 200, `"A":["b"]`)
	try("GET", "jobs/absent", "", 404)
	try("POST", "get", `{"id":"b"}`, 200, `"repeat":3`, `"backoff":"1d,3d","key":"k","priority":-3,"tags":["x","y"]`)
	try("POST", "payload", `{"id":"a"}`, 200, "hi")
	try("GET", "jobs?limit=1", "", 200, `"total":4`, "cursor")
	try("POST", "list", `{"state":"dead"}`, 200, "out of stock")
	try("POST", "timeline", `{"step":"30d","count":2}`, 200, `"step":"30d"`)
	try("POST", "preview", `{"cron":"@daily","after":"2030-01-01T00:00:00Z","count":1}`, 200, "2030-01-02")
	try("GET", "jobs?tag=x", "", 200, `"total":1`)
	try("POST", "shift", `{"tag":"x","by":"-1m","at_most":1}`, 200, `"changed":1`)
	try("POST", "why", `{"id":"b"}`, 200, `"reason":"time"`, `"shifted"`)
	try("PATCH", "jobs/b", `{"revision":1,"attempts":2}`, 409, `"conflict"`)
	try("DELETE", "jobs?tag=x&at_most=0", "", 409, `"count":1`)
	try("POST", "add", `{"id":"doomed","target":"a","delay":"1h","if_exists":"once","paused":true}`, 200, `"duplicate"`)
	try("GET", "history?outcome=dead", "", 200, "out of stock")
	try("GET", "history?tag=x", "", 200, `"firings":[]`)
	try("POST", "set_calendar", `{"name":"work","weekdays":["sat"],"dates":["2027-12-24"],"windows":["22:00-07:00"],"holidays":"de"}`, 200, `"SAT"`)
	try("POST", "preview", `{"cron":"0 9 * * *","calendar":"work","after":"2027-12-24T00:00:00Z","count":1}`, 200, "2027-12-27")
	try("GET", "calendars", "", 200, `"work"`)
	try("POST", "calendars", "", 200, `"DE"`)
	try("POST", "remove_calendar", `{"name":"work"}`, 200)
	const set = `{"set":"s","calendars":[{"name":"c"}],"runners":[{"target":"r"}],"jobs":[{"id":"in-set","target":"r","cron":"@yearly"}]}`
	try("POST", "apply", set, 200, `"added":3`)
	try("POST", "apply", strings.Replace(set, "@yearly", "@monthly", 1), 200, `"to":"@monthly"`)
	try("GET", "calendars", "", 200, `"set":"s"`)
	try("GET", "runners", "", 200, `"set":"s"`)
	try("POST", "apply", `{"set":"s","allow_empty":true}`, 200, `"removed":3`)
	try("POST", "pause", `{"id":"b"}`, 200, `"changed":1`)
	try("POST", "resume", `{"all":true}`, 200, `"changed":1`)
	try("POST", "register", `{"target":"work.>","rate":2.5,"max_per_key":2,"rate_per_key":"30/m","strict_order":false}`, 200,
		`"ack":"30s","rate":2.5,"max_per_key":2,"rate_per_key":0.5,"strict_order":false`)
	try("POST", "standby", `{"target":""}`, 400, "is empty")
	try("POST", "standby", `{"target":"work.>"}`, 200, `"started"`, "held_targets")
	try("GET", "runners", "", 200, `"held":true`)
	try("POST", "start", `{"target":"work.>"}`, 200)
	try("POST", "runners", "", 200, "2.5")
	try("POST", "unregister", `{"target":"work.>"}`, 200)
	try("POST", "run", `{"id":"a"}`, 200)
	Eventually(t, "the run is in the history", func() bool { return strings.Contains(try("GET", "history?id=a", "", 200), "delivered") })
	try("GET", "time?text=2027-01-02+09:00&zone=Europe/Berlin", "", 200, "2027-01-02T08:00:00.000Z")
	try("GET", "time?text=soon", "", 400, "invalid_text")
	try("POST", "activity", "", 200, "out of stock")
	try("POST", "timeline", `{"edges":["2020-01-01T00:00:00Z","2090-01-01T00:00:00Z"],"tag":"x","forecast":true}`, 200, `"counts":[1]`, `"later":[3]`)
	try("POST", "update", `{"id":"a","cron":"@daily","dry_run":true}`, 200, `"schedule"`)
	try("POST", "history", `{"newest_first":true}`, 200, "out of stock")
	try("POST", "replay", `{"from":"2000-01-01T00:00:00Z","to":"`+payload.FormatTime(time.Now().Add(time.Hour))+`","dry_run":true}`, 200, `"replayed":1`)
	try("POST", "standby", "", 200, `"standby"`)
	var exported struct{ Jobs json.RawMessage }
	if err := json.Unmarshal([]byte(try("POST", "export", "{}", 200)), &exported); err != nil {
		t.Fatal(err)
	}
	try("POST", "retry", `{"all":true,"state":"dead"}`, 200, `"changed":1`)
	try("DELETE", "jobs/c?interrupt=true", "", 200, `"removed":1`)
	try("POST", "remove", `{"id":"b","dry_run":true}`, 200, `"removed":1`)
	try("DELETE", "jobs?all=true", "", 200)
	try("POST", "import", `{"jobs":`+string(exported.Jobs)+`}`, 200, `"imported":5`)
	try("GET", "stats", "", 200, `"jobs":4`)
	try("POST", "stats", "", 200, `"dead":1`)
	try("POST", "start", "", 200, `"started"`)
	try("POST", "pull", `{"worker":"w","subject":"pulled","number":1,"free":0}`, 200, `"firings":[]`)
	s.add(payload.Spec{Target: "pulled", Immediate: true, Key: "k", Tags: []string{"x"}})
	number := 1
	Eventually(t, "a firing is pulled", func() bool {
		number++
		return strings.Contains(try("POST", "pull", fmt.Sprintf(`{"worker":"w","subject":"pulled","number":%d,"received":%d,"free":1}`, number, number-1), 200), "ticket")
	})
	try("POST", "submit", someJob, 200, `"seq":1`)
	if len(untried) > 0 {
		t.Errorf("never tried: %v", slices.Sorted(maps.Keys(untried)))
	}
}
