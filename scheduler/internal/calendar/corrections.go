package calendar

import (
	"time"

	"github.com/rickar/cal/v2"
	"github.com/rickar/cal/v2/ar"
	"github.com/rickar/cal/v2/au"
	"github.com/rickar/cal/v2/bg"
	"github.com/rickar/cal/v2/br"
	"github.com/rickar/cal/v2/ca"
	"github.com/rickar/cal/v2/ch"
	"github.com/rickar/cal/v2/dk"
	"github.com/rickar/cal/v2/is"
	"github.com/rickar/cal/v2/jp"
	"github.com/rickar/cal/v2/mx"
	"github.com/rickar/cal/v2/nl"
	"github.com/rickar/cal/v2/nz"
	"github.com/rickar/cal/v2/sk"
	"github.com/rickar/cal/v2/za"
)

// corrections bring the library's lists into line with the law. A holiday is a whole day off in all of its region.
var corrections = map[string]correction{
	"AR": {
		drop: holidays{ar.EasternsDay, ar.BelgranoDay, ar.GuemesDay, ar.SanMartinDay, ar.DiversityDay, ar.SovereigntyDay},
		add: holidays{
			goodFriday, fixed(time.June, 20),
			// From a Friday this one would land on Flag Day, so it stays.
			moved(ar.GuemesDay, moves{time.Tuesday: -1, time.Wednesday: -2, time.Thursday: 4}),
			moved(ar.SanMartinDay, midweekToMonday), moved(ar.DiversityDay, midweekToMonday), moved(ar.SovereigntyDay, midweekToMonday),
		},
	},

	"AU-ACT": {drop: holidays{au.AustraliaDay, au.AnzacDayActWa}, add: holidays{australiaDay, au.AnzacDay, movedAnzacDay}},
	"AU-NSW": {drop: holidays{au.AustraliaDay}, add: holidays{australiaDay, onDates("2026-04-27", "2027-04-26")}}, // a Monday for Anzac Day, on trial
	"AU-NT":  {drop: holidays{au.AustraliaDay, au.AnzacDayNtQldSa}, add: holidays{australiaDay, movedAnzacDay, easterSunday}},
	"AU-QLD": {drop: holidays{au.AustraliaDay, au.AnzacDayNtQldSa}, add: holidays{australiaDay, movedAnzacDay}},
	"AU-SA":  {drop: holidays{au.AustraliaDay, au.AnzacDayNtQldSa}, add: holidays{australiaDay, au.AnzacDay, easterSunday}},
	"AU-TAS": {
		drop: holidays{au.AustraliaDay, au.NewYear, au.BoxingDay},
		add: holidays{
			australiaDay, easterSunday, moved(au.NewYear, weekendToMonday),
			moved(au.BoxingDay, moves{time.Saturday: 2, time.Sunday: 2}),
			onlyOn(fixed(time.December, 27), time.Tuesday), // for Christmas on a Sunday
		},
	},
	"AU-VIC": {drop: holidays{au.AustraliaDay}, add: holidays{australiaDay}},
	"AU-WA":  {drop: holidays{au.AustraliaDay}, add: holidays{australiaDay, easterSunday}},

	"BG": {
		drop: holidays{bg.LabourDay, bg.StGeorgesDay},
		add: holidays{
			afterOrthodoxEaster(-1), orthodoxEasterSunday,
			fixed(time.May, 1), inLieu(fixed(time.May, 1), weekendToMonday),
			fixed(time.May, 6), inLieu(fixed(time.May, 6), weekendToMonday),
		},
	},
	"BR": {drop: holidays{br.Carnaval, br.CorpusChristi}}, // Both are optional.
	"CA": {drop: holidays{ca.EasterMonday, ca.CivicDay}},  // Neither is in the Canada Labour Code.

	"CH":    {drop: ch.Holidays, add: holidays{ch.Neujahr, ch.Auffahrt, ch.Bundesfeiertag, ch.Weihnachtstag}}, // All the cantons have these.
	"CH-AI": {drop: holidays{ch.ZweiterWeihnachtsfeiertag}, add: holidays{stephensDayUnlessThirdInARow}},
	"CH-AR": {drop: holidays{ch.ZweiterWeihnachtsfeiertag}, add: holidays{stephensDayUnlessThirdInARow}},
	"CH-BL": {drop: holidays{ch.Fronleichnam, ch.MariaHimmelfahrt}},
	"CH-FR": {drop: holidays{ch.TagderArbeit}, add: holidays{ch.MariaEmpfangnis}},
	"CH-GE": {drop: holidays{ch.Fronleichnam}, add: holidays{genevanFast, fixed(time.December, 31)}},
	"CH-GL": {add: holidays{computed(naefelsProcession)}},
	"CH-GR": {drop: holidays{ch.HeiligeDreiKoenige, ch.Josefstag, ch.Fronleichnam, ch.MariaHimmelfahrt, ch.Allerheiligen, ch.MariaEmpfangnis}},
	"CH-JU": {add: holidays{fixed(time.June, 23)}},
	"CH-LU": {drop: holidays{ch.Josefstag}},
	"CH-NE": {
		drop: holidays{ch.Fronleichnam},
		add:  holidays{fixed(time.March, 1), onlyOn(ch.Berchtoldstag, time.Monday), onlyOn(ch.ZweiterWeihnachtsfeiertag, time.Monday)},
	},
	"CH-OW": {add: holidays{fixed(time.September, 25)}},
	"CH-SO": {drop: holidays{ch.TagderArbeit, ch.Pfingstmontag, ch.ZweiterWeihnachtsfeiertag}}, // Of 1 May only the afternoon is off.
	"CH-TI": {add: holidays{fixed(time.June, 29)}},
	"CH-UR": {drop: holidays{ch.ZweiterWeihnachtsfeiertag}, add: holidays{stephensDayUnlessThirdInARow}},
	"CH-VD": {add: holidays{federalFastMonday}},
	"CH-ZG": {
		drop: holidays{ch.Ostermontag, ch.Pfingstmontag, ch.ZweiterWeihnachtsfeiertag},
		add:  holidays{ch.Fronleichnam, ch.MariaHimmelfahrt, ch.MariaEmpfangnis},
	},

	"CY":    {add: holidays{orthodoxEasterSunday}},
	"DE-BB": {add: holidays{easterSunday, pentecost}},
	"DE-BE": {add: holidays{onDates("2028-06-17")}},
	"DE-MV": {add: holidays{since(2023, fixed(time.March, 8))}},
	"DK":    {drop: holidays{dk.Grundlovsdag}, add: holidays{easterSunday, pentecost}},
	"GR":    {add: holidays{computed(greekLabourDay)}},
	"HU":    {add: holidays{easterSunday, pentecost, since(2026, fixed(time.December, 24))}},
	"IS":    {drop: holidays{is.Adfangadagur, is.Gamarsdagur}, add: holidays{easterSunday, pentecost}}, // The two eves are half days.
	"IT":    {add: holidays{easterSunday}},
	"JP":    {add: holidays{computed(japaneseBridgeDay)}},
	"LT":    {add: holidays{easterSunday, nth(1, time.Sunday, time.May, 0), nth(1, time.Sunday, time.June, 0)}},
	"LU":    {add: holidays{since(2019, fixed(time.May, 9))}},
	"LV":    {add: holidays{pentecost, nth(2, time.Sunday, time.May, 0)}},
	"MX": {
		drop: mx.Holidays,
		add: holidays{
			fixed(time.January, 1), nth(1, time.Monday, time.February, 0), nth(3, time.Monday, time.March, 0), fixed(time.May, 1),
			fixed(time.September, 16), nth(3, time.Monday, time.November, 0), fixed(time.December, 25),
			everyYears(6, 2024, fixed(time.October, 1)), // A president takes office.
		},
	},
	"NL": {
		drop: holidays{nl.Koningsdag, nl.BevrijdingsDag},
		add:  holidays{easterSunday, pentecost, moved(fixed(time.April, 27), moves{time.Sunday: -1}), everyYears(5, 1990, nl.BevrijdingsDag)},
	},
	"NO": {add: holidays{easterSunday, pentecost}},
	"NZ": {add: holidays{nz.Matariki}},
	"PL": {add: holidays{easterSunday, pentecost}},
	// A state holiday on a Sunday gives the next working day off.
	"RS": {add: holidays{
		afterOrthodoxEaster(-1),
		onlyOn(fixed(time.January, 3), time.Monday, time.Tuesday),
		onlyOn(fixed(time.February, 17), time.Monday, time.Tuesday),
		inLieu(fixed(time.May, 1), moves{time.Sunday: 2}), inLieu(fixed(time.May, 2), moves{time.Sunday: 1}),
		onlyOn(fixed(time.November, 12), time.Monday),
	}},
	"SK": {drop: holidays{sk.Freedom}},
	"ZA": {drop: holidays{za.GoodwillDay}, add: holidays{fixed(time.December, 26), onlyOn(fixed(time.December, 27), time.Monday)}},
}

var (
	goodFriday           = afterEaster(-2)
	easterSunday         = afterEaster(0)
	pentecost            = afterEaster(49)
	orthodoxEasterSunday = afterOrthodoxEaster(0)

	weekendToMonday = moves{time.Saturday: 2, time.Sunday: 1}
	midweekToMonday = moves{time.Tuesday: -1, time.Wednesday: -2, time.Thursday: 4, time.Friday: 3}

	australiaDay  = moved(au.AustraliaDay, weekendToMonday)
	movedAnzacDay = moved(au.AnzacDay, moves{time.Sunday: 1})

	genevanFast                  = nth(1, time.Sunday, time.September, 4)
	federalFastMonday            = nth(3, time.Sunday, time.September, 1)
	stephensDayUnlessThirdInARow = onlyOn(ch.ZweiterWeihnachtsfeiertag, time.Sunday, time.Monday, time.Wednesday, time.Thursday, time.Friday)
)

// naefelsProcession is on the first Thursday of April, or a week later if that is in Holy Week.
func naefelsProcession(year int) time.Time {
	thursday := cal.DayStart(cal.WeekdayN(year, time.April, time.Thursday, 1))
	if thursday.YearDay() == dateIn(year, goodFriday).YearDay()-1 {
		return thursday.AddDate(0, 0, 7)
	}
	return thursday
}

// greekLabourDay is the day to which the minister moves 1 May, by custom, when it meets Easter or a Sunday.
func greekLabourDay(year int) time.Time {
	first, easter := dateIn(year, fixed(time.May, 1)), dateIn(year, orthodoxEasterSunday)
	switch daysToEaster := easter.YearDay() - first.YearDay(); {
	case -1 <= daysToEaster && daysToEaster <= 6:
		return easter.AddDate(0, 0, 2)
	case first.Weekday() == time.Sunday:
		return first.AddDate(0, 0, 1)
	}
	return first
}

// inLieu is the day off that makes up for a holiday at the weekend. It passes over the Orthodox Easter Monday.
func inLieu(h *cal.Holiday, by moves) *cal.Holiday {
	return computed(func(year int) time.Time {
		own, instead := dateIn(year, h), dateIn(year, moved(h, by))
		if !instead.Equal(own) && instead.Equal(dateIn(year, afterOrthodoxEaster(1))) {
			return instead.AddDate(0, 0, 1)
		}
		return instead
	})
}

// japaneseBridgeDay is a day between two holidays. The library lists these only through 2032.
func japaneseBridgeDay(year int) time.Time {
	monday, equinox := dateIn(year, jp.RespectForTheAgedDay), dateIn(year, jp.AutumnalEquinoxDay)
	if equinox.YearDay()-monday.YearDay() == 2 {
		return monday.AddDate(0, 0, 1)
	}
	return time.Time{}
}
