package core

// Limits bound the work of one step, one commit and one read. They decide how soon
// things happen, and never what happens. The simulation makes them tiny, so that
// with a few jobs every task spans steps, as it does with millions.
type Limits struct {
	Slice      int // Entries that a long task handles in one step.
	SweepSlice int // Entries that a change to many visits in one step.
	RefitSlice int // Entries that one step brings into line with their calendars.
	QueueTurn  int // Firings that one queue starts before the next has its turn.
	CopyTurn   int // Bytes that compaction copies in one step.

	CommitBytes int // A commit takes no further command that would bring it past this size.
	// With so many commits yet to be announced, requests stop, so that a flood of adds cannot hold up firing.
	AcceptBacklog int
	// With so many, firing stops too, which bounds what a crash would send again.
	RecordBacklog int

	WaitingRequests  int // Requests let in behind one that waits for the disk, so that their look-ups overlap.
	KeysPerLookup    int // Keys in one look-up on disk.
	RevisionsPerRead int // Updates that one read gets ready.
	BodiesPerRead    int // Payloads in one read. It grows with the jobs, as the cache does.
	FirstReach       int // Bytes of payloads that are read for a queue when it first runs dry.

	// A backlog of more jobs than this is a burst while it pours out. They are about to go, so compaction and checkpoints put off copying them.
	BurstJobs int
}

// DefaultLimits suit any tenant.
var DefaultLimits = Limits{
	Slice: 4096, SweepSlice: 2048, RefitSlice: 1024, QueueTurn: 512, CopyTurn: 128 << 10,
	CommitBytes: 256 << 10, AcceptBacklog: 6, RecordBacklog: 24,
	WaitingRequests: 1024, KeysPerLookup: 256, RevisionsPerRead: 64, BodiesPerRead: 1 << 17, FirstReach: 1 << 20,
	BurstJobs: 10_000,
}

// visits is how many entries one step looks at. That is much cheaper than other work, so a step does more of it.
func (l *Limits) visits() int { return 2 * l.Slice }
