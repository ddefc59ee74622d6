package laterq

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"time"
)

// plainID is an ID as the server writes it. A report would not repeat another spelling.
var plainID = regexp.MustCompile(`^[a-z0-9._-]+$`)

// A Selection names messages by Keys, by IDs or by Where.
type Selection struct {
	Keys []string `json:"keys"`
	IDs  []string `json:"ids"`
	// Where goes through the whole backlog, so [Options.Timeout] does not end the call.
	Where Where `json:"where"`
	// Tag narrows Keys or IDs.
	Tag string `json:"tag"`
	// DryRun changes nothing. The report has the counts, and lists no message.
	DryRun bool `json:"dry_run"`
}

// A Report is the answer to a cancel or a reschedule.
type Report struct {
	Cancelled   int `json:"cancelled"`
	Rescheduled int `json:"rescheduled"`
	// TooLate counts the messages that were already due.
	TooLate int `json:"too_late"`
	// Messages lists the first 1,000 matches.
	Messages []Change `json:"messages"`
}

// A Change is what happened to one message.
type Change struct {
	ID    string    `json:"id"`
	Key   string    `json:"key"`
	Tag   string    `json:"tag"`
	DueAt time.Time `json:"due_at"`
	// Outcome is "cancelled", "already_cancelled", "rescheduled" or "too_late".
	Outcome string `json:"outcome"`
}

// CancelKey cancels the scheduled messages with a key, and with the tag unless that is empty. It
// reports whether it came in time, which means that none of them was already due.
//
// Concurrent calls share requests. As a repeat gives the same answer, a call is repeated for up to
// [Options.RetryFor].
func (c *Client) CancelKey(ctx context.Context, topic, key, tag string) (inTime bool, err error) {
	if err := checkText("key", key); err != nil {
		return false, err
	}
	return c.keyCancels.do(ctx, c, batching[bool]{
		name:  fmt.Sprintf("%q %q", topic, tag),
		retry: c.retry,
		post: func(ctx context.Context, keys []string) ([]bool, error) {
			return c.cancelKeys(ctx, topic, keys, tag)
		},
	}, key)
}

func (c *Client) cancelKeys(ctx context.Context, topic string, keys []string, tag string) ([]bool, error) {
	report, err := call[Report](ctx, c, request{
		method: http.MethodPost, route: topicRoute(topic).join("cancel"), body: Selection{Keys: keys, Tag: tag},
		expect: "too_late", retryFor: c.retry.duration,
	})
	if err != nil || len(keys) == 1 {
		return []bool{report.TooLate == 0}, err
	}
	late, unlisted := map[string]bool{}, report.TooLate
	for _, change := range report.Messages {
		if change.Outcome == "too_late" {
			late[change.Key] = true
			unlisted--
		}
	}
	if unlisted > 0 {
		// The list was cut short, and only shorter ones can tell whose messages were due.
		first, err := c.cancelKeys(ctx, topic, keys[:len(keys)/2], tag)
		if err != nil {
			return nil, err
		}
		second, err := c.cancelKeys(ctx, topic, keys[len(keys)/2:], tag)
		return append(first, second...), err
	}
	inTime := make([]bool, len(keys))
	for i, key := range keys {
		inTime[i] = !late[key]
	}
	return inTime, nil
}

// Cancel cancels scheduled messages, and reports on each. Those that are already due stay.
// Concurrent calls that each name one ID share requests.
func (c *Client) Cancel(ctx context.Context, topic string, selection Selection) (Report, error) {
	return c.change(ctx, topicRoute(topic).join("cancel"), selection, nil)
}

// ForceCancel is like [Client.Cancel], but also removes due messages. It needs the role admin.
func (c *Client) ForceCancel(ctx context.Context, topic string, selection Selection) (Report, error) {
	return c.change(ctx, topicRoute(topic).join("cancel"), selection, fields{"force": true})
}

// Reschedule moves scheduled messages to another due time. Concurrent calls that each name one ID,
// and the same due time, share requests.
func (c *Client) Reschedule(ctx context.Context, topic string, selection Selection, due Due) (Report, error) {
	return c.change(ctx, topicRoute(topic).join("reschedule"), selection, due.fields)
}

func (c *Client) change(ctx context.Context, route route, selection Selection, options fields) (Report, error) {
	byWhere := selection.Where.fields != nil
	post := func(ctx context.Context, selection Selection) (Report, error) {
		body, err := toFields(selection, options)
		if err != nil {
			return Report{}, err
		}
		return call[Report](ctx, c, request{
			method: http.MethodPost, route: route, body: body, expect: "too_late", scans: byWhere,
		})
	}
	// A shared report is split by the messages that it lists. Keys can match more than that, and a dry
	// run lists none. A shift cannot be repeated, so it shares no other call's fate.
	alone := selection.Keys != nil || byWhere || selection.DryRun || options["shift"] != nil
	if alone || len(selection.IDs) != 1 || !plainID.MatchString(selection.IDs[0]) {
		return post(ctx, selection)
	}
	return c.changes.do(ctx, c, batching[Report]{
		name:     fmt.Sprintf("%q %q %v", route.path, selection.Tag, options),
		distinct: true,
		post: func(ctx context.Context, ids []string) ([]Report, error) {
			report, err := post(ctx, Selection{IDs: ids, Tag: selection.Tag})
			return report.split(ids), err
		},
	}, selection.IDs[0])
}

// split gives the report that each ID would have got alone.
func (r Report) split(ids []string) []Report {
	byID := map[string]Report{}
	for _, change := range r.Messages {
		own := Report{Messages: []Change{change}}
		switch change.Outcome {
		case "cancelled":
			own.Cancelled = 1
		case "rescheduled":
			own.Rescheduled = 1
		case "too_late":
			own.TooLate = 1
		}
		byID[change.ID] = own
	}
	reports := make([]Report, len(ids))
	for i, id := range ids {
		reports[i] = byID[id]
	}
	return reports
}
