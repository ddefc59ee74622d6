package laterq

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"time"
)

// ScheduleSettings say when a schedule ticks, by Cron or by Every. A zero field takes its default.
type ScheduleSettings struct {
	Cron string `json:"cron"`
	// CronDialect is "unix", "spring" or "quartz".
	CronDialect string        `json:"cron_dialect"`
	TimeZone    string        `json:"time_zone"`
	Every       time.Duration `json:"every"`
	StartAt     time.Time     `json:"start_at"`
	EndAt       time.Time     `json:"end_at"`
	// Count ends the schedule after this many messages.
	Count int64 `json:"count"`
	// Missed is "once", "all" or "skip".
	Missed string `json:"missed"`
	// Overlap is "allow", or "skip" for no tick while a group has not finished the one before.
	Overlap string `json:"overlap"`
}

// A Schedule is a schedule's settings and its next ticks.
type Schedule struct {
	ScheduleSettings
	Revision
	Name  string `json:"name"`
	Topic string `json:"topic"`
	// Message has a body, and may have a key, a tag, headers, a tenant, a priority and an order key.
	Message Content `json:"message"`
	// Fired counts the messages so far.
	Fired    int64       `json:"fired"`
	Upcoming []time.Time `json:"upcoming"`
}

// Schedules lists a topic's schedules by name.
func (c *Client) Schedules(ctx context.Context, topic string) iter.Seq2[Schedule, error] {
	return list[Schedule](ctx, c, topicRoute(topic).join("schedules"), "schedules", nil)
}

// Schedule looks up a schedule.
func (c *Client) Schedule(ctx context.Context, topic, name string) (Schedule, error) {
	return onSettings[Schedule](ctx, c, http.MethodGet, scheduleRoute(topic, name), nil)
}

// PutSchedule creates or replaces a schedule that publishes the message at each tick. Repeating the
// same call changes nothing.
func (c *Client) PutSchedule(
	ctx context.Context, topic, name string, message Message, settings ScheduleSettings, only ...Condition,
) (Schedule, error) {
	object, err := toFields(settings)
	if err != nil {
		return Schedule{}, err
	}
	content, err := message.encode()
	if err != nil {
		return Schedule{}, err
	}
	body, err := withField(object, "message", content)
	if err != nil {
		return Schedule{}, err
	}
	return onSettings[Schedule](ctx, c, http.MethodPut, scheduleRoute(topic, name), json.RawMessage(body), only...)
}

// PatchSchedule changes some settings of a schedule.
func (c *Client) PatchSchedule(
	ctx context.Context, topic, name string, patch Patch, only ...Condition,
) (Schedule, error) {
	return onSettings[Schedule](ctx, c, http.MethodPatch, scheduleRoute(topic, name), patch, only...)
}

// DeleteSchedule removes a schedule. What it has published stays.
func (c *Client) DeleteSchedule(ctx context.Context, topic, name string, only ...Condition) error {
	return c.remove(ctx, scheduleRoute(topic, name), only)
}
