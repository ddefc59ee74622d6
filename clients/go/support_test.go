package laterq_test

import (
	"iter"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
)

// must panics, which fails the test, since a function with two results cannot stand beside t.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func failsWith(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func collect[T any](entries iter.Seq2[T, error]) []T {
	var all []T
	for entry, err := range entries {
		all = append(all, must(entry, err))
	}
	return all
}

// run gives what a command prints, which must succeed. LATERQ names the checkout in it.
func run(t *testing.T, folder string, arguments ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), arguments[0], arguments[1:]...)
	command.Dir = folder
	command.Env = append(command.Environ(), "LATERQ="+must(os.Getwd())+"/../..")
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", arguments, err, output)
	}
	return string(output)
}
