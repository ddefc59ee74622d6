// Package laterqtest starts a real laterq server, with a test clock, for the length of a test.
package laterqtest

import (
	"bufio"
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"laterq"
)

const startTimeout = time.Minute

// A Server is a laterq process on a free port and an empty folder.
type Server struct {
	URL string
	// Client has no token.
	Client *laterq.Client

	test testing.TB
}

// Start runs `laterq serve` with these further flags until the test ends. The program is the one
// that LATERQ_BINARY names, or else laterq on the PATH.
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	arguments := []string{"serve", "--test-clock", "--listen", "127.0.0.1:0", "--data", t.TempDir()}
	command := exec.Command(cmp.Or(os.Getenv("LATERQ_BINARY"), "laterq"), append(arguments, flags...)...)
	// A LATERQ_STORE in the developer's shell must not point a test at real data.
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LATERQ_") })
	var log bytes.Buffer
	command.Stderr = &log
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		t.Fatalf("cannot start laterq; put it on the PATH, or name it in LATERQ_BINARY: %v", err)
	}
	stop := sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	t.Cleanup(stop)
	defer time.AfterFunc(startTimeout, stop).Stop()

	line, _ := bufio.NewReader(output).ReadString('\n')
	url, listens := strings.CutPrefix(strings.TrimSpace(line), "laterq listening on ")
	if !listens {
		stop()
		t.Fatalf("laterq did not start:\n%s%s", line, &log)
	}
	client, err := laterq.New(url, laterq.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return &Server{URL: url, Client: client, test: t}
}

// Advance moves the server's clock, so that what it passes is due.
func (s *Server) Advance(by time.Duration) {
	s.test.Helper()
	if _, err := s.Client.AdvanceClock(s.test.Context(), by); err != nil {
		s.test.Fatal(err)
	}
}
