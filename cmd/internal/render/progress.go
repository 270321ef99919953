package render

import (
	"cmp"
	"fmt"
	"io"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/verdict"
)

// eraseLine moves the cursor to the start of its line, and erases that.
const eraseLine = "\r\x1b[K"

// Progress keeps one line of a terminal up to date. It writes nothing to a file or a pipe.
type Progress struct {
	out      io.Writer
	terminal Terminal
}

// NewProgress returns a Progress that writes to out.
func NewProgress(out io.Writer, terminal Terminal) Progress {
	return Progress{out: out, terminal: terminal}
}

// Show says how far a wait has come, and which pod is furthest behind.
func (p Progress) Show(result verdict.Result) {
	text := result.Message
	if len(result.Pods) > 0 && result.Pods[0].State != actuals.OK {
		text += fmt.Sprintf("; %s %s", result.Pods[0].Reason, result.Pods[0].Name)
	}
	p.Say(text)
}

// Say shows some text.
func (p Progress) Say(text string) {
	// A line that reaches the last column wraps, and could not be erased.
	p.replace(shorten(Safe(text), max(cmp.Or(p.terminal.Columns, narrowest)-1, 1)))
}

// Clear erases the line.
func (p Progress) Clear() { p.replace("") }

func (p Progress) replace(text string) {
	if p.terminal.Interactive {
		_, _ = io.WriteString(p.out, eraseLine+text)
	}
}
