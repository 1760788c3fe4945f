package crontab

import (
	"bytes"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/cmd/internal/jobfile"
	"github.com/natsched/natsched/payload"
)

var plain = Options{Set: "cron", Target: "cron.run", Zone: "UTC"}

func convert(text string) (jobs []payload.Spec, warnings string) {
	converted := Must(Convert(strings.NewReader(text), plain))
	file := Must(jobfile.ReadSet(bytes.NewReader(converted.YAML), false))
	Check(file.Validate())
	return file.Jobs, strings.Join(converted.Warnings, "\n")
}

func idsOf(text string) []string {
	jobs, _ := convert(text)
	return Each(jobs, func(job payload.Spec) string { return job.ID })
}

func TestAnIDFollowsItsEntry(t *testing.T) {
	const report, purge = "0 1 * * * ./m.py report\n", "0 2 * * * ./m.py purge\n"
	ids := idsOf(report + purge)
	Equal(t, "readable", strings.HasPrefix(ids[1], "cron-m-purge-"), true)
	Equal(t, "after other lines", idsOf("A=b\n0 3 * * * ./m.py purge\n" + report + "0\t2  * * *\t./m.py purge")[1:], ids)

	const one, two = "DB=one\n" + report, "DB=two\n" + report
	equal := idsOf(one + two)
	Equal(t, "equal lines, swapped", idsOf(two+one), []string{equal[1], equal[0]})
	Equal(t, "a line twice", len(idsOf(report+report)), 2)
}

// The outputs are those of Debian's cron 3.0pl1-162.
func TestScriptsDoWhatCronDoes(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no sh")
	}
	t.Parallel()
	const every = "\n* * * * * "
	for text, want := range map[string]string{
		`A = "  it's $5"` + "\nB=$A # kept" + every + `echo "$A|$B|$SHELL" 100\% # dropped`: "  it's $5|$A # kept|/bin/sh 100%\n<nil>",
		"HOME=/usr\nPATH=/nowhere" + every + "pwd; echo $PATH":                              "/usr\n/nowhere\n<nil>",
		every + `cat%one%two \% x\\y \z%%four`:                                              "one\ntwo % x\\\\y \\z\n\nfour\n<nil>",
		every + `printf '\%s ' 'a\\b' 'c\d' '\\\%'`:                                         `a\b c\d \% <nil>`,
		every + `cat%a\\%b%`:          "a\\%b\n<nil>",
		every + "cat; echo done":      "done\n<nil>",
		every + "echo 'M\xfcller'":    "M\xfcller\n<nil>",
		every + "-n echo quiet":       "quiet\n<nil>",
		every + "echo no >&2; exit 3": "no\nexit status 3",
		every + "exit 75":             "Its exit code was 75.\nexit status 1",
	} {
		jobs, _ := convert(text)
		shell := exec.CommandContext(t.Context(), "sh")
		shell.Stdin = bytes.NewReader(jobs[0].Payload)
		output, err := shell.CombinedOutput()
		Equal(t, text, fmt.Sprintf("%s%v", output, err), want)
	}
}

func TestAScriptOutlastsWhatItLeavesInTheBackground(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no sh")
	}
	t.Parallel()
	// The child goes on only once the entry's own shell has ended.
	jobs, _ := convert("* * * * * (while kill -0 $$ 2>/dev/null; do :; done; echo child >&2) &")
	shell := exec.CommandContext(t.Context(), "sh", "-c", `sh 2>&1; echo script`)
	shell.Stdin = bytes.NewReader(jobs[0].Payload)
	Equal(t, "order", string(Must(shell.Output())), "child\nscript\n")
}

func TestDifferencesFromCronAreTold(t *testing.T) {
	for line, want := range map[string][2]string{
		"*/5 * * * * no-such-deployer /opt/tick": {"*/5 * * * *", "give --system"},
		"0 1 * * * -n /opt/a":                    {"0 1 * * *", "-n is a flag of cron's"},
		"0 0 31 2 * /opt/a":                      {"@daily", "never ran"},
		"# M\xfcller":                            {"@daily", "not UTF-8"},
		"*/90 * * * * /opt/a":                    {"*/60 * * * *", "only its first value"},
		"0 22-6 * * * /opt/a":                    {"0 22-6 * * *", "runs backwards"},
		"0 0 * * Sat-Sun /opt/a":                 {"0 0 * * Sat-Sun", "runs backwards"},
		"0 0 * * 5#2 /opt/a":                     {"0 0 * * 5#2", "not Debian's syntax"},
		"10~30 ~ * * * /opt/a":                   {"10 0 * * *", "jitter"},
		`@daily echo \% \\`:                      {"@daily", "one backslash"},
		`A="b "`:                                 {"@daily", "drops them"},
		"CRON_TZ=Asia/Tokyo":                     {"@daily", "does not heed it"},
	} {
		jobs, warnings := convert(line + "\n@daily /opt/b")
		Equal(t, line, jobs[0].Cron, want[0])
		Equal(t, warnings, strings.HasPrefix(warnings, "line 1: ") && strings.Contains(warnings, want[1]), true)
	}
	_, warnings := convert("0-30/10,45 */2 1-7 jan-jun mon-fri cd /srv && sh x.sh\n@hourly sh /opt/b\n0 0 * * 5-7 /opt/c arg")
	Equal(t, "of an ordinary crontab", warnings, "")
}

func TestASystemCrontabNeedsItsUsers(t *testing.T) {
	system := plain
	system.System = true
	converted := Must(Convert(strings.NewReader("@daily deploy -q /opt/tick"), system))
	Equal(t, "the command", bytes.Contains(converted.YAML, []byte("-c /opt/tick ")), true)
	_, err := Convert(strings.NewReader("@daily /opt/tick now"), system)
	Equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "leave out --system"), true)
}
