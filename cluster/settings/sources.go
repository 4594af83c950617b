package settings

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 16 << 20

// lineEnd matches a line's end on any system, with the blanks that editors leave before it.
var lineEnd = regexp.MustCompile(`[ \t]*(\r\n|\r|\n)`)

// badBytesMark matches what ReadProperties puts in the place of bytes that are not text.
var badBytesMark = regexp.MustCompile("\x00([0-9]+)\x00")

// ReadProperties reads a Java properties file in UTF-8 or, after a byte order mark, UTF-16. Other bytes
// are an error unless they are in a comment. Blanks at the ends of lines are dropped, and ${...} is
// left as it is.
func ReadProperties(path string) (map[string]string, error) {
	data, err := readText(path)
	if err != nil {
		return nil, err
	}
	// Only the parser knows what is a comment, and it does not say which line a key came from. So bad
	// bytes give way to their line's number, which is looked for in what the parser returns.
	var marked strings.Builder
	for i, line := range lineEnd.Split(string(data)+"\n", -1) {
		line = strings.ReplaceAll(line, "\x00", "\xff") // No text has a zero byte.
		marked.WriteString(strings.ToValidUTF8(line, "\x00"+strconv.Itoa(i+1)+"\x00") + "\n")
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes([]byte(marked.String()))
	if err != nil {
		return nil, fmt.Errorf("read settings from %s: %w", path, err)
	}
	for _, key := range loaded.Keys() {
		value, _ := loaded.Get(key)
		if mark := badBytesMark.FindStringSubmatch(key + "=" + value); mark != nil {
			return nil, fmt.Errorf("read settings from %s: line %s is not UTF-8: save the file as UTF-8", path, mark[1])
		}
	}
	return loaded.Map(), nil
}

// readText returns a small file without its byte order mark.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read settings: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err == nil && len(data) > maxFileBytes {
		err = fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	}
	if err != nil {
		return nil, fmt.Errorf("read settings from %s: %w", path, err)
	}
	return data, nil
}
