package laterq_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"laterq"
	"laterq/laterqtest"
)

var quiet = slog.New(slog.DiscardHandler)

type brokenError struct{ text *string }

func (e brokenError) Error() string { return *e.text }

func TestAnyFailureOfAHandlerCostsOnlyItsMessage(t *testing.T) {
	t.Parallel()
	client, ctx := laterqtest.Start(t).Client, t.Context()
	// By the text that the dead letter gets.
	failures := map[string]func() error{
		"panic: boom":         func() error { panic("boom") },
		"ended its goroutine": func() error { runtime.Goexit(); return nil },
		"bad \uFFFD byte":     func() error { return errors.New("bad \xff byte") },
		"PANIC=Error":         func() error { return brokenError{} },
		"context canceled":    func() error { return context.Canceled },
		"delay: ":             func() error { return laterq.Snooze(200 * 365 * 24 * time.Hour) },
		"wrapped: no order":   func() error { return fmt.Errorf("wrapped: %w", laterq.Reject(errors.New("no order"))) },
	}
	must(client.PutGroup(ctx, "t", "g", laterq.GroupSettings{MaxAttempts: 1}))
	for key := range failures {
		must(client.Send(ctx, "t", laterq.Message{Key: key}))
	}
	must(client.Send(ctx, "t", laterq.Message{}))

	running, stop := context.WithCancel(ctx)
	defer stop()
	handler := func(_ context.Context, delivery laterq.Delivery) error {
		if fail := failures[delivery.Key]; fail != nil {
			return fail()
		}
		stop()
		return nil
	}
	same(t, client.Worker("t", "g", handler, laterq.WorkerOptions{Concurrency: 1, Logger: quiet}).Run(running), nil)
	letters := collect(client.DeadLetters(ctx, "t", "g", laterq.DeadFilter{}))
	same(t, len(letters), len(failures))
	for _, letter := range letters {
		failsWith(t, errors.New(letter.Error), letter.Key)
		same(t, letter.Reason == "rejected", strings.HasPrefix(letter.Key, "wrapped"))
	}
}

func TestAHandlersContextEndsWithItsLeaseAndNotWithADrain(t *testing.T) {
	t.Parallel()
	client := laterqtest.Start(t).Client
	must(client.Send(t.Context(), "t", laterq.Message{}))
	running, stop := context.WithCancel(t.Context())
	defer stop()
	var cause error
	handler := func(ctx context.Context, delivery laterq.Delivery) error {
		stop()
		must(client.ForceCancel(t.Context(), "t", laterq.Selection{IDs: []string{delivery.ID}}))
		<-ctx.Done()
		cause = context.Cause(ctx)
		return nil
	}
	options := laterq.WorkerOptions{Concurrency: 1, Lease: time.Second, Logger: quiet}
	same(t, client.Worker("t", "g", handler, options).Run(running), nil)
	same(t, cause, laterq.ErrLeaseLost)
}

func TestAWorkerHoldsMoreMessagesThanOneRequestTakes(t *testing.T) {
	t.Parallel()
	const count = 1500
	client, ctx := laterqtest.Start(t).Client, t.Context()
	for range 2 {
		must(client.SendBatch(ctx, "t", make([]laterq.Message, count/2)))
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	var started atomic.Int64
	handler := func(context.Context, laterq.Delivery) error {
		if started.Add(1) == count {
			stop()
		}
		<-running.Done()
		return nil
	}
	same(t, client.Worker("t", "g", handler, laterq.WorkerOptions{Concurrency: count}).Run(running), nil)
	group := must(client.Group(ctx, "t", "g"))
	same(t, []int64{started.Load(), group.Ready, group.Leased, group.Retrying}, []int64{count, 0, 0, 0})
}

func TestAWorkerThatCannotWorkDoesNotStart(t *testing.T) {
	t.Parallel()
	client := laterqtest.Start(t).Client
	handler := func(context.Context, laterq.Delivery) error { return nil }
	for cause, worker := range map[string]*laterq.Worker{
		"handler: ":     client.Worker("t", "g", nil, laterq.WorkerOptions{}),
		"Concurrency: ": client.Worker("t", "g", handler, laterq.WorkerOptions{Concurrency: -1}),
		"Lease: ":       client.Worker("t", "g", handler, laterq.WorkerOptions{Lease: 30}),
		"group: ":       client.Worker("t", "a/b", handler, laterq.WorkerOptions{Logger: quiet}),
	} {
		failsWith(t, worker.Run(t.Context()), cause)
	}
}
