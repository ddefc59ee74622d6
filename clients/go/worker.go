package laterq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	pollWait = 20 * time.Second
	// Closing a poll whose answer is on its way would cost those messages a lease and an attempt.
	lastPollGrace = 500 * time.Millisecond
	// A server that is shutting down answers every poll at once, and empty.
	shortestEmptyPoll = 200 * time.Millisecond
)

// A Handler processes one message. Returning nil acks it, and an error or a panic nacks it; see
// also [Snooze] and [Reject]. Delivery is at least once, so make a handler safe to repeat.
//
// Its context does not end with a drain. It ends with the cause [ErrLeaseLost] if the worker learns
// that the delivery is over.
type Handler func(ctx context.Context, delivery Delivery) error

// ErrLeaseLost means that the message may be with another consumer.
var ErrLeaseLost = errors.New("laterq: the lease is lost")

// Snooze returns the error by which a handler gets the message again after the delay, with no
// attempt spent.
func Snooze(delay time.Duration) error { return snoozed(delay) }

// Reject returns the error by which a handler makes the message a dead letter at once.
func Reject(reason error) error { return rejected{reason} }

type snoozed time.Duration

func (s snoozed) Error() string { return "snoozed for " + time.Duration(s).String() }

type rejected struct{ reason error }

func (r rejected) Error() string { return fmt.Sprint(r.reason) }
func (r rejected) Unwrap() error { return r.reason }

// WorkerOptions are the settings of a [Worker]. A zero field takes its default.
type WorkerOptions struct {
	// Concurrency is how many messages the worker holds at most. The default is 10.
	Concurrency int
	// Lease is how soon a message is retried after a crash. The default is 30 seconds.
	Lease time.Duration
	// Logger is slog.Default() by default.
	Logger *slog.Logger
}

// A Worker receives a group's messages, runs a handler on each, and keeps their leases alive.
type Worker struct {
	client       *Client
	topic, group string
	handler      Handler
	concurrency  int
	lease        time.Duration
	log          *slog.Logger

	running  atomic.Bool
	handlers sync.WaitGroup
	acks     gatherer[Settled]
	// freed signals that held has shrunk.
	freed chan struct{}

	mutex sync.Mutex
	// held has, by receipt, what ends the handler's context of each unsettled message.
	held    map[string]context.CancelCauseFunc
	failure error
}

// Worker returns a worker for the group. It does nothing before [Worker.Run].
func (c *Client) Worker(topic, group string, handler Handler, options WorkerOptions) *Worker {
	return &Worker{
		client: c, topic: topic, group: group, handler: handler,
		concurrency: cmp.Or(options.Concurrency, 10),
		lease:       cmp.Or(options.Lease, 30*time.Second),
		log:         cmp.Or(options.Logger, slog.Default()).With("topic", topic, "group", group),
		freed:       make(chan struct{}, 1),
		held:        map[string]context.CancelCauseFunc{},
	}
}

// Run works until the context ends. It then drains: it stops receiving, and returns nil once the
// running handlers have ended and are settled.
//
// It returns a refusal of its first request, such as of the token, and outlasts every later failure.
func (w *Worker) Run(ctx context.Context) error {
	switch {
	case w.handler == nil:
		return errors.New("laterq: handler: it is nil")
	case w.concurrency < 0:
		return errors.New("laterq: Concurrency: it is negative")
	case w.lease < time.Millisecond || w.lease > 12*time.Hour:
		return fmt.Errorf("laterq: Lease: %v is out of range; give 1 ms to 12 hours", w.lease)
	case w.running.Swap(true):
		return errors.New("laterq: the worker is running already")
	}
	defer w.running.Store(false)

	draining, drained := context.WithCancel(context.WithoutCancel(ctx))
	defer drained()
	go w.extendLeases(draining)
	defer w.handlers.Wait()
	return w.receive(ctx)
}

// Failure returns why the last receive failed, or nil while the worker can work.
func (w *Worker) Failure() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.failure
}

func (w *Worker) receive(ctx context.Context) error {
	polling, endPoll := context.WithCancel(context.WithoutCancel(ctx))
	defer endPoll()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastPollGrace, endPoll) })()

	var pauses backoff
	// A poll that does not wait shows at once whether the worker can work.
	var wait time.Duration
	for first := true; ; first = false {
		free := w.awaitRoom(ctx)
		if ctx.Err() != nil {
			return nil
		}
		started := time.Now()
		options := ReceiveOptions{Max: min(free, mostEntries), Wait: wait, Lease: w.lease}
		// With a retry time, a long poll on a node that hangs is given up soon after its wait.
		deliveries, err := w.client.receive(polling, w.topic, w.group, options, wait)
		if err != nil && polling.Err() != nil {
			return nil
		}
		w.setFailure(err)
		if err != nil {
			if first && !failedWith(err, mayPassAtStart) {
				return err
			}
			wait = 0
			sleep(ctx, pauses.next(err))
			continue
		}
		for _, delivery := range deliveries {
			w.start(context.WithoutCancel(ctx), delivery)
		}
		if len(deliveries) == 0 && wait > 0 {
			sleep(ctx, shortestEmptyPoll-time.Since(started))
		}
		pauses, wait = backoff{}, pollWait
	}
}

func (w *Worker) awaitRoom(ctx context.Context) int {
	for {
		w.mutex.Lock()
		free := w.concurrency - len(w.held)
		w.mutex.Unlock()
		if free > 0 {
			return free
		}
		select {
		case <-w.freed:
		case <-ctx.Done():
			return 0
		}
	}
}

func (w *Worker) setFailure(err error) {
	w.mutex.Lock()
	earlier := w.failure
	w.failure = err
	w.mutex.Unlock()
	if err == nil && earlier != nil {
		w.log.Info("laterq: receiving again")
	} else if err != nil && (earlier == nil || earlier.Error() != err.Error()) {
		w.log.Warn("laterq: cannot receive", "error", err)
	}
}

func (w *Worker) start(ctx context.Context, delivery Delivery) {
	handling, end := context.WithCancelCause(ctx)
	w.mutex.Lock()
	w.held[delivery.Receipt] = end
	w.mutex.Unlock()
	w.handlers.Add(1)
	go func() {
		defer w.handlers.Done()
		result := w.handle(handling, delivery)
		end(nil)
		if settled, err := w.settle(ctx, delivery, result); err != nil {
			w.log.Warn("laterq: cannot settle; the lease will run out", "id", delivery.ID, "error", err)
		} else if len(settled.Stale) > 0 {
			w.log.Warn("laterq: the delivery was over before it was settled", "id", delivery.ID)
		}
		w.mutex.Lock()
		delete(w.held, delivery.Receipt)
		w.mutex.Unlock()
		select {
		case w.freed <- struct{}{}:
		default:
		}
	}()
}

// handle gives the handler a goroutine of its own, since runtime.Goexit cannot be recovered from.
func (w *Worker) handle(ctx context.Context, delivery Delivery) error {
	result := make(chan error)
	go func() {
		err := errors.New("the handler ended its goroutine")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
			result <- err
		}()
		err = w.handler(ctx, delivery)
	}()
	return <-result
}

func (w *Worker) settle(ctx context.Context, delivery Delivery, result error) (Settled, error) {
	if result == nil {
		acks := w.client.acks(groupRoute(w.topic, w.group), retryPolicy{w.lease, mayPassOnReceipts})
		return w.acks.do(ctx, w.client, acks, delivery.Receipt)
	}
	receipts := []string{delivery.Receipt}
	var delay snoozed
	if errors.As(result, &delay) {
		settled, err := w.persist(ctx, "snooze", receipts, fields{"delay": time.Duration(delay)}, w.lease)
		if !failedWith(err, func(e *Error) bool { return e.Status == 400 }) {
			return settled, err
		}
		// The refusal of a bad delay is best seen on the message.
		result = err
	}
	w.log.Error("laterq: the handler failed", "id", delivery.ID, "attempt", delivery.Attempt, "error", result)
	// It is cut to well within what the server keeps. fmt survives an Error method that panics.
	text := strings.ToValidUTF8(fmt.Sprintf("%.4000v", result), "\uFFFD")
	return w.persist(ctx, "nack", receipts, NackOptions{Error: text, Dead: errors.As(result, new(rejected))}, w.lease)
}

func (w *Worker) extendLeases(ctx context.Context) {
	period := w.lease / 3
	for sleep(ctx, period) {
		w.mutex.Lock()
		held := maps.Clone(w.held)
		w.mutex.Unlock()
		for receipts := range slices.Chunk(slices.Collect(maps.Keys(held)), mostEntries) {
			// A call on a dead connection must hold up no later one.
			go func() {
				extended, err := w.persist(ctx, "extend", receipts, fields{"lease": w.lease}, period)
				if err != nil && ctx.Err() == nil {
					w.log.Warn("laterq: cannot extend leases", "error", err)
				}
				for _, receipt := range extended.Stale {
					if end := held[receipt]; end != nil {
						end(ErrLeaseLost)
					}
				}
			}()
		}
	}
}

func (w *Worker) persist(
	ctx context.Context, action string, receipts []string, options any, retryFor time.Duration,
) (Settled, error) {
	return persist(ctx, retryPolicy{retryFor, mayPassOnReceipts}, func() (Settled, error) {
		return w.client.settle(ctx, groupRoute(w.topic, w.group).join(action), receipts, options, retryFor)
	})
}

// mayPassAtStart counts only laterq's own word, or a bad certificate, as a refusal. A proxy may
// answer 404 while the server behind it restarts.
func mayPassAtStart(e *Error) bool {
	return e.Retryable() || e.Status >= 500 || e.Status == 409 || (e.Status != 0 && e.Code == "")
}

// mayPassOnReceipts allows for a token that is refused for a moment.
func mayPassOnReceipts(e *Error) bool {
	return e.Code == "" || (e.Status != 400 && e.Status != 404 && e.Status != 413)
}
