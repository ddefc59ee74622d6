package laterq

import (
	"context"
	"iter"
	"net/http"
	"time"
)

// TopicSettings are all settings of a topic. A nil field takes its default.
type TopicSettings struct {
	// Retention is how long messages stay after the last group has finished them.
	Retention *time.Duration `json:"retention"`
	// DedupWindow is how long a dedup ID is remembered.
	DedupWindow *time.Duration `json:"dedup_window"`
}

// A Topic is a topic's settings and counts.
type Topic struct {
	TopicSettings
	Revision
	Name string `json:"name"`
	// Scheduled counts the messages that are not yet due.
	Scheduled int64   `json:"scheduled"`
	Groups    []Group `json:"groups"`
	// Moving is "leaving" or "arriving" if the command laterq move has closed the topic.
	Moving string `json:"moving"`
}

// A Bucket counts the messages that fall due in one step of a forecast.
type Bucket struct {
	From  time.Time `json:"from"`
	Count int64     `json:"count"`
}

// Topics lists the topics by name.
func (c *Client) Topics(ctx context.Context) iter.Seq2[Topic, error] {
	return list[Topic](ctx, c, route{path: "v1/topics"}, "topics", nil)
}

// Topic looks up a topic.
func (c *Client) Topic(ctx context.Context, topic string) (Topic, error) {
	return onSettings[Topic](ctx, c, http.MethodGet, topicRoute(topic), nil)
}

// PutTopic creates a topic, or replaces all its settings.
func (c *Client) PutTopic(ctx context.Context, topic string, settings TopicSettings, only ...Condition) (Topic, error) {
	return onSettings[Topic](ctx, c, http.MethodPut, topicRoute(topic), settings, only...)
}

// PatchTopic changes some settings of a topic.
func (c *Client) PatchTopic(ctx context.Context, topic string, patch Patch, only ...Condition) (Topic, error) {
	return onSettings[Topic](ctx, c, http.MethodPatch, topicRoute(topic), patch, only...)
}

// DeleteTopic removes a topic with its messages, groups and schedules.
func (c *Client) DeleteTopic(ctx context.Context, topic string, only ...Condition) error {
	return c.remove(ctx, topicRoute(topic), only)
}

// Forecast counts what falls due in each step of the coming span. A step is whole minutes.
func (c *Client) Forecast(ctx context.Context, topic string, span, step time.Duration) ([]Bucket, error) {
	query, err := encodeQuery(fields{"span": span, "step": step})
	if err != nil {
		return nil, err
	}
	type forecast struct{ Buckets []Bucket }
	reply, err := call[forecast](ctx, c, request{
		method: http.MethodGet, route: topicRoute(topic).join("forecast"), query: query, expect: "buckets",
	})
	return reply.Buckets, err
}
