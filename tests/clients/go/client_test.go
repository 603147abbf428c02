// Package client checks the agent through connect-go, with the binary codec. The packages that it
// imports from "client/" are generated from rpc/spec by ../test_go.py.
package client

import (
	"errors"
	"net/http"
	"os"
	"reflect"
	"testing"

	"client/filesystem/filesystemconnect"
	"client/process/processconnect"
	"connectrpc.com/connect"
)

var (
	baseURL   = os.Getenv("SANDBOX_URL")
	user      = os.Getenv("SANDBOX_USER")
	directory = os.Getenv("SANDBOX_DIRECTORY")

	web       = &http.Client{Transport: credentials{os.Getenv("SANDBOX_TOKEN"), user}}
	processes = processconnect.NewProcessClient(web, baseURL)
	files     = filesystemconnect.NewFilesystemClient(web, baseURL)
)

type credentials struct{ token, user string }

func (c credentials) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Header.Set("X-Access-Token", c.token)
	request.SetBasicAuth(c.user, "")
	return http.DefaultTransport.RoundTrip(request)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func same(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, want %#v", got, want)
	}
}

func failsWith(t *testing.T, code connect.Code, err error) {
	t.Helper()
	if failure := new(connect.Error); !errors.As(err, &failure) || failure.Code() != code {
		t.Fatalf("got %v, want %v", err, code)
	}
}
