package laterq

import (
	"context"
	"net/http"
	"time"
)

// GroupSettings are all settings of a group. A zero field takes its default.
type GroupSettings struct {
	// Start is "earliest", "now" or an RFC 3339 time. It is used at creation only.
	Start string `json:"start"`
	// Tags limits the group to messages with one of them.
	Tags        []string      `json:"tags"`
	Lease       time.Duration `json:"lease"`
	MaxAttempts int           `json:"max_attempts"`
	// Backoff is the wait after each failure. Its last entry repeats.
	Backoff []time.Duration `json:"backoff"`
	// Jitter lengthens each backoff by up to this share, from 0 to 1.
	Jitter *float64 `json:"jitter"`
	// Ordered hands out one unfinished message for each key at a time.
	Ordered bool `json:"ordered"`
	// Rate is messages per second for the whole group.
	Rate    float64          `json:"rate"`
	Webhook *WebhookSettings `json:"webhook"`
}

// WebhookSettings say where the server POSTs each of a group's messages.
type WebhookSettings struct {
	URL string `json:"url"`
	// Secret is in a reply only when the server has just made it.
	Secret      string        `json:"secret"`
	Timeout     time.Duration `json:"timeout"`
	Concurrency int           `json:"concurrency"`
}

// A Group is a group's settings and counts.
type Group struct {
	GroupSettings
	Revision
	Name   string `json:"name"`
	Topic  string `json:"topic"`
	Paused bool   `json:"paused"`
	// PauseReason says why the server itself paused the group.
	PauseReason string `json:"pause_reason"`
	// Ready counts the messages that are due and not handed out.
	Ready    int64 `json:"ready"`
	Leased   int64 `json:"leased"`
	Retrying int64 `json:"retrying"`
	Dead     int64 `json:"dead"`
	// LagMillis is the age of the oldest ready message.
	LagMillis int64 `json:"lag_ms"`
}

// Group looks up a group.
func (c *Client) Group(ctx context.Context, topic, group string) (Group, error) {
	return onSettings[Group](ctx, c, http.MethodGet, groupRoute(topic, group), nil)
}

// PutGroup creates a group, or replaces all its settings.
func (c *Client) PutGroup(
	ctx context.Context, topic, group string, settings GroupSettings, only ...Condition,
) (Group, error) {
	return onSettings[Group](ctx, c, http.MethodPut, groupRoute(topic, group), settings, only...)
}

// PatchGroup changes some settings of a group.
func (c *Client) PatchGroup(ctx context.Context, topic, group string, patch Patch, only ...Condition) (Group, error) {
	return onSettings[Group](ctx, c, http.MethodPatch, groupRoute(topic, group), patch, only...)
}

// DeleteGroup removes a group with its progress and dead letters. Only PutGroup brings it back.
func (c *Client) DeleteGroup(ctx context.Context, topic, group string, only ...Condition) error {
	return c.remove(ctx, groupRoute(topic, group), only)
}

// Pause stops handing out a group's messages.
func (c *Client) Pause(ctx context.Context, topic, group string) (Group, error) {
	return onSettings[Group](ctx, c, http.MethodPost, groupRoute(topic, group).join("pause"), nil)
}

// Resume ends a pause.
func (c *Client) Resume(ctx context.Context, topic, group string) (Group, error) {
	return onSettings[Group](ctx, c, http.MethodPost, groupRoute(topic, group).join("resume"), nil)
}

// SeekGroup moves a group to "earliest", "now" or an RFC 3339 time. Its leases and retries are dropped.
func (c *Client) SeekGroup(ctx context.Context, topic, group, to string) (Group, error) {
	return onSettings[Group](ctx, c, http.MethodPost, groupRoute(topic, group).join("seek"), fields{"to": to})
}
