package frame

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

const header = "NATS/1.0\r\nA: b\r\n\r\n"

func TestTheLayoutIsTwoBigEndianLengthsAndTheBytes(t *testing.T) {
	frame := Append(nil, []byte(header), []byte("one"))
	frame = Append(frame, nil, nil)
	want := "\x00\x00\x00\x12\x00\x00\x00\x03" + header + "one" + "\x00\x00\x00\x00\x00\x00\x00\x00"
	if string(frame) != want {
		t.Fatalf("got %q, want %q", frame, want)
	}
	var parts []string
	for msg, err := range Messages(frame) {
		if err != nil {
			t.Fatal(err)
		}
		parts = append(parts, string(msg.Header), string(msg.Payload))
	}
	if !slices.Equal(parts, []string{header, "one", "", ""}) {
		t.Errorf("read %q", parts)
	}
}

func TestAMalformedFrameNamesTheMessage(t *testing.T) {
	whole := string(Append(nil, nil, []byte("one")))
	for frame, want := range map[string]string{
		whole + "\x00":                      "message 2 has only 1 of the 8 bytes that give its lengths",
		whole[:len(whole)-1]:                "message 1 should have 3 bytes, and only 2 are left",
		"\xff\xff\xff\xff\x00\x00\x00\x01x": "message 1 should have 4294967296 bytes, and only 1 are left",
	} {
		var got error
		for _, err := range Messages([]byte(frame)) {
			got = err
		}
		if !errors.Is(got, ErrMalformed) || got.Error() != "the frame is malformed: "+want {
			t.Errorf("%q gave %v, want %q", frame, got, want)
		}
	}
}

func TestReadingCopiesNothing(t *testing.T) {
	frame := Append(nil, nil, []byte("one"))
	for msg := range Messages(frame) {
		if &msg.Payload[0] != &frame[Overhead] {
			t.Error("the payload is a copy")
		}
	}
}

func FuzzWhatIsReadIsWrittenAgainTheSame(f *testing.F) {
	f.Add(Append(Append(nil, []byte(header), []byte("one")), nil, []byte("two")))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		var again []byte
		var failure error
		for msg, err := range Messages(frame) {
			if failure = err; err != nil {
				break
			}
			if cap(msg.Header) != len(msg.Header) || cap(msg.Payload) != len(msg.Payload) {
				t.Error("a part has room to grow into the next")
			}
			again = Append(again, msg.Header, msg.Payload)
		}
		if !bytes.HasPrefix(frame, again) {
			t.Errorf("%q was written again as %q", frame, again)
		}
		if whole := len(again) == len(frame); whole != (failure == nil) {
			t.Errorf("%d of %d bytes were read, with the error %v", len(again), len(frame), failure)
		}
	})
}
