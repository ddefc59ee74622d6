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
	// Groups and History, which has the oldest event first, are filled only by [Client.Message].
	Groups  []GroupProgress `json:"groups"`
	History []Event         `json:"history"`
}

// An Event is one entry of a message's history, with the fields that apply to it.
type Event struct {
	At time.Time `json:"at"`
	// Kind is such as "published", "nacked" or "acked".
	Kind string `json:"event"`
	// By is the name of the token that did it.
	By      string `json:"by"`
	Group   string `json:"group"`
	Attempt int    `json:"attempt"`
	Error   string `json:"error"`
}

// GroupProgress is how far one group has come with a message.
type GroupProgress struct {
	Name string `json:"name"`
	// State is "waiting", "leased", "retrying", "dead" or "done".
	State   string `json:"state"`
	Attempt int    `json:"attempt"`
	Error   string `json:"error"`
	// Outcome is "acked", "discarded", "filtered" or "skipped" once the State is "done".
	Outcome string `json:"outcome"`
}

// A MessageFilter narrows [Client.Messages].
type MessageFilter struct {
	Key       string `json:"key"`
	KeyPrefix string `json:"key_prefix"`
	Tag       string `json:"tag"`
	Tenant    string `json:"tenant"`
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
