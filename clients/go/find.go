package laterq

import (
	"context"
	"iter"
	"net/http"
	"time"
)

// A StoredMessage is a message that was listed or looked up.
type StoredMessage struct {
	Content
	// State is "scheduled", "due" or "cancelled". A cancelled message has no body.
	State string `json:"state"`
	// Groups is filled only by [Client.Message].
	Groups []GroupProgress `json:"groups"`
}

// GroupProgress is how far one group has come with a message.
type GroupProgress struct {
	Name string `json:"name"`
	// State is "waiting", "leased", "retrying", "dead" or "done".
	State   string `json:"state"`
	Attempt int    `json:"attempt"`
	Error   string `json:"error"`
}

// A MessageFilter narrows [Client.Messages].
type MessageFilter struct {
	Key string `json:"key"`
	Tag string `json:"tag"`
	// State is "scheduled" or "due".
	State string `json:"state"`
	// From is inclusive, and Until is exclusive.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
}

// Messages lists messages in due order. With a key, it lists cancelled ones too.
func (c *Client) Messages(ctx context.Context, topic string, filter MessageFilter) iter.Seq2[StoredMessage, error] {
	return list[StoredMessage](ctx, c, topicRoute(topic).join("messages"), "messages", filter)
}

// Message looks up one message.
func (c *Client) Message(ctx context.Context, topic, id string) (StoredMessage, error) {
	route := topicRoute(topic).join("messages").named("id", id)
	return call[StoredMessage](ctx, c, request{method: http.MethodGet, route: route, expect: "state"})
}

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
	Reason string `json:"reason"`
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
	reply, err := call[Settled](ctx, c, request{method: http.MethodPost, route: route, body: body, expect: "done"})
	return reply.Done, err
}
