package laterq

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
)

const (
	connectTimeout    = 5 * time.Second
	longestRetryAfter = time.Hour
	longestScan       = 24 * time.Hour
	// Far below the server's idle_timeout, so that no request meets a connection as it closes.
	idleTimeout = 30 * time.Second
)

type request struct {
	method string
	route  route
	query  url.Values
	// body is a json.RawMessage, or else goes through encode.
	body       any
	conditions []Condition
	// expect names a field without which the answer is not laterq's.
	expect string
	// held is how long the server may hold the request.
	held time.Duration
	// scans is set if the server goes through a whole backlog for it.
	scans bool
	// retryFor is how long the caller goes on repeating it.
	retryFor time.Duration
}

// call makes one request, and decodes its answer.
func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	var reply T
	err := c.http.do(ctx, r, &reply)
	return reply, err
}

// list yields the entries of every page. A page may be short, even empty, before the end.
func list[T any](ctx context.Context, c *Client, route route, field string, filter any) iter.Seq2[T, error] {
	type page struct {
		Messages, Topics, Schedules []T
		Next                        string
	}
	return func(yield func(T, error) bool) {
		var none T
		query, err := encodeQuery(filter)
		for err == nil {
			var reply page
			reply, err = call[page](ctx, c, request{method: http.MethodGet, route: route, query: query, expect: field})
			if err != nil {
				break
			}
			for _, entry := range append(append(reply.Messages, reply.Topics...), reply.Schedules...) {
				if !yield(entry, nil) {
					return
				}
			}
			if reply.Next == "" {
				return
			}
			query.Set("cursor", reply.Next)
		}
		yield(none, err)
	}
}

type transport struct {
	urls []string
	// current is the index of the URL that is tried first.
	current     atomic.Int64
	header      http.Header
	timeout     time.Duration
	connections *http.Transport
}

func newTransport(urls string, options Options) (*transport, error) {
	t := &transport{
		header:  http.Header{"Content-Type": {"application/json"}, "User-Agent": {"laterq-go"}},
		timeout: cmp.Or(options.Timeout, time.Minute),
	}
	for text := range strings.SplitSeq(urls, ",") {
		text = strings.TrimRight(strings.TrimSpace(text), "/")
		parts, err := url.Parse(text)
		if err != nil || (parts.Scheme != "http" && parts.Scheme != "https") || parts.Hostname() == "" ||
			parts.User != nil || strings.ContainsAny(text, "?#") {
			// The text is not repeated, as it may hold a password.
			return nil, errors.New("laterq: url: write each like http://127.0.0.1:7460, with no user name or query")
		}
		t.urls = append(t.urls, text)
	}
	if strings.ContainsFunc(options.Token, unicode.IsControl) {
		return nil, errors.New("laterq: Token: it has a control character; remove that")
	}
	if options.Token != "" {
		t.header.Set("Authorization", "Bearer "+options.Token)
	}
	t.connections = &http.Transport{
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     options.TLS.Clone(),
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     idleTimeout,
	}
	return t, nil
}

// do passes over the nodes that it cannot connect to, as they have seen nothing of the request.
// After any other failure of a node, it is the next request that goes to another.
func (t *transport) do(ctx context.Context, r request, reply any) error {
	if r.route.err != nil {
		return r.route.err
	}
	body, err := encode(r.body)
	if err != nil {
		return err
	}
	header := maps.Clone(t.header)
	for _, condition := range r.conditions {
		if condition.value == "" || strings.ContainsFunc(condition.value, unicode.IsControl) {
			return errors.New("laterq: IfMatch: give the ETag of a reply; an entry of a list has none")
		}
		header.Set(condition.header, condition.value)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	first, count := t.current.Load(), int64(len(t.urls))
	for tried := int64(1); ; tried++ {
		node := (first + tried - 1) % count
		connected, failure := t.exchange(ctx, t.urls[node], r, header, body, reply)
		if failure == nil {
			return nil
		}
		if failure.Code == "" || failure.Status >= 500 {
			t.current.CompareAndSwap(node, (node+1)%count)
		}
		if connected || tried == count || ctx.Err() != nil {
			return failure
		}
	}
}

func (t *transport) exchange(
	ctx context.Context, base string, r request, header http.Header, body []byte, reply any,
) (connected bool, failure *Error) {
	timeout := t.timeout
	if r.scans {
		timeout = max(timeout, longestScan)
	} else if len(t.urls) > 1 && r.retryFor > 0 {
		// A node that hangs must leave time to try another.
		timeout = min(timeout, max(r.retryFor/3, time.Second))
	}
	ctx, cancel := context.WithTimeout(ctx, timeout+r.held)
	defer cancel()
	var gotConnection atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// net/http starts again by itself if it has written nothing to a broken connection.
		GetConn: func(string) { gotConnection.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { gotConnection.Store(true) },
	})

	target := strings.TrimSuffix(base+"/"+r.route.path+"?"+r.query.Encode(), "?")
	outgoing, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(body))
	if err != nil {
		return false, noAnswer(base, err)
	}
	outgoing.Header = header
	response, err := t.connections.RoundTrip(outgoing)
	if err != nil {
		return gotConnection.Load(), noAnswer(base, err)
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return true, noAnswer(base, err)
	}
	return true, read(base, response, answer, r.expect, reply)
}

func read(base string, response *http.Response, answer []byte, expect string, reply any) *Error {
	status := response.StatusCode
	if status == http.StatusNoContent && reply == nil {
		return nil
	}
	// In a reply of laterq's, the quotes of any text are escaped.
	if status/100 == 2 && bytes.Contains(answer, []byte(`"`+expect+`"`)) && decode(answer, reply) == nil {
		if settings, ok := reply.(interface{ setETag(string) }); ok {
			settings.setETag(response.Header.Get("ETag"))
		}
		return nil
	}
	var problem struct{ Code, Detail string }
	if status < 400 || json.Unmarshal(answer, &problem) != nil || problem.Code == "" || problem.Detail == "" {
		problem.Code = ""
		problem.Detail = fmt.Sprintf("cannot read the answer of %s (status %d): %.80q", base, status, answer)
	}
	wait := parseRetryAfter(response.Header.Get("Retry-After"))
	return &Error{Status: status, Code: problem.Code, Detail: problem.Detail, RetryAfter: wait}
}

// parseRetryAfter reads seconds or a date. Anything else asks for no wait.
func parseRetryAfter(header string) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(date), 0), longestRetryAfter)
	}
	// A number that is too large comes back as the largest.
	seconds, _ := strconv.ParseUint(header, 10, 32)
	return min(time.Duration(seconds)*time.Second, longestRetryAfter)
}
