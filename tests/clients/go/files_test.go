package client

import (
	"bytes"
	"io"
	"mime/multipart"
	"net/url"
	"os"
	"testing"
	"time"

	"client/filesystem"
	"connectrpc.com/connect"
)

func TestUploadStatAndDownload(t *testing.T) {
	path := directory + "/a b+雪.txt"
	address := baseURL + "/files?" + url.Values{"path": {path}, "username": {user}}.Encode()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	must(must(form.CreateFormFile("file", "bare.txt")).Write([]byte("twelve bytes")))
	same(t, form.Close(), nil)
	same(t, must(web.Post(address, form.FormDataContentType(), &body)).StatusCode, 200)
	same(t, string(must(io.ReadAll(must(web.Get(address)).Body))), "twelve bytes")

	modified := time.Unix(1_700_000_000, 123_456_789).UTC()
	same(t, os.Chtimes(path, modified, modified), nil)
	entry := must(files.Stat(t.Context(), connect.NewRequest(&filesystem.StatRequest{Path: path}))).Msg.Entry
	same(t, []string{entry.Name, entry.Path, entry.Owner}, []string{"a b+雪.txt", path, user})
	same(t, []any{entry.Type, entry.Size, entry.Mode, entry.Permissions},
		[]any{filesystem.FileType_FILE_TYPE_FILE, int64(12), uint32(0o644), "-rw-r--r--"})
	same(t, entry.ModifiedTime.AsTime(), modified)
}

func TestDirectories(t *testing.T) {
	makeDir := connect.NewRequest(&filesystem.MakeDirRequest{Path: directory + "/a/b"})
	same(t, must(files.MakeDir(t.Context(), makeDir)).Msg.Entry.Permissions, "drwxr-xr-x")
	failsWith(t, connect.CodeAlreadyExists, errorOf(files.MakeDir(t.Context(), makeDir)))

	move := connect.NewRequest(&filesystem.MoveRequest{Source: directory + "/a", Destination: directory + "/c"})
	same(t, must(files.Move(t.Context(), move)).Msg.Entry.Name, "c")
	failsWith(t, connect.CodeNotFound, errorOf(files.Move(t.Context(), move)))

	// Go refuses a whole message if one of its strings is not UTF-8.
	same(t, os.Symlink("nowhere", directory+"/caf\xe9"), nil)
	var names []string
	list := connect.NewRequest(&filesystem.ListDirRequest{Path: directory, Depth: 2})
	for _, entry := range must(files.ListDir(t.Context(), list)).Msg.Entries {
		names = append(names, entry.Name)
	}
	same(t, names, []string{"c", "b", "caf\ufffd"})

	must(files.Remove(t.Context(), connect.NewRequest(&filesystem.RemoveRequest{Path: directory + "/c"})))
	stat := connect.NewRequest(&filesystem.StatRequest{Path: directory + "/c"})
	failsWith(t, connect.CodeNotFound, errorOf(files.Stat(t.Context(), stat)))
}

func TestWatches(t *testing.T) {
	id := must(files.CreateWatcher(t.Context(), connect.NewRequest(
		&filesystem.CreateWatcherRequest{Path: directory}))).Msg.WatcherId
	stream := must(files.WatchDir(t.Context(), connect.NewRequest(
		&filesystem.WatchDirRequest{Path: directory, IncludeEntry: true})))
	same(t, stream.Receive() && stream.Msg().GetStart() != nil, true)

	same(t, os.Mkdir(directory+"/new", 0o755), nil)
	same(t, stream.Receive(), true)
	event := stream.Msg().GetFilesystem()
	same(t, []any{event.Name, event.Type, event.Entry.Path},
		[]any{"new", filesystem.EventType_EVENT_TYPE_CREATE, directory + "/new"})

	poll := connect.NewRequest(&filesystem.GetWatcherEventsRequest{WatcherId: id})
	var events []*filesystem.FilesystemEvent
	for ; len(events) == 0; time.Sleep(10 * time.Millisecond) {
		events = must(files.GetWatcherEvents(t.Context(), poll)).Msg.Events
	}
	same(t, []any{len(events), events[0].Name, events[0].Entry == nil}, []any{1, "new", true})
	must(files.RemoveWatcher(t.Context(), connect.NewRequest(&filesystem.RemoveWatcherRequest{WatcherId: id})))
	failsWith(t, connect.CodeNotFound, errorOf(files.GetWatcherEvents(t.Context(), poll)))
}
