package index

import (
	"errors"
	"fmt"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

func putting(op record.Op, key string, s record.State) record.Writer {
	return record.Writer(nil).Job(op, &record.Job{Key: []byte(key), State: s, Profile: record.Writer(nil).Text("work")})
}

// afterTwoJobs applies a commit with the jobs a and b, and then one with some commands.
func afterTwoJobs(commands record.Writer) (*Index, error) {
	x, preamble := New(1, Limits{}), make([]byte, record.PreambleSize)
	record.Preamble{Term: 1, Floor: 1}.PutIn(preamble)
	jobs := append(putting(record.OpPut, "a", record.State{Serial: 1, Due: 10}), putting(record.OpPut, "b", record.State{Serial: 2, Due: 20})...)
	Check(x.ApplyCommit(1, append(preamble, jobs...)))
	return x, x.ApplyCommit(2, append(preamble, commands...))
}

func TestCommands(t *testing.T) {
	var w record.Writer
	a, unchanged := []byte("a"), []string{"a at 10 in 1", "b at 20 in 1"}
	for name, c := range map[string]struct {
		commands record.Writer
		want     []string
	}{
		"put":                     {putting(record.OpPut, "a", record.State{Serial: 3, Due: 20}), []string{"b at 20 in 1", "a at 20 in 2"}},
		"copy":                    {putting(record.OpCopy, "a", record.State{Serial: 1, Due: 10}), []string{"a at 10 in 2", "b at 20 in 1"}},
		"state":                   {w.StateChange(a, &record.State{Serial: 1, Due: 30}), []string{"b at 20 in 1", "a at 30 in 1"}},
		"state of another serial": {w.StateChange(a, &record.State{Serial: 9, Due: 30}), unchanged},
		"drop":                    {w.Drop(a, 1), []string{"b at 20 in 1"}},
		"drop of another serial":  {w.Drop(a, 9), unchanged},
		"drop span":               {w.DropSpan(record.Span{From: 11, To: 20}), []string{"a at 10 in 1"}},
		"drop span of paused":     {w.DropSpan(record.Span{To: 20, State: payload.StatePaused}), unchanged},
	} {
		x := Must(afterTwoJobs(c.commands))
		Equal(t, name, Each(x.Orders[Jobs].Slice(nil, FirstSlot, LastSlot, 9), func(at Slot) string {
			return fmt.Sprintf("%s at %d in %d", x.Key(at.Handle), at.Time, x.At(at.Handle).Record.Commit)
		}), c.want)
		Equal(t, name+": records in the ledger", int(x.Ledger.Of(1).Records+x.Ledger.Of(2).Records), len(c.want))
	}
}

func TestCommandsThatAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		commands record.Writer
		cause    error
	}{
		"never due":          {putting(record.OpPut, "c", record.State{Due: record.Never}), record.ErrMalformed},
		"dead and not alone": {putting(record.OpPut, "c", record.State{Flags: record.FlagDead}), record.ErrMalformed},
		"an unknown command": {record.Writer{200, 0, 0, 0, 0}, record.ErrNewer},
	} {
		_, err := afterTwoJobs(c.commands)
		refusal, ok := errors.AsType[*record.CommitError](err)
		Equal(t, name, ok && refusal.Commit == 2 && errors.Is(refusal.Cause, c.cause), true)
	}
}
