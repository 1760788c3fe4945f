package bench

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/natsched/natsched/cmd/internal/show"
)

type unit string

const (
	perSecond    unit = "/s"
	milliseconds unit = "ms"
	seconds      unit = "s"
	megabytes    unit = "MB"
	ofACore      unit = "% of a core"
)

func (u unit) number(value float64) string {
	switch {
	case value >= 1000:
		step := math.Pow(10, math.Floor(math.Log10(value))-2)
		return humanize.Comma(int64(math.Round(value/step) * step))
	case value >= 10:
		return fmt.Sprintf("%.0f", value)
	case value >= 1:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

func (u unit) format(value float64) string {
	if u == perSecond || u == ofACore {
		return u.number(value) + string(u)
	}
	return u.number(value) + " " + string(u)
}

// measure is a row of the report.
type measure struct {
	title   string
	unit    unit
	against string  // what natsched is compared with, if anything
	target  float64 // This bounds the ratio, or the figure if there is no comparison. It is a minimum for rates, and else a maximum.
}

// Row holds the samples of one measure.
type Row struct {
	Title    string    `json:"measure"`
	Unit     string    `json:"unit"`
	Natsched []float64 `json:"natsched"`
	Against  string    `json:"against,omitempty"`
	Other    []float64 `json:"other,omitempty"`
	// Delay is the worst that an unrelated job met meanwhile, in milliseconds, from its add to its arrival.
	Delay []float64 `json:"delay,omitempty"`

	measure *measure
}

// Report holds the rows in the order in which they were first measured.
type Report struct {
	Rows []*Row `json:"rows"`
}

func (r *Report) rowOf(m *measure) *Row {
	i := slices.IndexFunc(r.Rows, func(row *Row) bool { return *row.measure == *m })
	if i < 0 {
		i, r.Rows = len(r.Rows), append(r.Rows, &Row{Title: m.title, Unit: string(m.unit), Against: m.against, measure: m})
	}
	return r.Rows[i]
}

func (r *Report) addDelay(m *measure, delay float64) {
	row := r.rowOf(m)
	row.Delay = append(row.Delay, delay)
}

func (r *Report) add(m *measure, ours bool, value float64) {
	if row := r.rowOf(m); ours {
		row.Natsched = append(row.Natsched, value)
	} else {
		row.Other = append(row.Other, value)
	}
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (u unit) summary(samples []float64) string {
	switch len(samples) {
	case 0:
		return ""
	case 1:
		return u.format(samples[0])
	}
	return fmt.Sprintf("%s (%s–%s)", u.format(median(samples)), u.number(slices.Min(samples)), u.number(slices.Max(samples)))
}

// verdict gives the ratio of the medians, and how the row stands to its target.
func (row *Row) verdict() (ratio, target string) {
	m := row.measure
	if len(row.Natsched) == 0 || m.against != "" && len(row.Other) == 0 {
		return "", ""
	}
	figure, goal := median(row.Natsched), m.unit.format(m.target)
	if m.against != "" {
		figure /= median(row.Other)
		ratio, goal = fmt.Sprintf("%.3g×", figure), fmt.Sprintf("%g×", m.target)
	}
	if m.target == 0 {
		return ratio, ""
	}
	sign, met := "≤", figure <= m.target
	if m.unit == perSecond {
		sign, met = "≥", figure >= m.target
	}
	if met {
		return ratio, sign + " " + goal + " met"
	}
	return ratio, sign + " " + goal + " MISSED"
}

// Print writes each row's median, its spread from least to most, and its ratio.
func (r *Report) Print(w io.Writer) error {
	columns := []string{"MEASURE", "NATSCHED", "COMPARED WITH", "ITS FIGURE", "RATIO", "TARGET"}
	if slices.ContainsFunc(r.Rows, func(row *Row) bool { return row.Delay != nil }) {
		columns = append(columns, "WORST DELAY MEANWHILE")
	}
	table := show.NewTable(w, columns...)
	for _, row := range r.Rows {
		ratio, target := row.verdict()
		against, u := row.Against, row.measure.unit
		if len(row.Other) == 0 {
			against = ""
		}
		cells := []string{row.Title, u.summary(row.Natsched), against, u.summary(row.Other), ratio, target, milliseconds.summary(row.Delay)}
		table.Row(cells[:len(columns)]...)
	}
	return table.Flush()
}
