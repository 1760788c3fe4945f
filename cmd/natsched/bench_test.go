package main

import "testing"

func TestBenchStartsBothSchedulers(t *testing.T) {
	t.Setenv(asProgram, "1")
	natsched(t, "bench", "accept", "--runs", "1", "--scale", "0.002", "--dir", t.TempDir()).prints("Jobs accepted", "built-in, fsync on", "×")
}

func TestBenchMeasuresWorkersAndManySubjects(t *testing.T) {
	t.Setenv(asProgram, "1")
	natsched(t, "bench", "work", "subjects", "neighbours", "--runs", "1", "--scale", "0.002", "--dir", t.TempDir()).
		prints("Work handler", "≥ 4×", "no keys", "≥ 0.6×", "one subject", "absent subjects", "silent subjects", "≤ 100 ms")
}

func TestBenchLeavesAServersJobsAlone(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("add", "default.bench.mine", "x", "--id", "mine", "--delay", "1d").exits(0)
	s.do("bench", "accept", "--runs", "1", "--scale", "0.002").prints("Jobs accepted")
	s.do("stats", "--json").prints(`"jobs":1,`)
	s.do("get", "mine").exits(0)
	s.do("bench", "million").fails("leave out --server")
	s.do("bench", "nonsense").fails("not known")
}
