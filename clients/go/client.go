// Package laterq is the client for laterq, the delayed message broker.
//
// Make one [Client] and share it between goroutines. Producers use [Client.Send] and
// [Client.CancelKey], and consumers a [Worker] or [VerifyWebhook].
package laterq

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"time"
)

// Options are the settings of a [Client]. A zero field takes its default.
type Options struct {
	// Token is sent as a bearer token.
	Token string
	// TLS replaces the system's certificates, as for a private authority.
	TLS *tls.Config
	// Timeout bounds one request, beyond the wait of a receive. The default is 60 seconds.
	Timeout time.Duration
	// RetryFor is how long a send or a CancelKey is repeated. The default is 30 seconds, and a
	// negative value turns that off. Keep it below the topic's dedup window.
	RetryFor time.Duration
}

// A Client talks to one server, or to nodes that share a store. It is safe for concurrent use.
type Client struct {
	http  *transport
	retry retryPolicy

	sends       gatherer[Published]
	keyCancels  gatherer[bool]
	changes     gatherer[Report]
	settlements gatherer[Settled]
}

// New returns a client for one URL, or for several with commas between them. It does not connect.
func New(urls string, options Options) (*Client, error) {
	if options.Timeout < 0 {
		return nil, errors.New("laterq: Timeout: it is negative")
	}
	transport, err := newTransport(urls, options)
	if err != nil {
		return nil, err
	}
	retryFor := max(cmp.Or(options.RetryFor, 30*time.Second), 0)
	return &Client{http: transport, retry: retryPolicy{retryFor, (*Error).Retryable}}, nil
}

// Close closes the idle connections. A later call opens new ones.
func (c *Client) Close() { c.http.connections.CloseIdleConnections() }

// Readiness describes a server that can serve.
type Readiness struct {
	// Status is "ready", or "degraded" while there is a Refusal.
	Status     string `json:"status"`
	Version    string `json:"version"`
	Store      string `json:"store"`
	Durability string `json:"durability"`
	// Refusal says why the server refuses new messages. Consumers go on.
	Refusal string `json:"refusal"`
}

// Ready succeeds if the server can serve.
func (c *Client) Ready(ctx context.Context) (Readiness, error) {
	return call[Readiness](ctx, c, request{method: http.MethodGet, route: route{path: "readyz"}, expect: "store"})
}

// Now returns the server's time.
func (c *Client) Now(ctx context.Context) (time.Time, error) {
	return c.clock(ctx, http.MethodGet, nil)
}

// AdvanceClock moves the clock of a server started with --test-clock, and returns its new time.
func (c *Client) AdvanceClock(ctx context.Context, by time.Duration) (time.Time, error) {
	return c.clock(ctx, http.MethodPost, fields{"advance": by})
}

// SetClock sets the clock of a server started with --test-clock, and returns its new time.
func (c *Client) SetClock(ctx context.Context, to time.Time) (time.Time, error) {
	return c.clock(ctx, http.MethodPost, fields{"set": to})
}

func (c *Client) clock(ctx context.Context, method string, body any) (time.Time, error) {
	type clock struct{ Now time.Time }
	reply, err := call[clock](ctx, c, request{method: method, route: route{path: "v1/clock"}, body: body, expect: "now"})
	return reply.Now, err
}
