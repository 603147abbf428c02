package client

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"client/process"
	"client/process/processconnect"
	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
)

type eventStream[T any] interface {
	Receive() bool
	Msg() T
	Err() error
}

type outcome struct {
	stdout, stderr, pty string
	end                 *process.ProcessEvent_EndEvent
}

func finish[T interface{ GetEvent() *process.ProcessEvent }](s eventStream[T]) (o outcome, _ error) {
	for s.Receive() {
		event := s.Msg().GetEvent()
		o.stdout += string(event.GetData().GetStdout())
		o.stderr += string(event.GetData().GetStderr())
		o.pty += string(event.GetData().GetPty())
		o.end = event.GetEnd()
	}
	return o, s.Err()
}

func shell(line string) *connect.Request[process.StartRequest] {
	config := &process.ProcessConfig{Cmd: "/bin/sh", Args: []string{"-c", line}}
	return connect.NewRequest(&process.StartRequest{Process: config})
}

func start(
	t *testing.T, request *connect.Request[process.StartRequest],
) (*connect.ServerStreamForClient[process.StartResponse], *process.ProcessSelector) {
	stream := must(processes.Start(t.Context(), request))
	if !stream.Receive() {
		t.Fatal(stream.Err())
	}
	return stream, byPid(stream.Msg().GetEvent().GetStart().GetPid())
}

func byPid(pid uint32) *process.ProcessSelector {
	return &process.ProcessSelector{Selector: &process.ProcessSelector_Pid{Pid: pid}}
}

func stdin(data []byte) *process.ProcessInput {
	return &process.ProcessInput{Input: &process.ProcessInput_Stdin{Stdin: data}}
}

func TestRun(t *testing.T) {
	request := shell(`whoami; pwd; printf "$A" >&2; exit 42`)
	request.Msg.Process.Cwd = &directory
	request.Msg.Process.Envs = map[string]string{"A": "雪", "EMPTY": ""}
	stream, _ := start(t, request)
	same(t, stream.ResponseHeader().Get("Content-Type"), "application/connect+proto")
	got := must(finish(stream))
	same(t, []string{got.stdout, got.stderr}, []string{user + "\n" + directory + "\n", "雪"})
	same(t, []any{got.end.GetExitCode(), got.end.Exited}, []any{int32(42), true})
	same(t, []string{got.end.Status, got.end.GetError()}, []string{"exit status 42", "exit status 42"})
}

func TestInput(t *testing.T) {
	stream, pid := start(t, shell("cat"))
	data := bytes.Repeat([]byte{0, 0xff, '\n'}, 5000)
	must(processes.SendInput(t.Context(), connect.NewRequest(
		&process.SendInputRequest{Process: pid, Input: stdin(data)})))

	input := processes.StreamInput(t.Context())
	for _, message := range []*process.StreamInputRequest{
		{Event: &process.StreamInputRequest_Start{
			Start: &process.StreamInputRequest_StartEvent{Process: pid}}},
		{Event: &process.StreamInputRequest_Keepalive{
			Keepalive: &process.StreamInputRequest_KeepAlive{}}},
		{Event: &process.StreamInputRequest_Data{
			Data: &process.StreamInputRequest_DataEvent{Input: stdin([]byte("streamed"))}}},
	} {
		same(t, input.Send(message), nil)
	}
	must(input.CloseAndReceive())

	must(processes.CloseStdin(t.Context(), connect.NewRequest(&process.CloseStdinRequest{Process: pid})))
	got := must(finish(stream))
	same(t, got.stdout, string(data)+"streamed")
	same(t, got.end.Status, "exit status 0")
}

func TestListConnectAndSignalByTag(t *testing.T) {
	request := shell("exec sleep 300")
	request.Msg.Tag = proto.String("sleeper")
	first, pid := start(t, request)
	listed := must(processes.List(t.Context(), connect.NewRequest(&process.ListRequest{}))).Msg
	want := &process.ProcessInfo{Config: request.Msg.Process, Pid: pid.GetPid(), Tag: request.Msg.Tag}
	if !proto.Equal(listed, &process.ListResponse{Processes: []*process.ProcessInfo{want}}) {
		t.Fatal(listed)
	}

	tag := &process.ProcessSelector{Selector: &process.ProcessSelector_Tag{Tag: "sleeper"}}
	second := must(processes.Connect(t.Context(), connect.NewRequest(&process.ConnectRequest{Process: tag})))
	same(t, second.Receive(), true)
	must(processes.SendSignal(t.Context(), connect.NewRequest(
		&process.SendSignalRequest{Process: tag, Signal: process.Signal_SIGNAL_SIGTERM})))
	for _, got := range []outcome{must(finish(first)), must(finish(second))} {
		same(t, []any{got.end.GetExitCode(), got.end.Status}, []any{int32(-1), "signal: terminated"})
	}
}

func TestTerminal(t *testing.T) {
	request := shell("read line; stty size")
	request.Msg.Pty = &process.PTY{Size: &process.PTY_Size{Cols: 80, Rows: 24}}
	stream, pid := start(t, request)
	larger := &process.PTY{Size: &process.PTY_Size{Cols: 132, Rows: 50}}
	must(processes.Update(t.Context(), connect.NewRequest(&process.UpdateRequest{Process: pid, Pty: larger})))
	typed := &process.ProcessInput{Input: &process.ProcessInput_Pty{Pty: []byte("go\n")}}
	must(processes.SendInput(t.Context(), connect.NewRequest(&process.SendInputRequest{Process: pid, Input: typed})))
	same(t, must(finish(stream)).pty, "go\r\n50 132\r\n")
}

func TestExtensions(t *testing.T) {
	request := shell("exec sleep 300")
	request.Msg.TimeoutMs = 50
	request.Header().Set("X-Envd-Extensions", "1")
	stream, _ := start(t, request)
	end := must(finish(stream)).end
	same(t, []any{end.TimedOut, end.Signal, end.Usage.WallMicros > 0}, []any{true, int32(9), true})
}

func TestCompressedRequests(t *testing.T) {
	compressing := processconnect.NewProcessClient(web, baseURL, connect.WithSendGzip())
	word := strings.Repeat("x", 5000)
	same(t, must(finish(must(compressing.Start(t.Context(), shell("printf "+word))))).stdout, word)
	must(compressing.List(t.Context(), connect.NewRequest(&process.ListRequest{})))
}

func TestCommandFailures(t *testing.T) {
	missing := shell("true")
	missing.Msg.Process.Cwd = proto.String(directory + "/missing")
	failsWith(t, connect.CodeInvalidArgument, errorOf(finish(must(processes.Start(t.Context(), missing)))))

	slow := shell("exec sleep 300")
	slow.Header().Set("Connect-Timeout-Ms", "50")
	failsWith(t, connect.CodeDeadlineExceeded, errorOf(finish(must(processes.Start(t.Context(), slow)))))

	kill := &process.SendSignalRequest{Process: byPid(1<<22 + 1), Signal: process.Signal_SIGNAL_SIGKILL}
	failsWith(t, connect.CodeNotFound, errorOf(processes.SendSignal(t.Context(), connect.NewRequest(kill))))

	unauthenticated := processconnect.NewProcessClient(&http.Client{Transport: credentials{"wrong", user}}, baseURL)
	failsWith(t, connect.CodeUnauthenticated, errorOf(finish(must(unauthenticated.Start(t.Context(), shell("true"))))))
}
