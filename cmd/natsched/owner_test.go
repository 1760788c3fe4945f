//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

// otherUser has no name on most machines, and so owns nothing.
const otherUser = 65532

// openDir returns a new directory that any user can reach. Only root can act as other users.
func openDir(t *testing.T) string {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	dir := t.TempDir()
	Check(os.Chmod(filepath.Dir(dir), 0o755))
	return dir
}

func TestAStoreIsOnlyForItsOwnUser(t *testing.T) {
	t.Parallel()
	dir := openDir(t)
	program, store := filepath.Join(dir, "natsched"), filepath.Join(dir, "store")
	copyFile(os.Args[0], program)
	asOwner := func(args ...string) *call {
		cmd := exec.Command(program, args...)
		cmd.Env, cmd.SysProcAttr = []string{"HOME=/"}, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: otherUser, Gid: otherUser}}
		return spawnCommand(t, cmd)
	}
	Check(os.Mkdir(store, 0o700))
	asOwner(serveArgs(store)...).fails("belongs to user root")
	Check(os.Chown(store, otherUser, otherUser))

	source, backup := serve(t), filepath.Join(dir, "backup")
	source.do("add", "out", "--delay", "1h").exits(0)
	source.do("backup", backup).exits(0)
	Check(os.Chmod(backup, 0o644))
	natsched(t, "restore", backup, "--store", store).fails("and this is user root")
	asOwner("restore", backup, "--store", store).exits(0)

	crashed := awaitReady(asOwner(serveArgs(store)...))
	Check(crashed.process.Kill())
	crashed.exits(-1)
	for _, args := range [][]string{{"journal", "inspect", "--store", store}, {"restore", backup, "--replace", "--store", store}, serveArgs(store)} {
		natsched(t, args...).fails("and this is user root")
	}

	// An earlier release left such files behind, and the journal then seemed to be gone.
	stream := filepath.Join(store, "jetstream", "$G", "streams", "KV_natsched-jobs-default")
	Check(os.Chown(stream, 0, 0))
	asOwner(serveArgs(store)...).fails(stream+" belongs to user root", "chown -R")
	Check(os.Chown(stream, otherUser, otherUser))
	awaitReady(asOwner(serveArgs(store)...)).do("stats", "--json").prints(`"jobs":1,`)
}

// copyFile leaves the writing to another process. A program cannot start while a fork of this one has it open for writing.
func copyFile(from, to string) { Check(exec.Command("install", "-D", from, to).Run()) }
