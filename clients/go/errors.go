package laterq

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"
)

// An Error is a call to the server that failed. An argument that cannot be sent at all gives a
// plain error instead.
type Error struct {
	// Status is 0 if no answer came. The request may then have been applied or not.
	Status int
	// Code is such as "not_found". It is empty unless laterq itself answered.
	Code   string
	Detail string
	// RetryAfter is how long the answer asked to wait before another try.
	RetryAfter time.Duration

	cause error
}

func (e *Error) Error() string { return "laterq: " + e.Detail }

func (e *Error) Unwrap() error { return e.cause }

// Retryable reports whether the same call may succeed later.
func (e *Error) Retryable() bool {
	var untrusted *tls.CertificateVerificationError
	return slices.Contains([]int{0, 429, 502, 503, 504, 507}, e.Status) && !errors.As(e.cause, &untrusted)
}

func noAnswer(from string, cause error) *Error {
	return &Error{Detail: fmt.Sprintf("no answer from %s: %v", from, cause), cause: cause}
}

// failedWith reports whether err is an [Error] that passes the test.
func failedWith(err error, test func(*Error) bool) bool {
	var failure *Error
	return errors.As(err, &failure) && test(failure)
}
