package show

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTextSpellsOutWhatATerminalWouldObey(t *testing.T) {
	for text, want := range map[string]string{
		"plain \"é\" 日本 a\\b \ufffd": "plain \"é\" 日本 a\\b \ufffd",
		"\x1b[2Jgone":                `\x1b[2Jgone`,
		"a\rb\nc\td\a\x7f":           `a\rb\nc\td\a\x7f`,
		"\u009b31m \u202eevil":       `\u009b31m \u202eevil`,
		"\x9b\xff":                   `\x9b\xff`,
	} {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %s, want %s", text, got, want)
		}
	}
	if got, want := Lines("a\n\tb\r\x1b"), "a\n\tb\\r\\x1b"; got != want {
		t.Errorf("Lines = %q, want %q", got, want)
	}
}

func TestJSONEscapesInvisibleCharactersAndKeepsTheValue(t *testing.T) {
	const text = "a.> é\x1b\x7f\u009b\u202e\U000e0001"
	var out strings.Builder
	if err := JSON(&out, text); err != nil {
		t.Fatal(err)
	}
	if want := `"a.> é\u001b\u007f\u009b\u202e\udb40\udc01"` + "\n"; out.String() != want {
		t.Errorf("got %s, want %s", out.String(), want)
	}
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != text {
		t.Errorf("read back %q, %v", back, err)
	}
}

func TestLongTableIsWrittenAsItGoes(t *testing.T) {
	var out strings.Builder
	table := NewTable(&out, "N", "NOTE")
	for i := range alignedRows + 1 {
		table.Row(strconv.Itoa(i), "")
	}
	if got := strings.Count(out.String(), "\n"); got != alignedRows+1 {
		t.Errorf("%d lines before the flush, want the heading and %d rows", got, alignedRows)
	}
	if err := table.Flush(); err != nil || !strings.HasSuffix(out.String(), "\n999  -\n1000  -\n") {
		t.Errorf("the table ends in %q, %v", out.String()[out.Len()-20:], err)
	}
}

func TestProgressSpeaksOnlyOfLongTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		progress := NewProgress(&out)
		progress.Report("Imported", 1, 4000)
		time.Sleep(3 * time.Second)
		progress.Report("Imported", 1000, 4000)
		progress.Report("Imported", 1001, 4000)
		progress.Done()
		if want := "Imported 1,000 jobs (25%)\n"; out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	})
}
