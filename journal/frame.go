package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// Version is the format that this build writes, and the newest that it reads.
// It covers the frame and the commands inside.
const Version = 2

// A frame is: magic, version, checksum, sequence, writer, body. The checksum
// covers all that follows it.
const (
	magic       = "NSJ"
	versionAt   = 3
	checksumAt  = 4
	sequenceAt  = 8
	frameHeader = 24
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
	var fault string
	switch {
	case len(frame) <= versionAt || string(frame[:versionAt]) != magic || frame[versionAt] == 0:
		fault = "was not written by natsched"
	case frame[versionAt] > Version:
		return nil, &VersionError{Bucket(name), seq, int(frame[versionAt])}
	case len(frame) < frameHeader:
		fault = "is cut short"
	case binary.LittleEndian.Uint32(frame[checksumAt:]) != crc32.Checksum(frame[sequenceAt:], castagnoli):
		fault = "fails its checksum"
	case binary.LittleEndian.Uint64(frame[sequenceAt:]) != seq:
		fault = fmt.Sprintf("was written as commit %d", binary.LittleEndian.Uint64(frame[sequenceAt:]))
	default:
		return frame[frameHeader:], nil
	}
	return nil, &DamageError{Bucket(name), seq, fault}
}
