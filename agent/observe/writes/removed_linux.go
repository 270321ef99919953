package writes

import (
	"bytes"
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// watchByHandle starts the second listener. An older kernel gives no handles for cgroups, and the first then works alone.
func (l *Log) watchByHandle(mount string) {
	events, err := markFileSystem(mount, unix.FAN_REPORT_DFID_NAME_TARGET, unix.FAN_MODIFY|unix.FAN_DELETE|unix.FAN_ONDIR)
	if err == nil {
		l.start(events, l.handleByHandle)
	}
}

func (l *Log) handleByHandle(event unix.FanotifyEventMetadata, records []byte) {
	subject := subjectOf(records)
	switch {
	case event.Mask&unix.FAN_Q_OVERFLOW != 0:
		l.forgetAll()
	case event.Mask&unix.FAN_DELETE != 0:
		l.addRemoval(subject.self, subject.name)
	case subject.name == "memory.max":
		l.addLimitWrite(subject.parent, Write{At: time.Now(), Writer: identify(os.DirFS("/proc"), int(event.Pid))})
	}
}

// eventSubject is the file or the directory that an event is about.
type eventSubject struct {
	parent, self handle
	name         string
}

// recordHeader is the kernel's fanotify_event_info_fid, up to the bytes of the handle.
type recordHeader struct {
	Type         uint8
	_            uint8
	Length       uint16
	_            [2]int32
	HandleLength uint32
	_            int32
}

// subjectOf decodes the records that follow an event's metadata.
func subjectOf(records []byte) eventSubject {
	var subject eventSubject
	for {
		var header recordHeader
		headerLength, err := binary.Decode(records, binary.NativeEndian, &header)
		if err != nil {
			return subject
		}
		body := records[headerLength:header.Length]
		records = records[header.Length:]
		id := handle(body[:header.HandleLength])
		switch header.Type {
		case unix.FAN_EVENT_INFO_TYPE_FID:
			subject.self = id
		case unix.FAN_EVENT_INFO_TYPE_DFID_NAME:
			name, _, _ := bytes.Cut(body[header.HandleLength:], []byte{0})
			subject.parent = id
			subject.name = string(name)
		}
	}
}
