package laterq

import (
	"context"
	"net/http"
)

// A Patch changes only the settings that it names, by their names in the HTTP API. A value may be a
// time.Duration or a time.Time, and nil restores the default.
type Patch map[string]any

// A Condition makes a change of settings fail with the code "stale" unless it holds.
type Condition struct{ header, value string }

// IfMatch holds while the settings are those of the reply that had this ETag.
func IfMatch(etag string) Condition { return Condition{"If-Match", etag} }

// IfAbsent holds while the topic, group or schedule does not exist.
func IfAbsent() Condition { return Condition{"If-None-Match", "*"} }

// Revision identifies the settings in a reply.
type Revision struct {
	// ETag is for [IfMatch]. An entry of a list has none.
	ETag string `json:"-"`
}

func (r *Revision) setETag(etag string) { r.ETag = etag }

// onSettings makes a request whose answer is a topic, a group or a schedule.
func onSettings[T any](
	ctx context.Context, c *Client, method string, route route, body any, conditions ...Condition,
) (T, error) {
	return call[T](ctx, c, request{method: method, route: route, body: body, conditions: conditions, expect: "name"})
}

func (c *Client) remove(ctx context.Context, route route, conditions []Condition) error {
	return c.http.do(ctx, request{method: http.MethodDelete, route: route, conditions: conditions}, nil)
}
