package calendar

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

const minute = 60 * second

// Lord Howe's clocks move by half an hour, and Santiago's and Havana's at midnight.
var clockChanges = map[string][]string{
	"Australia/Lord_Howe": {"2027-04-04", "2027-10-03"}, "America/Santiago": {"2027-04-04", "2027-09-05"},
	"America/Havana": {"2027-03-14", "2027-11-07"}, "Europe/Berlin": {"2027-03-28", "2027-10-31"},
}

func nearClockChanges(t *testing.T, test func(t *testing.T, random *rand.Rand, zone *time.Location, change time.Time)) {
	for name, dates := range clockChanges {
		for i, date := range dates {
			t.Run(name+"/"+date, func(t *testing.T) {
				random := rand.New(rand.NewPCG(uint64(len(name)), uint64(i)))
				for n := 0; n < 150 && !t.Failed(); n++ {
					test(t, random, Must(time.LoadLocation(name)), Must(time.Parse(time.DateOnly, date)))
				}
			})
		}
	}
}

// slowCalendar answers from the clock's face, by stepping through time.
type slowCalendar struct {
	off  payload.TimeOff
	zone *time.Location
}

func (c slowCalendar) face(t int64) time.Time {
	local := time.UnixMilli(t).In(c.zone)
	return time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), local.Second(), 0, time.UTC)
}

func (c slowCalendar) inWindow(face time.Time) bool {
	clock := face.Sub(face.Truncate(24 * time.Hour))
	return slices.ContainsFunc(c.off.Windows, func(w payload.Window) bool {
		return w.From <= clock && clock < w.To || w.To < w.From && (w.From <= clock || clock < w.To)
	})
}

func (c slowCalendar) dayOff(face time.Time) bool {
	return slices.Contains(c.off.Weekdays, face.Weekday()) || slices.ContainsFunc(c.off.Dates, face.Truncate(24*time.Hour).Equal)
}

func (c slowCalendar) isOpen(t int64) bool { return !c.inWindow(c.face(t)) && !c.dayOff(c.face(t)) }

// moved is the face of the clock to which a tick goes. Ticks and windows lie on whole minutes.
func (c slowCalendar) moved(t int64, step int, lead int64) time.Time {
	face := c.face(t)
	wasInWindow := c.inWindow(face)
	for c.inWindow(face) {
		face = face.Add(time.Duration(step) * time.Minute)
	}
	for lead -= minute; wasInWindow && step < 0 && lead > 0 && !c.inWindow(face.Add(-time.Minute)); lead -= minute {
		face = face.Add(-time.Minute)
	}
	for c.dayOff(face) {
		face = face.AddDate(0, 0, step)
	}
	return face
}

func randomCalendar(random *rand.Rand, near time.Time) (c payload.Calendar) {
	c.Name = "random"
	for range random.IntN(4) {
		c.Weekdays = append(c.Weekdays, time.Weekday(random.IntN(7)).String())
		c.Dates = append(c.Dates, near.AddDate(0, 0, random.IntN(7)-3).Format(time.DateOnly))
	}
	for range random.IntN(3) {
		from := near.Add(time.Duration(random.IntN(24)-16) * 30 * time.Minute)
		c.Windows = append(c.Windows, from.Format("15:04-")+from.Add(time.Duration(1+random.IntN(18))*30*time.Minute).Format("15:04"))
	}
	return c
}

func TestFiringsAreThoseOfABruteForceSearch(t *testing.T) {
	nearClockChanges(t, func(t *testing.T, random *rand.Rand, zone *time.Location, change time.Time) {
		declared := randomCalendar(random, change)
		slow := slowCalendar{Must(declared.Parse()), zone}
		p := Policy{Must(New(declared)), &Clock{Zone: zone}, []payload.OffDay{"skip", "next", "previous"}[random.IntN(3)], Margin + []int64{0, 0, 25, 70, 600}[random.IntN(5)]*minute}
		period := []int64{1, 2, 5, 14, 48, 61}[random.IntN(6)] * 30 * minute
		start, end := change.AddDate(0, 0, -5).UnixMilli()+random.Int64N(48)*30*minute, change.AddDate(0, 0, 5).UnixMilli()
		about := fmt.Sprintf("%+v %s by %d min, every %d min from %d", declared, p.OffDay, p.Lead/minute, period/minute, start)

		var want, got []int64
		for tick := start; tick < end+12*dayLength; tick += period {
			due := tick
			if !slow.isOpen(tick) && p.OffDay == payload.OffDaySkip {
				continue
			} else if !slow.isOpen(tick) {
				due = p.Move(tick)
				face := slow.moved(tick, map[payload.OffDay]int{"next": 1, "previous": -1}[p.OffDay], p.Lead)
				isShown := slow.face(time.Date(face.Year(), face.Month(), face.Day(), face.Hour(), face.Minute(), face.Second(), 0, zone).UnixMilli()).Equal(face)
				if !slow.isOpen(due) || (due > tick) != (p.OffDay == payload.OffDayNext) || isShown && !slow.face(due).Equal(face) {
					t.Fatalf("%s: %v moves to %v, want %v", about, slow.face(tick), slow.face(due), face)
				}
			}
			if start <= due && due < end {
				want = append(want, due)
			}
		}
		slices.Sort(want)
		ticks := func(after int64) int64 { return start + (max(after-start, -1)+period)/period*period }
		for tick, due := p.Next(ticks, start, start-1); due < end; tick, due = p.Next(ticks, tick, due) {
			got = append(got, due)
		}
		want = slices.Compact(want)
		for i := range max(len(got), len(want)) {
			if i >= min(len(got), len(want)) || got[i] != want[i] {
				t.Fatalf("%s: firing %d on is\n%.120v, want\n%.120v", about, i, fmt.Sprint(Each(got[i:], slow.face)), fmt.Sprint(Each(want[i:], slow.face)))
			}
		}
	})
}

func TestIntervalsAreThoseOfABruteForceSearch(t *testing.T) {
	nearClockChanges(t, func(t *testing.T, random *rand.Rand, zone *time.Location, change time.Time) {
		slow := slowCalendar{zone: zone}
		every := []payload.Interval{{Days: 1}, {Days: 14}, {Months: 1}, {Months: 3}, {Months: 12}}[random.IntN(5)]
		began := change.AddDate(0, -2*every.Months, -2*every.Days-random.IntN(2)*random.IntN(6))
		start := time.Date(began.Year(), began.Month(), began.Day(), 0, 30*(random.IntN(10)-3), 0, 0, zone).UnixMilli()
		interval, first, tick := Interval{every, start, zone}, slow.face(start), start
		for n := 1; n < 6; n++ {
			face := first.AddDate(0, 0, n*every.Days)
			if every.Months > 0 {
				face = first.AddDate(0, 0, 1-first.Day()).AddDate(0, n*every.Months, 0)
				for face.Day() < first.Day() && face.AddDate(0, 0, 1).Day() != 1 {
					face = face.AddDate(0, 0, 1)
				}
			}
			want := face.UnixMilli() - dayLength
			for slow.face(want).Before(face) {
				want += 30 * minute
			}
			tick = interval.After(tick)
			Equal(t, fmt.Sprint("tick ", n, " of ", every, " from ", first), []int64{tick, interval.After(want - 1), interval.Count(want)}, []int64{want, want, int64(n + 1)})
		}
	})
}

func TestHolidaysAndTheDaysOnWhichTheyAreObserved(t *testing.T) {
	for region, dates := range map[string]map[string]bool{
		"us": {"2027-07-05": false, "2027-11-25": false, "2027-12-31": false, "2027-07-06": true},
		"DE": {"2027-03-26": false, "2027-01-06": true}, "de_by": {"2027-01-06": false},
	} {
		p := Policy{Calendar: Must(New(payload.Calendar{Name: "c", Holidays: region})), Clock: &Clock{Zone: time.UTC}}
		for date, open := range dates {
			Equal(t, region+" is open on "+date, p.IsOpen(Must(time.Parse(time.DateOnly, date)).UnixMilli()), open)
		}
	}
	for region := range regions {
		Equal(t, region+" has holidays", len(Must(holidaysOf(region))) > 200, true)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		payload.Calendar
		want payload.Code
	}{
		{payload.Calendar{Weekdays: []string{"mon-fri", "Saturday", "SUN"}}, "invalid_weekdays"},
		{payload.Calendar{Windows: []string{"22:00-07:00", "7am – 10pm"}}, "invalid_windows"},
		{payload.Calendar{Windows: []string{"00:00-24:00"}}, "invalid_windows"},
		{payload.Calendar{Windows: []string{"09:00-09:00"}}, "invalid_windows"},
		{payload.Calendar{Dates: []string{"01/02/2027"}}, "invalid_dates"},
		{payload.Calendar{Holidays: "Atlantis"}, "invalid_holidays"},
	} {
		c.Name = "c"
		_, err := New(c.Calendar)
		Equal(t, fmt.Sprint(c.Calendar), payload.AsError(fmt.Errorf("%w", err), "").Code, c.want)
	}
}
