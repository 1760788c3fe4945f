package scheduler

import (
	"cmp"
	"context"
	"slices"
)

// wantedRecord is a record to read, with a number by which its reader knows it.
type wantedRecord struct {
	tag int
	at  location
}

// readRecords visits records in journal order, reading each commit once. It sorts wanted.
func readRecords(ctx context.Context, journal Journal, wanted []wantedRecord, meanCommit int64, visit func(wantedRecord, *record) error) error {
	slices.SortFunc(wanted, func(a, b wantedRecord) int { return cmp.Compare(a.at.commit, b.at.commit) })
	// Reading on through this many commits costs about as much as another request.
	stride := 1 + uint64(32<<10/(meanCommit+512))
	for len(wanted) > 0 {
		n := 1
		for n < len(wanted) && wanted[n].at.commit-wanted[n-1].at.commit <= stride {
			n++
		}
		run := wanted[:n]
		wanted = wanted[n:]
		err := journal.Scan(ctx, run[0].at.commit, run[n-1].at.commit, func(seq uint64, body []byte) error {
			for ; len(run) > 0 && run[0].at.commit == seq; run = run[1:] {
				rec, err := recordAt(body, run[0].at)
				if err == nil {
					err = visit(run[0], &rec)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
