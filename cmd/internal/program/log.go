package program

import (
	"fmt"
	"io"
	"log/slog"
	"unicode"
	"unicode/utf16"
)

// Log returns a logger of JSON lines that are safe to show on a terminal.
func Log(out io.Writer) *slog.Logger { return slog.New(slog.NewJSONHandler(escaping{out}, nil)) }

// EscapeControls escapes what JSON allows bare and a terminal acts on, such as the C1 controls.
func EscapeControls(json []byte) []byte {
	escaped := make([]byte, 0, len(json))
	for _, r := range string(json) {
		if r == '\n' || unicode.IsGraphic(r) || utf16.RuneLen(r) > 1 {
			escaped = append(escaped, string(r)...)
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		}
	}
	return escaped
}

// escaping passes on JSON, a whole value at a time, through EscapeControls.
type escaping struct{ out io.Writer }

func (e escaping) Write(data []byte) (int, error) {
	_, err := e.out.Write(EscapeControls(data))
	return len(data), err
}
