package files

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
)

const maxLineBytes = 1 << 20

// ReadLines is [Lines] over the file at path.
func ReadLines(path string, limit int64, each func(number int, line string) error) error {
	file, err := openInput(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return Lines(file, path, limit, each)
}

// Lines calls each for every line of a typed list that is not blank, without the
// space around it. It reads through [Text], takes LF, CRLF or CR for a line's end,
// and holds one line at a time. It refuses more than limit bytes, and a line over
// 1 MiB. Name is what an error calls the input.
func Lines(r io.Reader, name string, limit int64, each func(number int, line string) error) error {
	text := &io.LimitedReader{R: Text(r), N: limit + 1}
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	lines.Split(splitAtAnyLineEnd)
	number := 1
	for ; lines.Scan() && text.N > 0; number++ {
		// Files that were joined end to end keep each one's byte order mark.
		line := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\uFEFF"))
		if line == "" {
			continue
		}
		if err := each(number, line); err != nil {
			return err
		}
	}
	switch {
	case text.N == 0:
		return tooLarge(name, limit)
	case errors.Is(lines.Err(), bufio.ErrTooLong):
		return fmt.Errorf("%s, line %d: it is over the limit of 1 MiB; each entry needs a line of its own", name, number)
	}
	return lines.Err()
}

func splitAtAnyLineEnd(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for i, c := range data {
		if c != '\n' && c != '\r' {
			continue
		}
		isLast := i+1 == len(data)
		switch {
		case c == '\r' && isLast && !atEOF: // a line feed may follow
			return 0, nil, nil
		case c == '\r' && !isLast && data[i+1] == '\n':
			return i + 2, data[:i], nil
		}
		return i + 1, data[:i], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}
