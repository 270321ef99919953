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

// list writes a table of things of one kind. A file or a pipe gets one line for each row, as from kubectl.
func (p *Page) list(header []string, rows [][]cell) {
	if !p.NoHeaders {
		rows = slices.Concat([][]cell{cells(header...)}, rows)
	}
	p.table(p.terminal.Columns, rows)
}

// table writes rows in columns as wide as their contents, within some columns or with 0 in any. The first column holds a
// name, and the last holds a note, which is free text. A row of one cell is a heading. All others have the same number.
//
// Where there is too little room, notes are wrapped, or go below their rows. If that is not enough, each name gets a
// line of its own. So no name or note is cut.
func (p *Page) table(columns int, rows [][]cell) {
	widths := columnWidths(rows)
	if len(widths) == 0 {
		return
	}
	layout := layOut(widths, columns)
	for _, row := range rows {
		if len(row) == 1 {
			p.paragraph("", row[0])
		} else {
			p.tableRow(layout, row)
		}
	}
}

// tableLayout says where the cells of each row go.
type tableLayout struct {
	// widths has the width of each column but the note, with the gap after it.
	widths []int
	// noteRoom is how many columns are left for the note beside its row. It is 0 if the note goes below.
	noteRoom  int
	nameAbove bool
	columns   int
}

// layOut fits columns of the given widths to a terminal. A terminal of 0 columns has no limit.
func layOut(widths []int, terminal int) tableLayout {
	note := widths[len(widths)-1]
	layout := tableLayout{widths: widths[:len(widths)-1], columns: terminal}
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
			p.wrapped(layout, "", c)
			c = cell{}
		}
		c.text = shorten(c.text, layout.widths[i]-gap)
		pieces = append(pieces, c, spaces(layout.widths[i]-utf8.RuneCountInString(c.text)))
	}
	if layout.noteRoom == 0 || note.text == "" {
		p.line(pieces...)
		p.wrapped(layout, noteIndent, note)
		return
	}
	for _, text := range wrap(note, layout.noteRoom) {
		p.line(append(pieces, text)...)
		pieces = []cell{spaces(sum(layout.widths))}
	}
}

// wrapped writes indented text over the whole width of a table.
func (p *Page) wrapped(layout tableLayout, indent string, text cell) {
	for _, text := range wrap(text, layout.columns-len(indent)) {
		p.line(cell{text: indent}, text)
	}
}

// columnWidths returns the width of each column's widest cell, with the gap after it.
func columnWidths(rows [][]cell) []int {
	var widths []int
	for _, row := range rows {
		if len(row) == 1 {
			continue
		}
		if widths == nil {
			widths = make([]int, len(row))
		}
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
