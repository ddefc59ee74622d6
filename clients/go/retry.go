package laterq

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
)

// A retryPolicy says for how long, and after which failures, a call is repeated.
type retryPolicy struct {
	duration time.Duration
	mayPass  func(*Error) bool
}

// allows reports whether a call that has just failed can be repeated before its deadline.
func (p retryPolicy) allows(err error, deadline time.Time) bool {
	return p.duration > 0 && failedWith(err, p.mayPass) && retryAfter(err) < time.Until(deadline)
}

// persist repeats try as the policy allows.
func persist[T any](ctx context.Context, policy retryPolicy, try func() (T, error)) (T, error) {
	deadline := time.Now().Add(policy.duration)
	var pauses backoff
	for {
		result, err := try()
		if err == nil || !policy.allows(err, deadline) {
			return result, err
		}
		if !sleep(ctx, min(pauses.next(err), time.Until(deadline))) {
			return result, errors.Join(ctx.Err(), err)
		}
	}
}

// A backoff gives pauses that double, and that differ between clients which failed together.
type backoff struct{ last time.Duration }

func (b *backoff) next(err error) time.Duration {
	b.last = min(max(2*b.last, firstPause), longestPause)
	return retryAfter(err) + b.last - rand.N(b.last/2)
}

func retryAfter(err error) time.Duration {
	var failure *Error
	if errors.As(err, &failure) {
		return failure.RetryAfter
	}
	return 0
}

// sleep returns false if the context ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
