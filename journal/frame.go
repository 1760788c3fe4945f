package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// Version is the format that this build writes, and the newest that it reads.
// It covers the frame and the commands inside.
const Version = 3

// A frame is: magic, version, checksum, sequence, writer, body. The checksum
// covers all that follows it.
const (
	magic       = "NSJ"
	versionAt   = 3
	checksumAt  = 4
	sequenceAt  = 8
	frameHeader = 24

	// sealVersion marks a seal, and tells a build that knows of none to upgrade.
	sealVersion = 0x81
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// DamageError reports a commit that is missing or is not as it was written.
type DamageError struct {
	Bucket string
	Commit uint64
	Fault  string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("journal %s is damaged: commit %d %s; restore a backup, or see natsched journal --help", e.Bucket, e.Commit, e.Fault)
}

// Unreadable names the commit, which no retry will read.
func (e *DamageError) Unreadable() uint64 { return e.Commit }

// VersionError reports a commit that a newer natsched wrote.
type VersionError struct {
	Bucket  string
	Commit  uint64
	Version int
}

func (e *VersionError) Error() string {
	return fmt.Sprintf("commit %d of journal %s has format version %d, and this natsched reads up to %d: upgrade natsched",
		e.Commit, e.Bucket, e.Version, Version)
}

// Unreadable names the commit, which no retry will read.
func (e *VersionError) Unreadable() uint64 { return e.Commit }

// Format is the version of the newest commits that have been read or written here, and zero before any.
// A build whose own is lower cannot read the journal.
func (j *Journal) Format() int { return int(j.format.Load()) }

// noteFormat takes a frame that is sound.
func (j *Journal) noteFormat(frame []byte) {
	version := int32(frame[versionAt])
	for known := j.format.Load(); known < version && !j.format.CompareAndSwap(known, version); {
		known = j.format.Load()
	}
}

// open is [openFrame] for a commit of this journal.
func (j *Journal) open(seq uint64, frame []byte) ([]byte, error) {
	body, err := openFrame(j.cfg.Name, seq, frame)
	if err == nil {
		j.noteFormat(frame)
	}
	return body, err
}

// appendSeal frames the name of the part in which the journal goes on with commit seq.
func appendSeal(frame []byte, seq, writer uint64, next string) []byte {
	frame = appendFrame(frame, seq, writer, []byte(next))
	frame[versionAt] = sealVersion
	return frame
}

// openSeal returns the name that a seal holds. It is empty for anything but a sound seal.
func openSeal(seq uint64, frame []byte) string {
	if !isSeal(frame) || flaw(seq, frame) != "" {
		return ""
	}
	return string(frame[frameHeader:])
}

func isSeal(frame []byte) bool {
	return len(frame) > versionAt && string(frame[:versionAt]) == magic && frame[versionAt] == sealVersion
}

func appendFrame(frame []byte, seq, writer uint64, body []byte) []byte {
	frame = append(append(frame, magic...), Version, 0, 0, 0, 0)
	frame = binary.LittleEndian.AppendUint64(frame, seq)
	frame = binary.LittleEndian.AppendUint64(frame, writer)
	frame = append(frame, body...)
	binary.LittleEndian.PutUint32(frame[checksumAt:], crc32.Checksum(frame[sequenceAt:], castagnoli))
	return frame
}

// openFrame returns the body of the frame that the named journal holds at seq.
func openFrame(name string, seq uint64, frame []byte) ([]byte, error) {
	switch {
	case len(frame) <= versionAt || string(frame[:versionAt]) != magic || frame[versionAt] == 0:
		return nil, &DamageError{Bucket(name), seq, "was not written by natsched"}
	case isSeal(frame):
		return nil, &DamageError{Bucket(name), seq, "is missing"}
	case frame[versionAt] > Version:
		return nil, &VersionError{Bucket(name), seq, int(frame[versionAt])}
	}
	if fault := flaw(seq, frame); fault != "" {
		return nil, &DamageError{Bucket(name), seq, fault}
	}
	return frame[frameHeader:], nil
}

// flaw is empty for a frame that is as it was written at seq.
func flaw(seq uint64, frame []byte) string {
	switch {
	case len(frame) < frameHeader:
		return "is cut short"
	case binary.LittleEndian.Uint32(frame[checksumAt:]) != crc32.Checksum(frame[sequenceAt:], castagnoli):
		return "fails its checksum"
	case binary.LittleEndian.Uint64(frame[sequenceAt:]) != seq:
		return fmt.Sprintf("was written as commit %d", binary.LittleEndian.Uint64(frame[sequenceAt:]))
	}
	return ""
}
