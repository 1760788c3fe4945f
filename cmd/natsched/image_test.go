//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

// image is the Dockerfile's last stage, laid out in a directory, with the test's own binary as natsched.
type image struct {
	root                string
	user                syscall.Credential
	env                 []string
	entrypoint, command []string
	volume              string
}

func layOutImage(t *testing.T) *image {
	img, built := &image{root: openDir(t), env: []string{"HOME=/"}}, t.TempDir()
	if err := img.run("/absent").Run(); os.IsPermission(err) {
		t.Skip("chroot is not allowed here")
	}
	shell := func(script string) {
		if output, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, output)
		}
	}
	copyFile(os.Args[0], built+"/out/natsched")
	copyFile(os.DevNull, built+"/etc/ssl/certs/ca-certificates.crt")
	for line := range strings.Lines(string(Must(os.ReadFile("../../Dockerfile")))) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		words := strings.Fields(rest)
		switch {
		case instruction == "RUN" && words[0] == "mkdir":
			shell(strings.ReplaceAll(rest, " /out", " "+built+"/out"))
		case instruction == "COPY" && words[0] == "--from=build":
			from, to := built+words[len(words)-2], img.root+words[len(words)-1]
			if Must(os.Stat(from)).IsDir() {
				from += "/."
			}
			shell(fmt.Sprintf("mkdir -p %[2]q; cp -a %[1]q %[2]q", from, to))
			if owner, given := strings.CutPrefix(words[1], "--chown="); given {
				shell(fmt.Sprintf("chown -R %s %q", owner, to))
			}
		case instruction == "USER":
			Must(fmt.Sscanf(rest, "%d:%d", &img.user.Uid, &img.user.Gid))
		case instruction == "ENV":
			img.env = append(img.env, words...)
		case instruction == "VOLUME":
			img.volume = rest
		case instruction == "ENTRYPOINT":
			Check(json.Unmarshal([]byte(rest), &img.entrypoint))
		case instruction == "CMD":
			Check(json.Unmarshal([]byte(rest), &img.command))
		}
	}
	// The real binary is static. This one may not be, and ldd fails if it is.
	libraries, _ := exec.Command("ldd", os.Args[0]).Output()
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
		copyFile(library, img.root+library)
	}
	return img
}

func (img *image) run(args ...string) *exec.Cmd {
	args = slices.Concat(img.entrypoint, args)
	return &exec.Cmd{Path: args[0], Args: args, Env: img.env, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Chroot: img.root, Credential: &img.user}}
}

func TestTheImageWorksAsItsCommentsSay(t *testing.T) {
	t.Parallel()
	img := layOutImage(t)
	copyFile(writeFile(t, "nats.conf", `authorization { token: "secret" }`), img.root+"/etc/natsched/nats.conf")
	// A later flag overrides an earlier one, so the test takes no fixed port.
	own := slices.Concat(img.command, []string{"--listen", "127.0.0.1:0", "--http", "off", "--log-format", "json"})
	first := awaitReady(spawnCommand(t, img.run(own...)))
	login := []string{"--server", first.nats, "--token", "secret"}

	source := serve(t)
	source.do("add", "out", "--id", "moved", "--delay", "1h").exits(0)
	importing := img.run(append([]string{"import", "-"}, login...)...)
	importing.Stdin = strings.NewReader(source.do("export", "-").exits(0))
	spawnCommand(t, importing).exits(0)
	first.do("get", "moved", "--token", "secret").exits(0)
	Must(os.Stat(img.root + img.volume + "/natsched/jetstream"))

	awaitReady(spawnCommand(t, img.run(append([]string{"serve", "--http", "off", "--log-format", "json"}, login...)...)))
	// Only a large tenant would show where the index goes, which is the user's cache directory.
	onVolume := func(variable string) bool {
		return strings.HasPrefix(variable, "XDG_CACHE_HOME="+img.volume+string(filepath.Separator))
	}
	Equal(t, "the cache is on the volume", slices.ContainsFunc(img.env, onVolume), true)
}
