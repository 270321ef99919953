package program

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// mostVerbose is the level at which client-go logs each request's URL and status. Above it come headers and bodies, which
// have credentials and pods' environments, so a higher -v counts as this one.
const mostVerbose = 6

// RegisterVerbosity adds kubectl's flag -v. It sets the level of every Log, and sends client-go's own log to out.
func RegisterVerbosity(flags *pflag.FlagSet, out io.Writer) {
	flags.FuncP("v", "v", "the `level` of the log: 6 shows each request to the API server, and no level shows a token or a body", func(text string) error {
		level, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return errors.New("it is a number such as 6")
		}
		if level > 0 {
			klog.SetSlogLogger(Log(out))
		}
		return new(klog.Level).Set(fmt.Sprint(min(level, mostVerbose)))
	})
}

// Log returns a logger of JSON lines that are safe to show on a terminal. It shows slog's Debug from -v=4 on.
func Log(out io.Writer) *slog.Logger {
	return slog.New(slog.NewJSONHandler(escaping{out}, &slog.HandlerOptions{Level: verbosity{}}))
}

// verbosity reads the level from klog, which is where client-go looks for it. klog's V(6) is slog's level -6.
type verbosity struct{}

func (verbosity) Level() slog.Level {
	level := klog.Level(mostVerbose)
	for level > 0 && !klog.V(level).Enabled() {
		level--
	}
	return slog.Level(-level)
}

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
