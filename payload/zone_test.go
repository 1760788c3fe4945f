package payload

import (
	"archive/zip"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestLoadZoneSpellsEveryIANAName(t *testing.T) {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	database, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		t.Skipf("this Go installation has no list of zones: %v", err)
	}
	t.Cleanup(func() { _ = database.Close() })
	if len(database.File) < 500 {
		t.Fatalf("the database has only %d zones", len(database.File))
	}
	for _, file := range database.File {
		if file.Name == "Factory" { // stands for a host whose zone was never set
			continue
		}
		for _, typed := range []string{strings.ToLower(file.Name), strings.ToUpper(file.Name), file.Name} {
			if zone, err := LoadZone(typed); err != nil || zone.String() != file.Name {
				t.Errorf("LoadZone(%q) = %v, %v; want %s", typed, zone, err, file.Name)
			}
		}
	}
}

func TestLoadZoneReadsNamesAsTyped(t *testing.T) {
	july := time.Date(2027, time.July, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		typed, name string
		hours       int
	}{
		{"", "UTC", 0},
		{" \t", "UTC", 0},
		{"utc", "UTC", 0},
		{" europe/berlin\r\n", "Europe/Berlin", 2},
		{"America/New York", "America/New_York", -4},
	} {
		zone, err := LoadZone(c.typed)
		if err != nil {
			t.Fatal(err)
		}
		if _, offset := july.In(zone).Zone(); zone.String() != c.name || offset != c.hours*3600 {
			t.Errorf("LoadZone(%q) = %s at %d s, want %s at %d h", c.typed, zone, offset, c.name, c.hours)
		}
	}
}

func TestLoadZoneRefusals(t *testing.T) {
	for cause, names := range map[string][]string{
		"depends on the host": {"Local", "local", "localtime", "posixrules", "posix/Europe/Berlin", "right/UTC", "Factory"},
		"is unknown": {
			"Mars/Olympus", "Berlin", "Europe", "PST", "+25:00", "zone.tab", "leapseconds",
			"Europe//Berlin", "./UTC", "../UTC", "/UTC", "Europe/Berlin/",
		},
	} {
		for _, name := range names {
			_, err := LoadZone(name)
			if err == nil || !strings.Contains(err.Error(), `"`+name+`" `+cause+": use an IANA name") {
				t.Errorf("LoadZone(%q): got %v, want an error saying it %s", name, err, cause)
			}
		}
	}
	if _, err := LoadZone(strings.Repeat("x", 1<<20)); err == nil || len(err.Error()) > 300 {
		t.Errorf("a huge name gave %.400v, want a short error", err)
	}
}

func TestLoadZoneSharesOneZoneAmongSpellings(t *testing.T) {
	spellings := []string{"Asia/Tokyo", "asia/tokyo", "ASIA/TOKYO", " aSia/toKyo "}
	zones := make([]*time.Location, len(spellings))
	var wg sync.WaitGroup
	for i, name := range spellings {
		wg.Go(func() { zones[i], _ = LoadZone(name) })
	}
	wg.Wait()
	for i, name := range spellings {
		if zones[i] == nil || zones[i] != zones[0] {
			t.Errorf("%q gave %p, want the shared %p", name, zones[i], zones[0])
		}
		if i > 0 && cachedZone(name) != nil {
			t.Errorf("%q took a place of its own in the cache", name)
		}
	}
}
