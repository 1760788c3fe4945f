package payload

import (
	"bytes"
	"slices"
	"testing"
)

var exportedJob = Exported{
	Spec:     Spec{ID: "0b7e2f6a-3c1d-4e5f-8a9b-0c1d2e3f4a5b", Target: "orders.timeout", At: UnixMilli(1_800_000_000_250).Time, Payload: bytes.Repeat([]byte("x"), 256)},
	Standing: Standing{State: StatePending, Next: UnixMilli(1_800_000_000_250)},
}

func BenchmarkEncodeExported(b *testing.B) {
	for b.Loop() {
		if _, err := exportedJob.MarshalJSON(); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkDecodeImportOf100(b *testing.B) {
	job, _ := exportedJob.MarshalJSON()
	body := slices.Concat([]byte(`{"jobs":[`), bytes.Repeat(append(job, ','), 99), job, []byte("]}"))
	for b.Loop() {
		if err := Decode(body, new(Import)); err != nil {
			b.Fatal(err)
		}
	}
}
