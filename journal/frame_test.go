package journal

import (
	"bytes"
	"encoding/hex"
	"errors"
	"testing"
)

func TestFrameLayoutIsStable(t *testing.T) {
	const want = "4e534a03" + "4efd4a6c" + "0700000000000000" + "0900000000000000" + "6869"
	if got := hex.EncodeToString(appendFrame(nil, 7, 9, []byte("hi"))); got != want {
		t.Errorf("the frame is %s, want %s", got, want)
	}
}

func FuzzFrame(f *testing.F) {
	f.Add([]byte("body"), uint64(1), uint(0))
	f.Add([]byte{}, uint64(2), uint(versionAt*8+1))
	f.Add(appendFrame(nil, 3, 4, []byte("x")), uint64(3), uint(200))
	f.Fuzz(func(t *testing.T, data []byte, seq uint64, bit uint) {
		if body, err := openFrame("test", seq, data); err == nil && !bytes.HasSuffix(data, body) {
			t.Errorf("%x opened as %x", data, body)
		}
		frame := appendFrame(nil, seq, 1, data)
		if body, err := openFrame("test", seq, frame); err != nil || !bytes.Equal(body, data) {
			t.Fatalf("%x came back as %x, %v", data, body, err)
		}
		frame[bit/8%uint(len(frame))] ^= 1 << (bit % 8)
		body, err := openFrame("test", seq, frame)
		// The checksum leaves the version out, and one decoder reads them all.
		if older := frame[versionAt] > 0 && frame[versionAt] < Version; older && bytes.Equal(body, data) {
			return
		}
		var named interface{ Unreadable() uint64 }
		if !errors.As(err, &named) || named.Unreadable() != seq {
			t.Errorf("with bit %d flipped, commit %d gave %v", bit, seq, err)
		}
	})
}
