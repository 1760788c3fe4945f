package timing

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const minute = 60_000

// Lord Howe's clocks move by half an hour, Santiago's and Havana's at midnight, and Apia's skipped a whole day.
// The year 2041 lies past the tables of transitions, and its last day is where Go's reckoning of them is weakest.
var clockChanges = map[string][]string{
	"Australia/Lord_Howe": {"2027-04-04", "2027-10-03"}, "America/Santiago": {"2027-04-04", "2027-09-05"}, "America/Havana": {"2027-03-14", "2027-11-07"},
	"Europe/Berlin": {"2027-03-28", "2027-10-31", "2040-12-31", "2041-03-31"}, "Pacific/Apia": {"2011-12-30"}, "Asia/Kathmandu": {"2027-06-01"},
}

// trial is a one-shot job with a random calendar, and a model that answers by reading the clock's face minute by minute.
type trial struct {
	*rand.Rand
	rules *Rules
	off   payload.TimeOff
	quiet bool
	zone  *time.Location
	near  int64
	about string
}

func eachTrial(t *testing.T, test func(*testing.T, *trial)) {
	for zone, dates := range clockChanges {
		for i, date := range dates {
			t.Run(zone+"/"+date, func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(uint64(len(zone)), uint64(i)))
				for n := 0; n < 150 && !t.Failed(); n++ {
					test(t, newTrial(random, zone, Must(time.Parse(time.DateOnly, date))))
				}
			})
		}
	}
}

func newTrial(random *rand.Rand, zone string, change time.Time) *trial {
	declared := payload.Calendar{Name: "off", Quiet: random.IntN(2) == 0}
	for range random.IntN(3) {
		declared.Weekdays = append(declared.Weekdays, time.Weekday(random.IntN(7)).String())
		declared.Dates = append(declared.Dates, change.AddDate(0, 0, random.IntN(5)-2).Format(time.DateOnly))
	}
	for range 1 + random.IntN(2) {
		from := change.Add(time.Duration(random.IntN(48)-30) * 15 * time.Minute)
		declared.Windows = append(declared.Windows, from.Format("15:04-")+from.Add(time.Duration(1+random.IntN(36))*15*time.Minute).Format("15:04"))
	}
	spec := payload.Spec{
		Zone: zone, Calendar: "off", Jitter: []time.Duration{0, 10 * time.Minute, 3 * time.Hour, 30 * time.Hour}[random.IntN(4)],
		OffDay: []payload.OffDay{payload.OffDayNext, payload.OffDayPrevious}[random.IntN(2)],
	}
	return &trial{
		Rand: random, rules: Must(NewRules(&spec)).With(Calendars{"off": Must(calendar.New(declared))}),
		off: Must(declared.Parse()), quiet: declared.Quiet, zone: Must(time.LoadLocation(zone)), near: change.UnixMilli(),
		about: fmt.Sprintf("%+v, %s, jitter %v", declared, spec.OffDay, spec.Jitter),
	}
}

func (tr *trial) anyTime() int64 { return tr.near + (tr.Int64N(72*60)-36*60)*minute }
func (tr *trial) show(at int64) string {
	return time.UnixMilli(at).In(tr.zone).Format(time.RFC3339Nano)
}

func (tr *trial) timeOff(at int64) (inWindow, dayOff bool) {
	local := time.UnixMilli(at).In(tr.zone)
	clock := time.Duration(local.Hour())*time.Hour + time.Duration(local.Minute())*time.Minute
	inWindow = slices.ContainsFunc(tr.off.Windows, func(w payload.Window) bool {
		if w.To < w.From {
			return clock >= w.From || clock < w.To
		}
		return clock >= w.From && clock < w.To
	})
	date := time.Date(local.Year(), local.Month(), local.Day(), 0, 0, 0, 0, time.UTC)
	return inWindow, slices.Contains(tr.off.Weekdays, local.Weekday()) || slices.ContainsFunc(tr.off.Dates, date.Equal)
}

// goesOut is the first instant from one on at which the calendar allows sending.
func (tr *trial) goesOut(at int64) int64 {
	for {
		if inWindow, dayOff := tr.timeOff(at); !inWindow && (!dayOff || !tr.quiet) {
			return at
		}
		at += minute - at%minute
	}
}

// openFor counts the time until time off of either kind, up to two days.
func (tr *trial) openFor(from int64) (open int64) {
	for ; open < 48*60*minute; open += minute {
		if inWindow, dayOff := tr.timeOff(from + open); inWindow || dayOff {
			break
		}
	}
	return open
}

// added is a job for a time, declared long before.
func (tr *trial) added(at int64) (s record.State, now int64) {
	s, now = record.State{Serial: tr.Uint64(), Due: at}, tr.near-30*24*60*minute
	Check(tr.rules.Begin(&s, now))
	tr.rules.Plan(&s, now)
	return s, now
}

func TestAFirstAttemptGoesOutWhenABruteForceSearchSays(t *testing.T) {
	eachTrial(t, func(t *testing.T, tr *trial) {
		s, now := tr.added(tr.anyTime())
		about := fmt.Sprintf("%s, due %s", tr.about, tr.show(s.Due))
		room := tr.openFor(s.Due)
		if s.Wait < 0 || s.Wait > tr.rules.jitter || s.Wait > max(room-calendar.Margin, room/2) || room == 0 {
			t.Fatalf("%s: a jitter of %d ms, with %d ms until time off", about, s.Wait, room)
		}
		Equal(t, about+": on time", tr.show(tr.rules.StartsAt(&s, now)), tr.show(s.Next()))

		// It is still unsent some time later, and again after that.
		now = s.Next()
		for range 2 {
			now = max(now, s.Next()) + tr.Int64N(20*60*minute)
			want, before := tr.goesOut(now), s
			Equal(t, about+", at "+tr.show(now), tr.show(max(tr.rules.StartsAt(&s, now), now)), tr.show(want))
			Equal(t, about+": it waits out time off", tr.rules.WaitsOutTimeOff(&s, now), want > now)
			if tr.rules.Plan(&s, now); want == now {
				want = before.Next() // It is merely late.
			}
			Equal(t, about+": next and due", []string{tr.show(s.Next()), tr.show(s.Due)}, []string{tr.show(want), tr.show(before.Due)})
			Equal(t, about+": planning again changes it", tr.rules.Plan(&s, now) || tr.rules.Plan(&s, max(now, want)), false)
		}
	})
}

func TestARetryGoesOutWhenABruteForceSearchSays(t *testing.T) {
	eachTrial(t, func(t *testing.T, tr *trial) {
		s, _ := tr.added(tr.anyTime())
		next := s.Next()
		s.Failures = tr.IntN(2) // With none it has been snoozed.
		s.RetryAt = next + 1 + tr.Int64N(20*60*minute)
		now := next + tr.Int64N(30*60*minute)
		about, want := fmt.Sprintf("%s, ready at %s, now %s", tr.about, tr.show(s.RetryAt), tr.show(now)), tr.goesOut(max(s.RetryAt, now))
		Equal(t, about, tr.show(max(tr.rules.StartsAt(&s, now), now)), tr.show(want))
		Equal(t, about+": retry_at", tr.show(max(tr.rules.RetryAt(&s, now), now)), tr.show(want))
		tr.rules.Plan(&s, now)
		Equal(t, about+": next", s.Next(), next)
		s.ByHand = true
		Equal(t, about+": by hand", tr.rules.StartsAt(&s, now), s.RetryAt)
	})
}

func TestShiftsGiveTheDueTimeOfAJobThatWasAddedForTheirSum(t *testing.T) {
	eachTrial(t, func(t *testing.T, tr *trial) {
		at := tr.anyTime()
		s, now := tr.added(at)
		for range 3 {
			by := (tr.Int64N(24*60) - 12*60) * minute
			tr.rules.ShiftBy(&s, by, now)
			at += by
			want, _ := tr.added(at)
			Equal(t, fmt.Sprintf("%s, shifted to %s", tr.about, tr.show(at)), tr.show(s.Due), tr.show(want.Due))
			Equal(t, tr.about+": the jitter stays in open time", s.Wait < tr.openFor(s.Due), true)
		}
	})
}
