// Package render writes reports for people to read.
package render

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// width is the most columns that a line of prose takes, however wide the terminal is.
const width = 100

// narrowest is the fewest columns that a Page is laid out for. A narrower terminal folds the lines itself.
const narrowest = 80

// Safe replaces what a terminal would act on or hide. Names and messages come from pods, and from strangers' files.
func Safe(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return ' '
		case !unicode.IsGraphic(r):
			return utf8.RuneError
		default:
			return r
		}
	}, text)
}

// style is an ANSI graphic rendition.
type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "1;31"
	green  style = "32"
	yellow style = "33"
)

func severityStyle(severity actuals.Severity) style {
	return map[actuals.Severity]style{actuals.Critical: red, actuals.Warning: yellow}[severity]
}

func stateStyle(state actuals.State) style {
	return map[actuals.State]style{actuals.Drift: red, actuals.Unknown: yellow, actuals.OK: green}[state]
}

// Page is where text goes. All text passes through Safe on the way.
type Page struct {
	// Wide adds detail, and NoHeaders leaves a list only its rows.
	Wide, NoHeaders bool

	out      io.Writer
	terminal Terminal
	err      error
}

// Terminal is what is known of where a Page is shown. The zero Terminal is a file or a pipe.
type Terminal struct {
	// Columns is the terminal's width, or 0 if there is no limit.
	Columns int
	Colour  bool
	// Interactive says that a line can be written over.
	Interactive bool
}

// NewPage returns a Page that writes to out.
func NewPage(out io.Writer, terminal Terminal) *Page {
	if terminal.Columns > 0 {
		terminal.Columns = max(terminal.Columns, narrowest)
	}
	return &Page{out: out, terminal: terminal}
}

// textWidth returns how many columns a line of prose may take.
func (p *Page) textWidth() int {
	if p.terminal.Columns == 0 {
		return width
	}
	return min(p.terminal.Columns, width)
}

// Err returns the first failure to write.
func (p *Page) Err() error { return p.err }

// cell is a piece of a line.
type cell struct {
	text  string
	style style
}

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i].text = text
	}
	return row
}

func (p *Page) line(pieces ...cell) {
	var line strings.Builder
	for _, piece := range pieces {
		if p.terminal.Colour && piece.style != plain {
			fmt.Fprintf(&line, "\x1b[%sm%s\x1b[0m", piece.style, Safe(piece.text))
		} else {
			line.WriteString(Safe(piece.text))
		}
	}
	if p.err == nil {
		_, p.err = fmt.Fprintln(p.out, strings.TrimRight(line.String(), " "))
	}
}

func spaces(count int) cell { return cell{text: strings.Repeat(" ", count)} }

// shorten cuts from the middle, as generated names differ at the end.
func shorten(text string, room int) string {
	runes := []rune(text)
	if len(runes) <= room {
		return text
	}
	head := room / 2
	return string(runes[:head]) + "~" + string(runes[len(runes)-(room-head-1):])
}

// paragraph wraps text after a label, and lines the rest up under its start.
func (p *Page) paragraph(label string, text cell) {
	indent := strings.Repeat(" ", utf8.RuneCountInString(label))
	for _, text := range wrap(text, p.textWidth()-len(indent)) {
		p.line(cell{label, bold}, text)
		label = indent
	}
}

// wrap breaks text into lines of at most room columns.
func wrap(text cell, room int) []cell {
	var lines []cell
	for rest := []rune(Safe(text.text)); len(rest) > 0; {
		end := breakAt(rest, room)
		lines = append(lines, cell{string(rest[:end]), text.style})
		rest = []rune(strings.TrimLeft(string(rest[end:]), " "))
	}
	return lines
}

// breakAt returns how much of text fits: up to a space, else up to a slash, else all that there is room for.
func breakAt(text []rune, room int) int {
	if len(text) <= room {
		return len(text)
	}
	for _, mark := range " /" {
		for end := room; end > room/4; end-- {
			if text[end] == mark {
				return end
			}
		}
	}
	return room
}
