package process

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// ID is a running process, for measuring what it uses.
type ID int

func (id ID) read(pattern string) (texts []string) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s", id, pattern))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		texts = append(texts, string(text))
	}
	return texts
}

// CPUTime sums the time that its threads have run.
func (id ID) CPUTime() (total time.Duration) {
	for _, text := range id.read("task/*/schedstat") {
		var ran time.Duration
		_, _ = fmt.Sscan(text, &ran)
		total += ran
	}
	return total
}

// Millicores returns the CPU that it uses while a function runs.
func (id ID) Millicores(while func()) float64 {
	before := id.CPUTime()
	start := time.Now()
	while()
	return 1000 * float64(id.CPUTime()-before) / float64(time.Since(start))
}

// MiB returns a field of its status file, such as VmRSS.
func (id ID) MiB(field string) float64 {
	var kiB float64
	_, rest, _ := strings.Cut(strings.Join(id.read("status"), ""), field+":")
	_, _ = fmt.Sscan(rest, &kiB)
	return kiB / 1024
}

// Descriptors returns how many open files and inotify watches it has.
func (id ID) Descriptors() (files, watches int) {
	infos := id.read("fdinfo/*")
	return len(infos), strings.Count(strings.Join(infos, ""), "inotify wd:")
}
