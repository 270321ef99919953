package writes

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cgroup"
)

const (
	// eventsPerRead bounds the files that are open at once, as each event comes with one.
	eventsPerRead = 64
	// The Log takes a pause after each burstEvents that come within one, so a process that writes in a loop costs little.
	burstEvents = 500
	pause       = 100 * time.Millisecond
)

// Watch starts to note the writes to the cgroups that are mounted at a directory. It only listens: no writer waits for it.
func Watch(mount string) (*Log, error) {
	var mounted unix.Statfs_t
	if err := unix.Statfs(mount, &mounted); err != nil {
		return nil, fmt.Errorf("%s: %w", mount, err)
	}
	if mounted.Type != unix.CGROUP2_SUPER_MAGIC {
		return nil, fmt.Errorf("%s is not a mount of cgroup v2", mount)
	}
	// FAN_CLOSE_WRITE would also come for a write that the kernel refused, and late for a file that is kept open.
	events, err := markFileSystem(mount, 0, unix.FAN_MODIFY)
	if err != nil {
		return nil, err
	}
	log := &Log{}
	log.start(events, log.handleWithFile)
	log.watchByHandle(mount)
	return log, nil
}

// markFileSystem returns the file from which the events in a mask are read.
func markFileSystem(mount string, reportFlags uint, mask uint64) (*os.File, error) {
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_NOTIF|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK|reportFlags, unix.O_RDONLY|unix.O_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("starting fanotify, which needs CAP_SYS_ADMIN: %w", err)
	}
	events := os.NewFile(uintptr(fd), "fanotify")
	if err := unix.FanotifyMark(fd, unix.FAN_MARK_ADD|unix.FAN_MARK_FILESYSTEM, mask, unix.AT_FDCWD, mount); err != nil {
		return nil, errors.Join(fmt.Errorf("marking %s for fanotify: %w", mount, err), events.Close())
	}
	return events, nil
}

// eventHandler takes an event, and the records that follow its metadata.
type eventHandler func(event unix.FanotifyEventMetadata, records []byte)

func (l *Log) start(events *os.File, handler eventHandler) {
	l.sources = append(l.sources, events)
	l.stopped.Go(func() { listen(events, handler) })
}

func listen(events *os.File, handler eventHandler) {
	buffer := make([]byte, eventsPerRead*unix.FAN_EVENT_METADATA_LEN)
	burstStart := time.Now()
	for count := 0; ; {
		// Any other error is for one event, whose file is write-only or has gone with its cgroup.
		n, err := events.Read(buffer)
		if errors.Is(err, os.ErrClosed) {
			return
		}
		handled := handleAll(buffer[:n], handler)
		count += max(handled, 1)
		if count >= burstEvents {
			time.Sleep(pause - time.Since(burstStart))
			burstStart = time.Now()
			count = 0
		}
	}
}

func handleAll(events []byte, handler eventHandler) (count int) {
	for ; len(events) > 0; count++ {
		var event unix.FanotifyEventMetadata
		if _, err := binary.Decode(events, binary.NativeEndian, &event); err != nil {
			break
		}
		handler(event, events[event.Metadata_len:event.Event_len])
		events = events[event.Event_len:]
	}
	return count
}

func (l *Log) handleWithFile(event unix.FanotifyEventMetadata, _ []byte) {
	if event.Fd == unix.FAN_NOFD {
		l.forgetAll()
		return
	}
	l.addWriteTo(int(event.Fd), int(event.Pid))
	_ = unix.Close(int(event.Fd))
}

func (l *Log) addWriteTo(fd, pid int) {
	file, _ := os.Readlink(path.Join("/proc/self/fd", strconv.Itoa(fd)))
	written, isSetting := targetOf(file)
	if !isSetting {
		return
	}
	write := Write{At: time.Now(), Writer: identify(os.DirFS("/proc"), pid), target: written}
	if written.field == report.MemoryLimit {
		write.MemoryLimit = readLimit(fd)
	}
	l.add(write)
}

// readLimit reads memory.max at once, as a limit that kills the container takes the cgroup with it.
func readLimit(fd int) actuals.Value[actuals.Bytes] {
	var text [32]byte
	n, err := unix.Read(fd, text[:])
	if err != nil {
		return actuals.Value[actuals.Bytes]{}
	}
	limit, _ := cgroup.ParseBytes(strings.TrimSpace(string(text[:n])))
	if limit.IsMax() {
		return actuals.Unlimited[actuals.Bytes]()
	}
	if amount, isNumber := limit.Get(); isNumber {
		return actuals.Of(actuals.Bytes(amount))
	}
	return actuals.Value[actuals.Bytes]{}
}
