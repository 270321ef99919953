package writes

import (
	"slices"
	"time"
)

// A limit that kills a container at once can take its cgroup with it before the write's event is read. The kernel then has no
// file to give with the event, and drops it. So a second listener hears of writes to memory.max by the directory's handle,
// which needs no file. The removal of that directory gives its name.

// handle is the kernel's identifier of a file or a directory. That of a cgroup is never used again.
type handle string

// limitWrite is the last write to the memory.max of a cgroup, and the cgroup's name once it has been removed.
// The two events can come in either order.
type limitWrite struct {
	dir         handle
	removedName string
	write       Write
}

// sameWriteWithin is how far apart the two listeners can hear of one write.
const sameWriteWithin = time.Second

func (l *Log) addLimitWrite(dir handle, write Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limitWriteOf(dir).write = write
}

func (l *Log) addRemoval(dir handle, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limitWriteOf(dir).removedName = name
}

// limitWriteOf makes a directory's entry the newest, and returns it.
func (l *Log) limitWriteOf(dir handle) *limitWrite {
	entry := limitWrite{dir: dir}
	if i := slices.IndexFunc(l.limitWrites, func(known limitWrite) bool { return known.dir == dir }); i >= 0 {
		entry = l.limitWrites[i]
		l.limitWrites = slices.Delete(l.limitWrites, i, i+1)
	}
	l.limitWrites = appendDroppingOldest(l.limitWrites, entry)
	return &l.limitWrites[len(l.limitWrites)-1]
}

// lostLimitWrite returns the last write to the memory.max of a removed cgroup, if it came after the last one that had a file.
func (l *Log) lostLimitWrite(name string, lastWithFile Write) (Write, bool) {
	for _, entry := range slices.Backward(l.limitWrites) {
		if entry.removedName == name {
			return entry.write, entry.write.At.Sub(lastWithFile.At) > sameWriteWithin
		}
	}
	return Write{}, false
}
