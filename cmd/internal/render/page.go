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

// width is the most columns that a line takes.
const width = 100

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
	out    io.Writer
	colour bool
	err    error
}

// NewPage returns a Page that writes to out.
func NewPage(out io.Writer, colour bool) *Page { return &Page{out: out, colour: colour} }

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
		if p.colour && piece.style != plain {
			fmt.Fprintf(&line, "\x1b[%sm%s\x1b[0m", piece.style, Safe(piece.text))
		} else {
			line.WriteString(Safe(piece.text))
		}
	}
	if p.err == nil {
		_, p.err = fmt.Fprintln(p.out, strings.TrimRight(line.String(), " "))
	}
}

// row writes cells in columns of the given widths. The last column takes what is left.
func (p *Page) row(widths []int, row []cell) {
	pieces, left := make([]cell, 0, 2*len(row)), width
	for i, c := range row {
		room := left
		if i < len(widths) {
			room = widths[i] - 1
		}
		c.text = shorten(c.text, room)
		pieces = append(pieces, c, cell{text: strings.Repeat(" ", room+1-utf8.RuneCountInString(c.text))})
		left -= room + 1
	}
	p.line(pieces...)
}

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
	room := width - len(indent)
	for rest := []rune(Safe(text.text)); len(rest) > 0; label = indent {
		end := breakAt(rest, room)
		p.line(cell{label, bold}, cell{string(rest[:end]), text.style})
		for rest = rest[end:]; len(rest) > 0 && rest[0] == ' '; {
			rest = rest[1:]
		}
	}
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
