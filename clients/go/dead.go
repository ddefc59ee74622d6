package laterq

import (
	"context"
	"iter"
	"net/http"
	"time"
)

// A DeadLetter is a message that a group gave up on.
type DeadLetter struct {
	Content
	// Reason is "attempts", "rejected" or "expired".
	Reason  string    `json:"reason"`
	Attempt int       `json:"attempt"`
	Error   string    `json:"error"`
	DiedAt  time.Time `json:"died_at"`
}

// A DeadFilter narrows a group's dead letters.
type DeadFilter struct {
	Key    string `json:"key"`
	Tag    string `json:"tag"`
	Tenant string `json:"tenant"`
	Reason string `json:"reason"`
	// Error is the whole text. An empty one finds the letters without any.
	Error *string `json:"error"`
	// DiedBy is the latest time of death.
	DiedBy time.Time `json:"died_by"`
}

// A DeadSummary counts dead letters by their error.
type DeadSummary struct {
	Count int64 `json:"count"`
	// DiedBy is for a [DeadFilter] that takes no letter which died after the count.
	DiedBy time.Time `json:"died_by"`
	// Complete is false if Errors lists only the 100 most frequent.
	Complete bool        `json:"complete"`
	Errors   []DeadCount `json:"errors"`
}

// A DeadCount counts the dead letters with one error and reason.
type DeadCount struct {
	Error  string `json:"error"`
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
}

// A DeadSelection names dead letters by IDs, or All that pass the Filter.
type DeadSelection struct {
	IDs    []string   `json:"ids"`
	All    bool       `json:"all"`
	Filter DeadFilter `json:"-"`
}

// DeadLetters lists a group's dead letters.
func (c *Client) DeadLetters(ctx context.Context, topic, group string, filter DeadFilter) iter.Seq2[DeadLetter, error] {
	return list[DeadLetter](ctx, c, groupRoute(topic, group).join("dead"), "messages", filter)
}

// DeadSummary counts a group's dead letters.
func (c *Client) DeadSummary(ctx context.Context, topic, group string, filter DeadFilter) (DeadSummary, error) {
	query, err := encodeQuery(filter)
	if err != nil {
		return DeadSummary{}, err
	}
	route := groupRoute(topic, group).join("dead-summary")
	return call[DeadSummary](ctx, c, request{method: http.MethodGet, route: route, query: query, expect: "errors", scans: true})
}

// Redrive starts dead letters again at attempt 1, each at a random time within spread, and counts
// them.
func (c *Client) Redrive(
	ctx context.Context, topic, group string, selection DeadSelection, spread time.Duration,
) (int, error) {
	return c.onDead(ctx, groupRoute(topic, group).join("redrive"), selection, fields{"spread": spread})
}

// Discard removes dead letters, and counts them.
func (c *Client) Discard(ctx context.Context, topic, group string, selection DeadSelection) (int, error) {
	return c.onDead(ctx, groupRoute(topic, group).join("discard"), selection, nil)
}

func (c *Client) onDead(ctx context.Context, route route, selection DeadSelection, options fields) (int, error) {
	body, err := toFields(selection, selection.Filter, options)
	if err != nil {
		return 0, err
	}
	reply, err := call[Settled](ctx, c, request{
		method: http.MethodPost, route: route, body: body, expect: "done", scans: selection.All,
	})
	return reply.Done, err
}
