package gateway_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
)

func TestAddReplies(t *testing.T) {
	r := start(t, service.Config{})
	first := r.ask("add", `{"order":7}`, "Sched-Target:orders.timeout", "Sched-Delay:30s").has("status=created", "next="+at(30*time.Second))
	Equal(t, "the id's UUID version", Must(uuid.Parse(first.field("id"))).Version(), 7)

	for want, headers := range map[time.Duration][]string{
		time.Minute:                {"sched-delay:  1M0S ", "SCHED-MISFIRE: Skip"},
		2 * time.Minute:            {"Sched-At:2030-01-01 01:02:00+01:00"},
		3 * time.Minute:            {"Sched-At:2030-01-01 09:03", "Sched-Zone:Asia/Tokyo"},
		4 * time.Minute:            {"Sched-Period:4m"},
		5 * time.Minute:            {"Sched-Cron:*/5 * * * *"},
		6 * time.Minute:            {"Sched-Period:1h", "Sched-Delay:6m"},
		7 * time.Minute:            {"AMQ_SCHEDULED_DELAY:420000"},
		time.Second + 1e6:          {"Sched-At:2030-01-01T00:00:01.000001Z"},
		1 << 32 * time.Millisecond: {"Sched-Delay:4294967296ms"},
		400 * 24 * time.Hour:       {"Sched-Delay:400d"},
	} {
		r.add("zażółć 7/\"x\"", "a", headers...).has("next="+at(want), `id=zażółć 7/"x"`)
	}
	r.add("q", "a", "Sched-Cron:0 0 9 ? * 1", "Sched-Dialect:quartz").has("dialect=quartz", "next=2030-01-06T09:00:00.000Z")
	r.add("u", "a", "Sched-Cron:0 0 9 ? * 1", "Sched-Dialect:UNIX").has("dialect=unix", "next=2030-01-07T09:00:00.000Z")
}

func TestAddRefusalsChangeNothing(t *testing.T) {
	r := start(t, service.Config{})
	for _, c := range []struct{ target, headers, code, mentions string }{
		{"a", "", "invalid_request", "Sched-Delay"},
		{"a", "Sched-Dealy:1s", "invalid_request", "Sched-Dealy"},
		{"a", "Sched-Delay:30", "invalid_delay", `"30" has no unit`},
		{"a", "Sched-Delay:9223372036854775807ms", "invalid_delay", "100 years"},
		{"a", "Sched-Delay:1s|Sched-Delay:2s", "invalid_delay", "twice"},
		{"a", "Sched-Delay:1s|Sched-At:2031-01-01T00:00:00Z", "invalid_at", "both"},
		{"a", "Sched-At:2031-01-01 00:00:00", "invalid_at", "offset"},
		{"a", "Sched-At:2131-01-01T00:00:00Z", "invalid_at", "100 years"},
		{"a", "Sched-Delay:1s|Sched-Repeat:3", "invalid_repeat", "period"},
		{"a", "Sched-Period:0", "invalid_period", "1ms"},
		{"a", "Sched-Cron:61 * * * *", "invalid_cron", "61"},
		{"a", "Sched-Cron:0 0 30 2 *", "invalid_cron", "never"},
		{"a", "Sched-Cron:* * * * *|Sched-Period:1s", "invalid_repeat", "burst"},
		{"a", "Sched-Cron:@daily|Sched-Zone:Mars/Olympus", "invalid_zone", "Mars/Olympus"},
		{"a", "Sched-Period:1h|Sched-Until:2030-01-01T00:30:00Z", "invalid_until", "never"},
		{"a", "Sched-Delay:1s|Sched-Misfire:maybe", "invalid_misfire", "maybe"},
		{"a", "Sched-Period:1h|Sched-Spacing:delay|Sched-Misfire:all", "invalid_misfire", "none is missed"},
		{"a", "Sched-Delay:1s|Sched-Id:" + strings.Repeat("x", 257), "invalid_id", "256"},
		{"a", "Sched-Delay:1s|Sched-Id:a\x01b", "invalid_id", "control"},
		{"a", "AMQ_SCHEDULED_DELAY:1s", "invalid_delay", "milliseconds"},
		{"a", "Sched-Delay:1s|Nats-Rollup:all", "invalid_request", "Nats-Rollup"},
		{"a", "Sched-Delay:1s|nats-expected-last-msg-id:x", "invalid_request", "nats-expected"},
		{"a", "Sched-Delay:1s|Nats-Batch-Id:x", "invalid_request", "Nats-Batch-Id"},
		{"a", "Sched-Delay:1s|Nats-TTL:1s", "invalid_request", "Nats-TTL"},
		{"a", "Sched-Delay:1s|Nats-Incr:+1", "invalid_request", "Nats-Incr"},
		{"a", "Sched-Delay:1s|Nats-Schedule-Source:x", "invalid_request", "Nats-Schedule"},
		{"a", "Sched-Delay:1s|KV-Operation:PURGE", "invalid_request", "KV-Operation"},
		{"", "Sched-Delay:1s", "invalid_target", "Sched-Target"},
		{"a.*", "Sched-Delay:1s", "invalid_target", "wildcard"},
		{"a b", "Sched-Delay:1s", "invalid_target", "white space"},
		{"$JS.API.INFO", "Sched-Delay:1s", "invalid_target", "reserved"},
		{"sched.default.add", "Sched-Delay:1s", "invalid_target", "reserved"},
		{"http://127.0.0.1:1/x", "Sched-Delay:1s", "forbidden", "--allow-callback"},
	} {
		headers := strings.FieldsFunc(c.headers+"|Sched-Target:"+c.target, func(r rune) bool { return r == '|' })
		r.ask("add", "", headers...).refused(c.code, c.mentions)
	}
	r.ask("ad", "").refused("invalid_request", `"ad"`, "add")
	r.ask("stats", "").has("jobs=0")
}

func TestAddingAnIDAgain(t *testing.T) {
	r := start(t, service.Config{})
	r.add("once", "a", "Sched-Delay:1m").has("status=created")
	r.add("every", "a", "Sched-Period:1m").has("status=created")
	r.ask("pause", `{"id":"every"}`).has("changed=1")
	r.Advance(10 * time.Second)

	r.add("once", "a", "Sched-Delay:1m").has("status=replaced", "next="+at(70*time.Second))
	r.add("once", "a", "Sched-Delay:1h", "Sched-If-Exists:keep").has("status=unchanged", "next="+at(70*time.Second))
	r.add("once", "a", "Sched-Delay:1h", "Sched-If-Exists:fail").refused("exists", "once")
	r.add("every", "a", "sched-period:60s", "Sched-Repeat:forever").has("status=unchanged", "next="+at(time.Minute))
	r.get("every").has("state=paused")
	r.add("every", "a", "Sched-Period:1m", "Trace:1").has("status=replaced", "next="+at(time.Minute))
	r.get("every").has("state=paused", "headers.Trace.0=1")
}

func TestRequestIDOutlivesItsJobAndARestart(t *testing.T) {
	r := start(t, service.Config{})
	r.listen("a")
	again := func() reply { return r.ask("add", "", "Sched-Target:a", "Sched-Delay:1s", "Nats-Msg-Id:request-1") }
	id := again().has("status=created").field("id")
	r.Advance(119 * time.Second)
	r.Restart()
	again().has("status=duplicate", "id="+id)
	r.ask("stats", "").has("jobs=0")
	r.Advance(2 * time.Second)
	again().has("status=created")
}

func TestWhatArrives(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	for _, body := range []string{"", string(everyByte)} {
		due := r.ask("add", body, "Sched-Id:x", "Sched-Target:a", "AMQ_SCHEDULED_DELAY:1000", "Sched-Attempts:3", "Sched-Fired-Run:9",
			"Two:b", "Two:a", "two:c", "Empty:", "Latin:caf\xe9", "Nats-Stream:old", "nats-other:x").has().field("next")
		r.Restart()
		r.Advance(999 * time.Millisecond)
		Equal(t, "what came early", in.arrived("Sched-Fired-Job"), "")
		r.Advance(time.Millisecond)
		got := in.next()
		want := nats.Header{
			"Two": {"b", "a"}, "two": {"c"}, "Empty": {""}, "Latin": {"caf\xe9"}, "Nats-Msg-Id": {got.Header.Get("Nats-Msg-Id")},
			"Sched-Fired-Job": {"x"}, "Sched-Fired-Due": {due}, "Sched-Fired-Run": {"1"},
		}
		if string(got.Data) != body || !maps.EqualFunc(got.Header, want, slices.Equal) {
			t.Errorf("got %q with %q, want %q with %q", got.Data, got.Header, body, want)
		}
	}
}

func TestDeliveredMessageCanBeScheduledAgain(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	r.add("x", "a", "Sched-At:2001-01-01T00:00:00Z", "Trace:7").has()
	first := in.next()
	r.Advance(0)
	snooze := r.message("add", string(first.Data), "Sched-Id:x", "Sched-Target:a", "Sched-Delay:1m")
	maps.Copy(snooze.Header, first.Header)
	r.send(snooze).has("status=created")
	r.send(snooze).has("status=replaced")
	r.Advance(time.Minute)
	second := in.next()
	Equal(t, "Trace", second.Header.Get("Trace"), "7")
	Equal(t, "the due time", strings.Join(second.Header.Values("Sched-Fired-Due"), " "), at(time.Minute))
	if second.Header.Get("Nats-Msg-Id") == first.Header.Get("Nats-Msg-Id") {
		t.Error("two firings share an id")
	}
}

func TestWhenAJobFires(t *testing.T) {
	for headers, want := range map[string][]int{ // seconds
		"Sched-Period:10s|Sched-Repeat:2":                                   {10, 20, 30},
		"Sched-Period:50s|Sched-Repeat:-1|Sched-Delay:1s":                   {1, 51, 101, 151},
		"Sched-Period:10s|Sched-Limit:2":                                    {10, 20},
		"Sched-Period:10s|Sched-Until:2030-01-01T00:00:30Z":                 {10, 20, 30},
		"Sched-Cron:10 * * * * *|Sched-Delay:5s":                            {15, 75, 135},
		"Sched-Cron:* * * * *|Sched-At:2030-01-01T00:01:30Z":                {120},
		"Sched-Cron:* * * * *|Sched-Period:5s|Sched-Repeat:1":               {60, 65, 120, 125},
		"Sched-Cron:30 * * * * *|Sched-Period:40s|Sched-Repeat:2":           {30, 70, 110, 150},
		"AMQ_SCHEDULED_PERIOD:10000":                                        {10},
		"AMQ_SCHEDULED_PERIOD:10000|amq_scheduled_repeat:1":                 {10, 20},
		"AMQ_SCHEDULED_DELAY:3000|AMQ_SCHEDULED_REPEAT:2":                   {3, 3, 3},
		"AMQ_SCHEDULED_CRON:* * * * *|AMQ_SCHEDULED_PERIOD:0|Sched-Limit:1": {60},
	} {
		t.Run(headers, func(t *testing.T) {
			r := start(t, service.Config{})
			in := r.listen("a")
			r.add("x", "a", strings.Split(headers, "|")...).has()
			r.Advance(170 * time.Second)
			var dues []string
			for _, seconds := range want {
				dues = append(dues, at(time.Duration(seconds)*time.Second))
			}
			Equal(t, "the firings", in.arrived("Sched-Fired-Due"), strings.Join(dues, " "))
		})
	}
}

func TestMisfirePolicies(t *testing.T) {
	r := start(t, service.Config{})
	once, all, skip, skipped := r.listen("once"), r.listen("all"), r.listen("skip"), r.events("skipped")
	for _, policy := range []string{"once", "all"} {
		r.add(policy, policy, "Sched-Period:10s", "Sched-Misfire:"+policy).has()
	}
	r.add("skip", "skip", "Sched-Period:10s", "Sched-Misfire:skip", "Sched-Grace:15s").has()
	r.Jump(51 * time.Second)
	merged := once.next().Header
	Equal(t, "once", merged.Get("Sched-Fired-Due")+" "+merged.Get("Sched-Fired-Missed"), at(10*time.Second)+" 4")
	r.get("once").has("runs=1", "next="+at(time.Minute))
	Equal(t, "all", all.arrived("Sched-Fired-Run"), "1 2 3 4 5")
	Equal(t, "skip", skip.arrived("Sched-Fired-Due"), at(40*time.Second)+" "+at(50*time.Second))
	skipped.next().has("id=skip", "count=3")
}

func TestPlainPublishIsAnAdd(t *testing.T) {
	r := start(t, service.Config{})
	rejected := r.events("rejected")
	Check(r.nc.PublishMsg(r.message("add", "", "Sched-Id:good", "Sched-Target:a", "Sched-Delay:1s")))
	Check(r.nc.PublishMsg(r.message("add", "", "Sched-Id:bad", "Sched-Target:a", "Sched-Delay:soon")))
	rejected.next().has("kind=rejected", "id=bad", "code=invalid_delay", "time="+at(0))
	r.ask("list", "").has("jobs.*.id=good")
	Equal(t, "logged", strings.Contains(r.log.String(), "invalid_delay"), true)
}

func TestMalformedHeadersStopNothing(t *testing.T) {
	r := start(t, service.Config{})
	rejected := r.events("rejected")
	socket := Must(net.Dial("tcp", strings.TrimPrefix(r.URL(), "nats://")))
	defer socket.Close() //nolint:errcheck // nothing is left to send
	Must(bufio.NewReader(socket).ReadString('\n'))
	const header = "NATS/1.0\r\nno colon\r\n\r\n"
	fmt.Fprintf(socket, "CONNECT {\"headers\":true}\r\nHPUB sched.default.add %d %[1]d\r\n%s\r\n", len(header), header)
	rejected.next().has("code=invalid_target")
	r.add("x", "a", "Sched-Delay:1s").has("status=created")
}

func TestLargestJobSurvivesEveryOperation(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	add := func(size int) reply {
		return r.ask("add", strings.Repeat("\xfe", size), "Sched-Id:big", "Sched-Target:a", "Sched-Delay:1m", "Sched-Ack:1m", "Sched-Attempts:1", "Latin:caf\xe9")
	}
	tooLarge := int(r.nc.MaxPayload()) - 200
	add(tooLarge).refused("too_large", "reference")
	fits := tooLarge - 8192
	for tooLarge-fits > 1 {
		if size := (fits + tooLarge) / 2; add(size).field("error.code") == "too_large" {
			tooLarge = size
		} else {
			fits = size
		}
	}
	add(fits).has()
	body := strings.Repeat("\xfe", fits)
	r.get("big").has("payload_omitted=true", "payload=")
	Equal(t, "the payload is whole", string(r.ask("payload", `{"id":"big"}`).has().Data) == body, true)

	exported := r.ask("export", "").has("jobs.#=1", "jobs.0.payload_omitted=true").field("jobs")
	r.ask("remove", `{"all":true}`).has("removed=1")
	r.ask("import", `{"jobs":`+exported+`}`).refused("invalid_payload", "omitted")
	r.ask("import", `{"jobs":`+exported+`}`+body, "Sched-Payload-Bytes:99999999").refused("invalid_request", "Sched-Payload-Bytes")
	r.ask("import", `{"jobs":`+exported+`}`+body, fmt.Sprint("Sched-Payload-Bytes:", fits)).has("imported=1")

	r.handle("a", func(msg *nats.Msg) { fail(msg, strings.Repeat("e", 5000)) })
	r.Advance(time.Minute)
	got := in.next()
	Equal(t, "the delivery is whole", string(got.Data) == body && got.Header.Get("Latin") == "caf\xe9", true)
	r.Restart()
	r.ask("list", `{"state":"dead"}`).has("total=1")

	// One that only just fits as base64 comes back in the JSON.
	add(700_000).has()
	Equal(t, "the payload is in the reply", r.get("big").field("payload") == base64.StdEncoding.EncodeToString([]byte(body[:700_000])), true)
}
