package laterq_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"laterq/laterqtest"
)

func TestTheSharedScenariosPass(t *testing.T) {
	t.Parallel()
	driver := filepath.Join(t.TempDir(), "driver")
	run(t, ".", "go", "build", "-buildvcs=false", "-o", driver, "./internal/driver")
	run(t, ".", "python3", "-B", "../scenarios/run.py", "--", driver)
}

// pageTests stands before the examples that are not whole files, and tries them.
const pageTests = `package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"laterq"
	"laterq/laterqtest"
)

func TestPostpone(t *testing.T) {
	if err := postpone(t.Context(), laterqtest.Start(t).Client, "acme"); err != nil {
		t.Fatal(err)
	}
}

func TestOrderHook(t *testing.T) {
	const secret = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz"
	handled := make(chan struct{}, 8)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		orderHook(secret)(w, r)
		handled <- struct{}{}
	}))
	defer hook.Close()
	client := laterqtest.Start(t, "--webhook-hosts", "127.0.0.1").Client
	settings := laterq.GroupSettings{Webhook: &laterq.WebhookSettings{URL: hook.URL, Secret: secret}}
	if _, err := client.PutGroup(t.Context(), "orders", "shop", settings); err != nil {
		t.Fatal(err)
	}
	if _, err := client.Send(t.Context(), "orders", laterq.Message{Body: "A-1001"}); err != nil {
		t.Fatal(err)
	}
	<-handled
}
`

func TestThePageRunsInAModuleOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	page := string(must(os.ReadFile("../../docs/guides/go-client.md")))
	page = strings.ReplaceAll(page, "http://127.0.0.1:7460", laterqtest.Start(t).URL)
	blocks := map[string][]string{}
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		blocks[block[1]] = append(blocks[block[1]], block[2])
	}

	module := t.TempDir()
	files := map[string]string{"main.go": blocks["go"][0], "main_test.go": pageTests + "\n" + strings.Join(blocks["go"][1:], "\n")}
	for name, text := range files {
		same(t, os.WriteFile(filepath.Join(module, name), []byte(text), 0o600), nil)
	}
	run(t, module, "go", "mod", "init", "shop")
	run(t, module, "sh", "-ec", strings.Join(blocks["sh"], ""))
	same(t, run(t, module, "go", "run", "."), "paid in time: true\n")
	same(t, run(t, module, "gofmt", "-l", "."), "")
	run(t, module, "go", "mod", "tidy")
	tested := run(t, module, "go", "test", "-v")
	for _, line := range []string{"timed out: A-1001", "moved: 1", "--- PASS: TestAnUnpaidOrderIsClosed"} {
		if !strings.Contains(tested, line) {
			t.Errorf("no %q in:\n%s", line, tested)
		}
	}
}
