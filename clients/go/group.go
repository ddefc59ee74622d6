package laterq

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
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
	// Ordered hands out one unfinished message for each order key, or else key, at a time.
	Ordered bool `json:"ordered"`
	// Rate is messages per second for the whole group.
	Rate float64 `json:"rate"`
	// TenantConcurrency is the most leases that one tenant may have.
	TenantConcurrency int `json:"tenant_concurrency"`
	// TenantRate is messages per second for each tenant.
	TenantRate float64 `json:"tenant_rate"`
	// Timeout is the longest that one attempt may last, however often it is extended.
	Timeout time.Duration    `json:"timeout"`
	Webhook *WebhookSettings `json:"webhook"`
}

// WebhookSettings say where the server POSTs each of a group's messages.
type WebhookSettings struct {
	URL string `json:"url"`
	// Secret is in a reply only when the server has just made it.
	Secret      string        `json:"secret"`
	Timeout     time.Duration `json:"timeout"`
	Concurrency int           `json:"concurrency"`
	// Headers go with every request. A reply shows their values as empty, which keeps them in a put.
	Headers map[string]string `json:"headers"`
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

// A Tenant is one tenant's part in a group's counts.
type Tenant struct {
	// Name is empty for the messages that have no tenant.
	Name   string `json:"tenant"`
	Ready  int64  `json:"ready"`
	Leased int64  `json:"leased"`
}

// Tenants lists up to limit of a group's tenants, those with the most ready messages first.
func (c *Client) Tenants(ctx context.Context, topic, group string, limit int) ([]Tenant, error) {
	type tenants struct{ Tenants []Tenant }
	reply, err := call[tenants](ctx, c, request{
		method: http.MethodGet, route: groupRoute(topic, group).join("tenants"),
		query: url.Values{"limit": {strconv.Itoa(limit)}}, expect: "tenants", scans: true,
	})
	return reply.Tenants, err
}

// A RotatedSecret is a webhook's new secret, which is shown only this once.
type RotatedSecret struct {
	Secret         string    `json:"secret"`
	OldSecretUntil time.Time `json:"old_secret_until"`
}

// RotateSecret gives a group's webhook a new secret. For the overlap, requests are signed with the
// old one too.
func (c *Client) RotateSecret(ctx context.Context, topic, group string, overlap time.Duration) (RotatedSecret, error) {
	return call[RotatedSecret](ctx, c, request{
		method: http.MethodPost, route: groupRoute(topic, group).join("rotate-secret"),
		body: fields{"overlap": overlap}, expect: "secret",
	})
}
