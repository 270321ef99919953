package cli

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/term"

	"github.com/kube-actuary/actuary/cmd/internal/render"
)

func isTerminal(stream io.Writer) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (a *app) isTerminal() bool { return isTerminal(a.stdout) }

// terminalOf describes a stream. $COLUMNS sets the width, also for a pipe.
func terminalOf(stream io.Writer) render.Terminal {
	var terminal render.Terminal
	if file, ok := stream.(*os.File); ok && isTerminal(stream) {
		terminal.Interactive = os.Getenv("TERM") != "dumb"
		terminal.Colour = terminal.Interactive && os.Getenv("NO_COLOR") == ""
		terminal.Columns, _, _ = term.GetSize(int(file.Fd()))
	}
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && columns > 0 {
		terminal.Columns = columns
	}
	return terminal
}

func (a *app) page(output *outputFlags) *render.Page {
	page := render.NewPage(a.stdout, terminalOf(a.stdout))
	page.Wide = output.format == wideFormat
	page.NoHeaders = output.noHeaders
	return page
}
