package jobfile

import (
	"bytes"
	"testing"
	"unicode/utf8"
)

func FuzzReadBatch(f *testing.F) {
	const job = `{"target":"a","delay":"1s"}`
	for _, text := range []string{job + "\r\n\r\n" + job, "\uFEFF" + job, `{"jobs":[` + job + `]}`, "\xff\xfe{\x00}\x00", "{\n" + job, ""} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		batch, err := ReadBatch(bytes.NewReader(text), 1<<20, true)
		if err != nil {
			return
		}
		// What Windows does to a file changes nothing.
		if bytes.HasPrefix(text, []byte("{")) {
			saved, err := ReadBatch(bytes.NewReader(append([]byte("\uFEFF"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)), 1<<20, true)
			if utf8.Valid(text) && (err != nil || len(saved.Jobs) != len(batch.Jobs)) {
				t.Errorf("%q has %d jobs, and as Windows saves it %d, %v", text, len(batch.Jobs), len(saved.Jobs), err)
			}
		}
	})
}

func FuzzReadSet(f *testing.F) {
	for _, text := range []string{"set: a\njobs: [{id: a, target: b, delay: 1s}]", "&a {<<: *a, jobs: [*a]}", "jobs: [{payload_json: &a [*a, *a]}]", "jobs: [~]", "? [a]\n: b", "a: b\r\r\t c: d"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := ReadSet(bytes.NewReader(text), true)
		if err != nil {
			return
		}
		if err := file.Validate(); err != nil && itemPlace.MatchString(file.Locate(err).Error()) {
			t.Errorf("%q is refused with no line: %v", text, err)
		}
	})
}
