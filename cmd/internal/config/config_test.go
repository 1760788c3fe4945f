package config

import (
	"reflect"
	"strings"
	"testing"
)

const sample = `tenants:
  shop:
    targets: [shop.>, mail.send]
    callback_hosts:
      - hooks.example.com:443
    callback_secret: whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=
    max_bytes: 1.5GiB
    max_jobs: 50000
    http_token: 0123456789012345678
  quiet:
    callback_hosts: []
  default:
`

func TestFileIsReadHoweverItWasSaved(t *testing.T) {
	want := []Tenant{
		{
			Name: "shop", Targets: []string{"shop.>", "mail.send"}, CallbackHosts: []string{"hooks.example.com:443"},
			CallbackSecret: "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=",
			MaxBytes:       3 << 29, MaxJobs: 50000, HTTPToken: "0123456789012345678",
		},
		{Name: "quiet", CallbackHosts: []string{}},
		{Name: "default"},
	}
	for name, text := range map[string]string{
		"clean":            sample,
		"Windows":          "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n\r\n"),
		"document markers": "---\n" + sample + "---\n",
		"as flags":         strings.NewReplacer("max_bytes: 1.5GiB", "Max-Bytes: 1536 mib", "50000", `"50_000"`).Replace(sample),
		"lone value":       strings.Replace(sample, "\n      - hooks", " hooks", 1),
	} {
		if got, err := parse(strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMistakesAreRefusedByLine(t *testing.T) {
	const shop = "tenants:\n  shop:\n    "
	for text, want := range map[string]string{
		"":                                    "no tenant",
		"tenants:\n":                          "no tenant",
		"tenant:\n  shop:\n":                  `line 1: unknown key "tenant"`,
		"tenants:\n  - shop\n":                "line 2: expected keys",
		"tenants:\n  my.shop:\n":              `line 2: tenant "my.shop" is not a name`,
		"tenants:\n  a:\n  a:\n":              `line 3: "a" repeats the key on line 2`,
		"tenants:\n  a:\n---\ntenants:\n  a:": "line 4: tenants is given twice",
		shop + "target: [a]":                  `line 3: unknown key "target"`,
		"tenants:\n\tshop:\n":                 "line 2: YAML allows no tab",
		"tenants:\n\u00a0\u00a0shop:\n":       "line 2: a no-break space",
		shop + "http_token:\u00a0hunter2":     "line 3: a no-break space",
		"```yaml\ntenants:\n  a:\n```":        "line 1: this is Markdown's fence",
		"tenants:\n  a:\n```":                 "line 3: this is Markdown's fence",
		shop + "http_token: hunter2\xfc":      "line 3: the text is not UTF-8",
		shop + "targets: [a":                  "not valid YAML",
		shop + "targets:":                     "line 3: targets needs a value",
		shop + "targets: [a..b]":              "line 3: targets: ",
		shop + "http_token: ''":               "line 3: http_token needs a value",
		shop + "max_bytes: 1,5GiB":            "line 3: max_bytes: not a size",
		shop + "max_bytes: 0":                 "line 3: max_bytes: not a size",
		shop + "max_jobs: 1.5":                "line 3: max_jobs: not a whole number",
		shop + "callback_secret: hunter2!":    "line 3: callback_secret: ",
		shop + "callback_hosts: ['a b/c']":    "line 3: callback_hosts: ",
	} {
		_, err := parse(strings.NewReader(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
