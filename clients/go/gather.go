package laterq

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// mostEntries is what a server takes in one array by default.
	mostEntries = 1000
	batchBytes  = 1 << 20
)

// A gatherer lets concurrent calls share requests. Each kind of call has one request under way at a
// time, so a batch grows with the load and needs no timer.
type gatherer[R any] struct {
	mutex sync.Mutex
	// queues has an entry, by batching.name, for as long as a goroutine is emptying it.
	queues map[string][]*waiting[R]
}

// batching describes one kind of call.
type batching[R any] struct {
	// name is equal for calls that can share a request.
	name  string
	retry retryPolicy
	// distinct keeps equal entries apart, where the server would answer them as one.
	distinct bool
	// post returns one result for each entry.
	post func(ctx context.Context, entries []string) ([]R, error)
}

type waiting[R any] struct {
	entry string
	// ctx ends when the caller has its answer, or has left.
	ctx    context.Context
	finish context.CancelFunc
	// deadline is when the last repeat may start.
	deadline time.Time
	answer   chan outcome[R]
	// failure is that of the latest try.
	failure atomic.Pointer[error]
}

type outcome[R any] struct {
	result R
	err    error
}

func (g *gatherer[R]) do(ctx context.Context, c *Client, kind batching[R], entry string) (R, error) {
	ctx, finish := context.WithTimeout(ctx, kind.retry.duration+c.http.timeout)
	defer finish()
	call := &waiting[R]{
		entry: entry, ctx: ctx, finish: finish,
		deadline: time.Now().Add(kind.retry.duration), answer: make(chan outcome[R], 1),
	}

	g.mutex.Lock()
	if g.queues == nil {
		g.queues = map[string][]*waiting[R]{}
	}
	queue, busy := g.queues[kind.name]
	// While the server is away, callers that gave up would pile up here.
	for len(queue) > 0 && queue[0].isOver() {
		queue = queue[1:]
	}
	g.queues[kind.name] = append(queue, call)
	g.mutex.Unlock()
	if !busy {
		go func() {
			for batch := g.take(kind); batch != nil; batch = g.take(kind) {
				kind.deliver(batch)
			}
		}()
	}

	<-ctx.Done()
	select {
	case answer := <-call.answer:
		return answer.result, answer.err
	default:
		var none R
		cause := ctx.Err()
		if failure := call.failure.Load(); failure != nil {
			cause = errors.Join(cause, *failure)
		}
		return none, noAnswer("the server", cause)
	}
}

// take removes the next batch from its queue, or else the empty queue itself.
func (g *gatherer[R]) take(kind batching[R]) []*waiting[R] {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	queue := g.queues[kind.name]
	if len(queue) == 0 {
		delete(g.queues, kind.name)
		return nil
	}
	count, size, seen := 0, 0, map[string]bool{}
	for _, call := range queue[:min(len(queue), mostEntries)] {
		size += len(call.entry) + 1
		if count > 0 && (size >= batchBytes || kind.distinct && seen[call.entry]) {
			break
		}
		if count++; kind.distinct {
			seen[call.entry] = true
		}
	}
	batch := slices.Clone(queue[:count])
	clear(queue[:count])
	g.queues[kind.name] = queue[count:]
	return batch
}

// deliver answers each call of the batch whose caller still waits.
func (kind batching[R]) deliver(batch []*waiting[R]) {
	// A dead connection or a long pause must not hold up later calls once all callers have left.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func(callers []*waiting[R]) {
		for _, call := range callers {
			<-call.ctx.Done()
		}
		cancel()
	}(slices.Clone(batch))

	var pauses backoff
	for {
		if batch = slices.DeleteFunc(batch, (*waiting[R]).isOver); len(batch) == 0 {
			return
		}
		entries := make([]string, len(batch))
		for i, call := range batch {
			entries[i] = call.entry
		}
		results, err := kind.post(ctx, entries)
		if err == nil {
			for i, call := range batch {
				call.end(outcome[R]{result: results[i]})
			}
			return
		}
		if len(batch) > 1 && failedWith(err, func(e *Error) bool { return e.Status == 400 || e.Status == 413 }) {
			// Nothing was changed, and the fault may be one entry's.
			kind.deliver(batch[:len(batch)/2])
			kind.deliver(batch[len(batch)/2:])
			return
		}
		pause := pauses.next(err)
		for _, call := range batch {
			if call.isOver() {
				continue
			}
			if call.failure.Store(&err); kind.retry.allows(err, call.deadline) {
				pause = min(pause, time.Until(call.deadline))
			} else {
				call.end(outcome[R]{err: err})
			}
		}
		sleep(ctx, pause)
	}
}

func (w *waiting[R]) isOver() bool { return w.ctx.Err() != nil }

func (w *waiting[R]) end(answer outcome[R]) {
	w.answer <- answer
	w.finish()
}
