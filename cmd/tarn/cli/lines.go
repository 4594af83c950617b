package cli

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// rawLines cuts the input at each line feed, and changes nothing else.
func rawLines(input io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(input)
	lines.Split(splitLines)
	return lines
}

// splitLines is bufio.ScanLines, but leaves a carriage return in its line.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1, data[:i], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// textLines yields the lines of a text in UTF-8, without byte-order marks and line endings.
func textLines(input io.Reader) *bufio.Scanner {
	buffered := bufio.NewReader(input)
	first, err := buffered.Peek(1)
	var text io.Reader = buffered
	switch {
	case err != nil:
		text = failedReader{err} // A terminal tells of its end only once.
	case first[0] >= utf8.RuneSelf:
		// The decoder waits for three bytes, which would hold back a short first line. No mark begins in ASCII.
		text = transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
	}
	lines := bufio.NewScanner(text)
	lines.Split(new(textSplitter).split)
	return lines
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// textSplitter ends a line at LF, CR or CR LF, as Kafka's console producer does.
type textSplitter struct {
	afterCR bool // The last line ended with a CR, so an LF that follows belongs to it.
}

func (s *textSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	start := 0
	if s.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	rest := bytes.TrimPrefix(data[start:], []byte(byteOrderMark)) // Files that were joined have one each.
	if end := bytes.IndexAny(rest, "\r\n"); end >= 0 {
		s.afterCR = rest[end] == '\r'
		return len(data) - len(rest) + end + 1, rest[:end], nil
	}
	if atEOF && len(rest) > 0 {
		return len(data), rest, nil
	}
	return 0, nil, nil
}

// checkText refuses a line whose encoding could only be guessed. The error follows the line's number.
func checkText(line []byte) error {
	const advice = ": save the input as UTF-8, or give --raw to send its bytes as they are"
	if !utf8.Valid(line) {
		return errors.New("is not UTF-8 text" + advice)
	}
	if bytes.IndexByte(line, 0) >= 0 {
		return errors.New("holds a zero byte, as binary data and UTF-16 without a byte-order mark do" + advice)
	}
	return nil
}
