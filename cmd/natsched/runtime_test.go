package main

import "testing"

func TestThreadsAreAddedOnlyOnFewCoresWithNoQuotaOrSetting(t *testing.T) {
	for _, c := range []struct {
		threads, cores int
		setting        string
		want           bool
	}{{2, 2, "", true}, {2, 64, "", false}, {8, 8, "", false}, {2, 2, "2", false}} {
		t.Setenv("GOMAXPROCS", c.setting)
		if got := needsMoreThreads(c.threads, c.cores); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
