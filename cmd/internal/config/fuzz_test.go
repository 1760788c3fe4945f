package config

import (
	"bytes"
	"testing"

	"github.com/natsched/natsched/payload"
)

func FuzzTenantsFile(f *testing.F) {
	for _, text := range []string{
		"tenants:\n  shop:\n    targets: [\"shop.>\"]\n    max_bytes: 2GiB\n    max_jobs: 5\n", "tenants:\r\n  a: &x {}\r\n  b: *x\r\n", "tenants: [a]", "tenants:\n  a: &x\n    targets: *x\n", "",
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		tenants, err := parse(bytes.NewReader(text))
		if err != nil {
			return
		}
		for _, tenant := range tenants {
			if payload.CheckTenant(tenant.Name) != nil || tenant.MaxBytes < 0 || tenant.MaxJobs < 0 {
				t.Errorf("%q gives %+v", text, tenant)
			}
		}
	})
}
