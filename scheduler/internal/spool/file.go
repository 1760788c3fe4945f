package spool

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"os"

	"github.com/shirou/gopsutil/v4/disk"
)

const (
	fileBytes = 64 << 20
	// leastFree is left to others, since the journal may be on the same disk.
	leastFree = 4 << 30
)

var errLittleRoom = errors.New("the disk has little room")

// file is written once at each place. It is encrypted with a key that is never stored, since the journal may be encrypted too.
type file struct {
	*os.File
	cipher cipher.Block
	size   int64 // Spool.mu guards this and closed.
	closed bool
}

func createFile(dir string) (*file, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if usage, err := disk.Usage(dir); err != nil || usage.Free < leastFree {
		return nil, errors.Join(errLittleRoom, err)
	}
	key := make([]byte, 16)
	_, _ = rand.Read(key) // It never fails.
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(dir, ".spool-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(f.Name()) // Now a crash leaves nothing behind. Windows refuses until the file is closed.
	return &file{File: f, cipher: block}, nil
}

func (f *file) close() {
	f.closed = true
	_ = f.Close()           // Nothing in it matters.
	_ = os.Remove(f.Name()) // It has most likely gone already.
}

// keystream starts at a place in the file.
func (f *file) keystream(offset int64) cipher.Stream {
	var counter, skipped [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
	stream := cipher.NewCTR(f.cipher, counter[:])
	stream.XORKeyStream(skipped[:], skipped[:offset%aes.BlockSize])
	return stream
}

func (f *file) write(offset int64, data []byte) error {
	sealed := make([]byte, len(data))
	f.keystream(offset).XORKeyStream(sealed, data)
	_, err := f.WriteAt(sealed, offset)
	return err
}

func (f *file) read(offset int64, size int) ([]byte, error) {
	data := make([]byte, size)
	_, err := f.ReadAt(data, offset)
	f.keystream(offset).XORKeyStream(data, data)
	return data, err
}
