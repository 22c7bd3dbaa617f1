package files

import (
	"errors"
	"io/fs"
	"os"
)

// WriteInPlace writes a private file in place of any other, and never through a link. It is much cheaper than [Write],
// but a crash or a full disk can leave the file cut short. Call [Sync] before anything rests on it.
func WriteInPlace(path string, data []byte) error {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := os.OpenFile(path, flags, 0o600)
	if errors.Is(err, fs.ErrExist) {
		if err := os.Remove(path); err != nil {
			return err
		}
		file, err = os.OpenFile(path, flags, 0o600)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// Sync makes a file's bytes durable. Its name is durable after [SyncDir].
func Sync(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
