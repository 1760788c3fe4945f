package main

import "testing"

func TestAPauseAndAStandbyTakeAnEnd(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("add", "out", "--id", "a", "--at", "2090-01-01T00:00:00Z", "--jitter", "1h").prints()
	s.do("pause", "a", "--until", "2080-01-01 09:00", "--zone", "Asia/Tokyo").prints("Paused 1 job.")
	s.do("get", "a").prints("paused until Monday 2080-01-01T00:00:00Z", "due Sunday 2090-01-01T00:00:00Z")
	s.do("why", "a").prints("It is paused until 2080-01-01T00:00:00")
	s.do("standby", "--until", "2081-01-01T00:00:00Z").prints("until 2081-01-01T00:00:00Z")
	s.do("standby", "mail.>", "--until", "2082-01-01T00:00:00Z").prints("in standby mail.>, until 2082-01-01T00:00:00Z")
	for _, args := range [][]string{{"pause", "a"}, {"standby", "mail.>"}} {
		s.do(args[0], args[1], "--until", "").fails("--until is empty")
		s.do(args[0], args[1], "--until", "-1h").fails("has gone by")
	}
}
