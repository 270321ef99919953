package render

import (
	"math"
	"slices"
	"unicode/utf8"
)

const (
	// gap is the space between two columns.
	gap = 2
	// narrowestNote is the fewest columns in which a note is wrapped beside its row.
	narrowestNote = 36
	noteIndent    = "    "
)

// fitTable writes rows under a header, in columns as wide as their contents. The first column holds a name, and the
// last holds a note, which is free text. Every row has as many cells as the header, and that has at least two.
//
// A file or a pipe gets one line for each row, as from kubectl. On a terminal that is too narrow for that, notes are
// wrapped, or go below their rows. If that is not enough, each name gets a line of its own. So no name or note is cut.
func (p *Page) fitTable(header []string, rows [][]cell) {
	rows = slices.Concat([][]cell{cells(header...)}, rows)
	layout := layOut(columnWidths(rows), p.terminal.Columns)
	for _, row := range rows {
		p.tableRow(layout, row)
	}
}

// tableLayout says where the cells of each row go.
type tableLayout struct {
	// widths has the width of each column but the note, with the gap after it.
	widths []int
	// noteRoom is how many columns are left for the note beside its row. It is 0 if the note goes below.
	noteRoom  int
	nameAbove bool
}

// layOut fits columns of the given widths to a terminal. A terminal of 0 columns has no limit.
func layOut(widths []int, terminal int) tableLayout {
	note := widths[len(widths)-1]
	layout := tableLayout{widths: widths[:len(widths)-1]}
	left := terminal - sum(layout.widths)
	switch {
	case terminal == 0:
		layout.noteRoom = math.MaxInt
	case left >= min(note-gap, narrowestNote):
		layout.noteRoom = left
	case left+gap < 0:
		layout.nameAbove = true
		layout.widths[0] = gap
		layout.widths = shrink(layout.widths, terminal+gap)
	}
	return layout
}

func (p *Page) tableRow(layout tableLayout, row []cell) {
	note := row[len(row)-1]
	var pieces []cell
	for i, c := range row[:len(row)-1] {
		if i == 0 && layout.nameAbove {
			p.wrapped("", c)
			c = cell{}
		}
		c.text = shorten(c.text, layout.widths[i]-gap)
		pieces = append(pieces, c, spaces(layout.widths[i]-utf8.RuneCountInString(c.text)))
	}
	if layout.noteRoom == 0 || note.text == "" {
		p.line(pieces...)
		p.wrapped(noteIndent, note)
		return
	}
	for _, text := range wrap(note, layout.noteRoom) {
		p.line(append(pieces, text)...)
		pieces = []cell{spaces(sum(layout.widths))}
	}
}

// wrapped writes indented text over the whole width of the terminal.
func (p *Page) wrapped(indent string, text cell) {
	for _, text := range wrap(text, p.terminal.Columns-len(indent)) {
		p.line(cell{text: indent}, text)
	}
}

// columnWidths returns the width of each column's widest cell, with the gap after it.
func columnWidths(rows [][]cell) []int {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, c := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(c.text)+gap)
		}
	}
	return widths
}

// shrink narrows the widest columns until all fit in room.
func shrink(widths []int, room int) []int {
	widths = slices.Clone(widths)
	for range sum(widths) - room {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	return widths
}

func sum(widths []int) int {
	total := 0
	for _, w := range widths {
		total += w
	}
	return total
}
