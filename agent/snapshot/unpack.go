package snapshot

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Snapshots come from strangers. Nothing is written to disk, and these bound the memory and the time.
const (
	maxUnpacked = 256 << 20
	maxFiles    = 200_000
	maxDepth    = 32
	// maxCgroupFile is far above memory.stat, the largest of them.
	maxCgroupFile = 64 << 10
)

// unpacker collects the files that a snapshot needs.
type unpacker struct {
	root  *tree
	files int
	bytes int64
}

// add takes one entry. content is read only if the file is needed.
func (u *unpacker) add(name string, info fs.FileInfo, content func() (io.ReadCloser, error)) error {
	cleaned := path.Clean(name)
	parts := strings.Split(cleaned, "/")
	u.bytes += min(info.Size(), maxUnpacked+1)
	switch {
	case !fs.ValidPath(cleaned):
		return fmt.Errorf("%.200q leads out of the snapshot", name)
	case !info.IsDir() && !info.Mode().IsRegular():
		return fmt.Errorf("%.200q is a link or a special file, and a snapshot has only plain files", name)
	case len(parts) > maxDepth:
		return fmt.Errorf("%.200q is nested more than %d deep", name, maxDepth)
	case u.bytes > maxUnpacked:
		return fmt.Errorf("it unpacks to more than %d MiB", maxUnpacked>>20)
	case cleaned == ".":
		return nil
	case info.IsDir():
		_, err := u.dir(parts)
		return err
	}
	u.files++
	dir, err := u.dir(parts[:len(parts)-1])
	if err != nil {
		return err
	}
	return keep(dir, cleaned, info.Size(), content)
}

// dir returns a directory, and makes those that the archive only implies.
func (u *unpacker) dir(parts []string) (*tree, error) {
	dir := u.root
	for _, part := range parts {
		if child := dir.children[part]; child == nil || !child.IsDir() {
			name := strings.Clone(part)
			dir.children[name] = newDir(name)
			u.files++
		}
		dir = dir.children[part]
	}
	if u.files > maxFiles {
		return nil, fmt.Errorf("it has more than %d files", maxFiles)
	}
	return dir, nil
}

func keep(dir *tree, name string, size int64, content func() (io.ReadCloser, error)) error {
	base := strings.Clone(path.Base(name))
	isOfCgroup := isCgroupFile(base)
	if !isOfCgroup && !isDocument(base) {
		return nil
	}
	if isOfCgroup && size > maxCgroupFile {
		return fmt.Errorf("%.200q is too large for a cgroup file", name)
	}
	reader, err := content()
	if err != nil {
		return err
	}
	defer reader.Close()
	data := make([]byte, size)
	if _, err := io.ReadFull(reader, data); err != nil {
		return fmt.Errorf("%.200q: %w", name, cutShort(err))
	}
	if data, err = toUTF8(data); err != nil {
		return fmt.Errorf("%.200q: %w", name, err)
	}
	dir.children[base] = &tree{name: base, data: data}
	return nil
}

func cutShort(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errors.New("the data is cut short; copy it again")
	}
	return err
}

func unpackDir(dir string) (*tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	u := &unpacker{root: newDir(".")}
	return u.root, fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if info.IsDir() {
			info = newDir(name)
		}
		return u.add(name, info, func() (io.ReadCloser, error) { return root.Open(name) })
	})
}

func unpackArchive(archive io.Reader) (*tree, error) {
	stream, err := decompress(bufio.NewReader(archive))
	if err != nil {
		return nil, err
	}
	// Headers and padding can be inflated too, so the stream is bounded as well as the files in it.
	bounded := &io.LimitedReader{R: stream, N: maxUnpacked + maxFiles*(1<<10)}
	u := &unpacker{root: newDir(".")}
	err = u.addAll(tar.NewReader(bounded))
	if err == nil {
		// gzip's checksum comes after tar's end.
		_, err = io.Copy(io.Discard, bounded)
	}
	if bounded.N == 0 {
		return nil, fmt.Errorf("it unpacks to more than %d MiB", maxUnpacked>>20)
	}
	return u.root, cutShort(err)
}

func (u *unpacker) addAll(entries *tar.Reader) error {
	for {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		case header.Typeflag == tar.TypeLink:
			header.Typeflag = tar.TypeSymlink
		}
		if err := u.add(header.Name, header.FileInfo(), func() (io.ReadCloser, error) { return io.NopCloser(entries), nil }); err != nil {
			return err
		}
	}
}

func decompress(archive *bufio.Reader) (io.Reader, error) {
	const tarMagicAt = 257
	start, _ := archive.Peek(tarMagicAt + len("ustar"))
	switch {
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		stream, err := gzip.NewReader(archive)
		return stream, cutShort(err)
	case bytes.HasSuffix(start, []byte("ustar")):
		return archive, nil
	case bytes.HasPrefix(start, []byte("PK")):
		return nil, errors.New("it is a zip file: unpack it, and give the directory")
	case bytes.HasPrefix(start, []byte{0xff, 0xfe}):
		return nil, errors.New("it is UTF-16 text, not a .tar.gz: PowerShell's > damages binary output, so redirect with cmd.exe")
	default:
		return nil, errors.New("it is not a .tar.gz or a directory, such as `actuary snapshot` writes")
	}
}
