package store

import (
	"encoding/binary"

	"github.com/natsched/natsched/scheduler/internal/index"
)

// A checkpoint's marks are kept together, so that they are cheap to write and to drop.
// They are parted by topic, so that a search reads a 256th of each checkpoint's.
const markSize = 8

func partOf(topic index.Topic) byte { return byte(topic >> 24) }

func markPairs(c *index.Checkpoint) (pairs []pair) {
	var parts [256][]byte
	for _, m := range c.Marks {
		part := &parts[partOf(m.About)]
		*part = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(*part, uint32(m.About)), m.Commit)
	}
	for part, marks := range parts {
		if marks != nil {
			pairs = append(pairs, pair{append(commitKey(spaceMarks, c.Marks[len(c.Marks)-1].CommitOf(c.Head.Applied)), byte(part)), marks})
		}
	}
	return pairs
}

// ReadMarks visits the marks with some topics, of the commits from about one on.
func (s Store) ReadMarks(topics map[index.Topic]bool, from uint64, visit func(index.Topic, uint64)) error {
	var wanted [256]bool
	for topic := range topics {
		wanted[partOf(topic)] = true
	}
	var keys [][]byte
	for found := true; found; {
		found = false
		err := s.Scan(commitKey(spaceMarks, from), []byte{spaceMarks + 1}, func(key, _ []byte) bool {
			found, from = true, binary.BigEndian.Uint64(key[1:])
			return false
		})
		if err != nil {
			return Damage(err)
		}
		for part := 0; found && part < len(wanted); part++ {
			if wanted[part] {
				keys = append(keys, append(commitKey(spaceMarks, from), byte(part)))
			}
		}
		from++
	}
	return Damage(s.Get(keys, func(key, marks []byte) {
		for last := binary.BigEndian.Uint64(key[1:]); len(marks) >= markSize; marks = marks[markSize:] {
			if m := (index.Mark{About: index.Topic(binary.LittleEndian.Uint32(marks)), Commit: binary.LittleEndian.Uint32(marks[4:])}); topics[m.About] {
				visit(m.About, m.CommitOf(last))
			}
		}
	}))
}
