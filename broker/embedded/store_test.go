package embedded

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

func identityAt(t *testing.T, dir string) string {
	t.Helper()
	s := Must(LockStore(dir))
	if err := s.Unlock(); err != nil {
		t.Fatal(err)
	}
	return s.Identity()
}

func TestLockEndsWithItsProcess(t *testing.T) {
	const variable = "EMBEDDED_TEST_HOLD_STORE"
	if dir := os.Getenv(variable); dir != "" {
		s := Must(LockStore(dir))
		fmt.Println(s.Identity())
		Must(io.Copy(io.Discard, os.Stdin)) // until killed
		runtime.KeepAlive(s)
		return
	}

	dir := t.TempDir()
	holder := exec.CommandContext(t.Context(), Must(os.Executable()), "-test.run=^"+t.Name()+"$")
	holder.Env = append(os.Environ(), variable+"="+dir)
	Must(holder.StdinPipe())
	out := bufio.NewReader(Must(holder.StdoutPipe()))
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	held := Must(out.ReadString('\n'))
	if _, err := LockStore(dir); !errors.Is(err, ErrStoreLocked) {
		t.Errorf("error = %v, want ErrStoreLocked", err)
	}

	if err := holder.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = holder.Wait() // reports the kill
	if got := identityAt(t, dir); got+"\n" != held {
		t.Errorf("identity = %q, want the holder's %q", got, held)
	}
}

func TestIdentityTellsStoresApart(t *testing.T) {
	dir, copied := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "a")
	original := identityAt(t, dir)

	t.Chdir(filepath.Dir(dir))
	if got := identityAt(t, "./a/"); got != original {
		t.Errorf("by a relative path: %s, want %s", got, original)
	}
	if err := errors.Join(os.CopyFS(copied, os.DirFS(dir)), os.RemoveAll(dir)); err != nil {
		t.Fatal(err)
	}
	if identityAt(t, copied) == original {
		t.Error("a copy has the same identity")
	}
	if identityAt(t, dir) == original {
		t.Error("a new store at the same path has the same identity")
	}
	if identityOf("db.east", dir, nil) == identityOf("db.west", dir, nil) {
		t.Error("two hosts have the same identity")
	}
}

func TestIdentityIsAPlainWord(t *testing.T) {
	for host, label := range map[string]string{"DB-1.example.com": "db-1", "build box*": "build", "計算機": "host"} {
		if got := identityOf(host, "/data", nil); !regexp.MustCompile("^" + label + "-[0-9a-f]{12}$").MatchString(got) {
			t.Errorf("identity on %q = %q", host, got)
		}
	}
}

func TestNewStoreIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no permission bits")
	}
	dir := filepath.Join(t.TempDir(), "new", "store")
	identityAt(t, dir)
	if mode := Must(os.Stat(dir)).Mode().Perm(); mode != 0o700 {
		t.Errorf("mode = %o, want 700", mode)
	}
}

func TestUnusableStore(t *testing.T) {
	_, err := Start(Config{Listen: freePort})
	wantError(t, err, "store directory is required")
	file := configFile(t, "not a directory")
	_, err = LockStore(file)
	wantError(t, err, file)
}

func TestDefaultStore(t *testing.T) {
	data := t.TempDir()
	t.Setenv("XDG_DATA_HOME", data)
	if got, want := Must(DefaultStore()), filepath.Join(data, "natsched"); got != want {
		t.Errorf("store = %s, want %s", got, want)
	}

	for _, name := range []string{"XDG_DATA_HOME", "HOME", "USERPROFILE"} {
		t.Setenv(name, "")
	}
	_, err := DefaultStore()
	wantError(t, err, "--store")
}
