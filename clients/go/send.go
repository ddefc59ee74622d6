package laterq

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// Published is the answer to a send.
type Published struct {
	ID    string    `json:"id"`
	DueAt time.Time `json:"due_at"`
	// Outcome is "created", "replaced", "kept" or "duplicate". The last two come with the ID of the
	// earlier message.
	Outcome string `json:"outcome"`
}

// Send publishes a message, which is durable when Send returns without an error.
//
// Concurrent sends to a topic share requests, and each gets its own answer. A send is repeated for
// up to [Options.RetryFor], and stored once.
func (c *Client) Send(ctx context.Context, topic string, message Message) (Published, error) {
	entry, err := c.prepare(message)
	if err != nil {
		return Published{}, err
	}
	published, err := c.sends.do(ctx, c, batching[Published]{
		name:  topic,
		retry: c.retry,
		post: func(ctx context.Context, entries []string) ([]Published, error) {
			if len(entries) > 1 {
				return c.publish(ctx, topic, entries)
			}
			// As an object, so that a refusal names no index.
			published, err := call[Published](ctx, c, c.publishRequest(topic, entries[0]))
			return []Published{published}, err
		},
	}, entry)
	return published.of(message), err
}

// SendBatch publishes up to 1,000 messages in one request. One invalid message refuses them all.
func (c *Client) SendBatch(ctx context.Context, topic string, messages []Message) ([]Published, error) {
	if len(messages) == 0 {
		return nil, nil
	}
	entries := make([]string, len(messages))
	for i, message := range messages {
		var err error
		if entries[i], err = c.prepare(message); err != nil {
			return nil, fmt.Errorf("message %d: %w", i, err)
		}
	}
	published, err := persist(ctx, c.retry, func() ([]Published, error) { return c.publish(ctx, topic, entries) })
	for i := range published {
		published[i] = published[i].of(messages[i])
	}
	return published, err
}

// prepare makes a message safe to repeat, and encodes it.
func (c *Client) prepare(message Message) (string, error) {
	if message.DedupID == "" && c.retry.duration > 0 {
		message.DedupID = rand.Text()
	}
	entry, err := message.encode()
	return string(entry), err
}

func (c *Client) publish(ctx context.Context, topic string, entries []string) ([]Published, error) {
	published, err := call[[]Published](ctx, c, c.publishRequest(topic, "["+strings.Join(entries, ",")+"]"))
	if err != nil {
		return nil, err
	}
	if len(published) != len(entries) {
		detail := fmt.Sprintf("the answer has %d entries for %d messages", len(published), len(entries))
		return nil, &Error{Status: http.StatusCreated, Detail: detail}
	}
	return published, nil
}

func (c *Client) publishRequest(topic, body string) request {
	return request{
		method: http.MethodPost, route: topicRoute(topic).join("messages"), body: json.RawMessage(body),
		expect: "outcome", retryFor: c.retry.duration,
	}
}

// of hides the client's own repeat, where its first outcome can only have been "created".
func (p Published) of(message Message) Published {
	if p.Outcome == "duplicate" && message.DedupID == "" && (message.IfExists == "" || message.IfExists == Add) {
		p.Outcome = "created"
	}
	return p
}
