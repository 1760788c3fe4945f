package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

// manyLines spans several of an import's chunks.
func manyLines() string {
	var lines strings.Builder
	for i := range 2100 {
		fmt.Fprintf(&lines, `{"id":"job-%d","target":"out","at":"2090-01-01T00:00:00Z","payload":"aGk="}`+"\n", i)
	}
	return lines.String()
}

func TestExportThenImportMovesEverything(t *testing.T) {
	t.Parallel()
	from, to := serve(t), serve(t)
	from.pipe(manyLines(), "import").prints("Imported 2,100 jobs.")
	from.pipe(strings.Repeat("\xff", 900_000), "add", "out", "--id", "large", "--delay", "1h").prints()
	from.do("add", "out", "--id", "daily", "--cron", "@daily", "--at", "+1d", "-H", "Team: M\xfcller").prints()
	from.do("pause", "daily").prints()

	path := writeFile(t, "jobs.jsonl", "an older export")
	from.do("export", path).prints("Exported 2,102 jobs")
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the export is %v, %v", info, err)
	}
	to.do("import", path, "--dry-run").prints("Would import 2,102 jobs.")
	to.do("stats").prints("jobs 0")
	to.do("import", path, "--json").prints(`{"imported":2102}`)
	if !slices.Equal(sortedLines(from.do("export").prints()), sortedLines(to.do("export").prints())) {
		t.Error("the two schedulers hold different jobs")
	}
	to.do("get", "daily").prints("state paused")
	to.do("import", path, "--if-exists", "fail").fails("line 1: ", "nothing was imported")
}

func TestImportRefusesABadLineBeforeStoringAny(t *testing.T) {
	t.Parallel()
	s := serve(t)
	for line, want := range map[string]string{
		`{"id":"x","target":"out","dely":"1h"}`:                                                         `unknown field "dely"`,
		`{"id":"x","target":"out","delay":"1`:                                                           "not one whole JSON object",
		`{"id":" job-7 ","target":"out","delay":"1h"}`:                                                  `id "job-7" is on line 8 too`,
		`{"target":"out","delay":"1h","if_exists":"once"}`:                                              "give one",
		`{"target":"out","cron":"@daily","state":"pending","next":"2090-01-01T00:00:00Z","revision":7}`: "import what export gives",
		`{"target":"out","cron":"0 0 30 2 *"}`:                                                          "never",
		`{"target":"http://127.0.0.1:1/hook","delay":"50d"}`:                                            "callback",
	} {
		s.pipe(manyLines()+"\n"+line, "import").fails("line 2102: ", want, "nothing was imported")
	}
	s.pipe(`{"set_calendar":{"name":"c","weekdays":["SUN"]}}`+"\n"+`{"target":"out","cron":"0 9 * * SUN","calendar":"c"}`, "import").fails("line 2: ", "nothing was imported")
	s.do("stats").prints("jobs 0")
}

func TestImportReadsAFileHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const clean = `{"id":"a","target":"out","at":"2090-01-01T00:00:00Z"}` + "\n" + `{"id":"b","target":"out","at":"2090-01-02T00:00:00Z"}` + "\n"
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"\n \t\n" + strings.TrimSpace(strings.ReplaceAll(clean, "\n", " \n\n")),
		"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00", // PowerShell's UTF-16
	} {
		s.do("import", writeFile(t, "jobs.jsonl", text)).prints("Imported 2 jobs.")
		s.do("ls").prints("a out pending 2090-01-01T00:00:00Z", "b out pending 2090-01-02T00:00:00Z")
		s.do("rm", "a", "b").prints()
	}
}

func TestFailedExportKeepsTheOldFile(t *testing.T) {
	t.Parallel()
	path := writeFile(t, "jobs.jsonl", "an older export")
	serve(t).do("export", path, "--tenant", "absent").fails("absent")
	text, err := os.ReadFile(path)
	if files, _ := os.ReadDir(filepath.Dir(path)); err != nil || string(text) != "an older export" || len(files) != 1 {
		t.Errorf("the file holds %q, %v, and the folder %v", text, err, files)
	}
}
