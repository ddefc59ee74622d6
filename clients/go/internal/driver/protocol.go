package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"time"

	"laterq"
)

type object = map[string]any

type command struct {
	ID                     int
	Op, Topic, Group, Name string
	Client                 clientOptions
	Request                json.RawMessage
}

type clientOptions struct {
	URL, Token string
	RetryFor   duration `json:"retry_for"`
	Timeout    duration
}

// arguments has the fields of every request.
type arguments struct {
	Body                                             json.RawMessage
	Message                                          *arguments
	Where                                            map[string]string
	Headers                                          map[string]string
	Key, Tag, State, ID, Cron, To                    string
	Error                                            *string
	Receipt, Outcome, Tenant, Reason, Overlap        string
	Keys, IDs, Tags, Receipts                        []string
	Max, Count, Concurrency, Worker, Priority, Limit int
	Force, All, Dead                                 bool
	Delay, Spread, Retention, Wait, Lease, Advance   duration
	Shift, Timeout                                   duration
	Backoff                                          []duration

	BodyBase64        []byte          `json:"body_base64"`
	BodyJSON          string          `json:"body_json"`
	DelayLevel        int             `json:"delay_level"`
	DueAt             string          `json:"due_at"`
	TimeZone          string          `json:"time_zone"`
	ExpiresAfter      duration        `json:"expires_after"`
	IfExists          laterq.IfExists `json:"if_exists"`
	DedupID           string          `json:"dedup_id"`
	CronDialect       string          `json:"cron_dialect"`
	MaxAttempts       int             `json:"max_attempts"`
	IfMatch           string          `json:"if_match"`
	IfAbsent          bool            `json:"if_absent"`
	OrderKey          string          `json:"order_key"`
	MaxWait           duration        `json:"max_wait"`
	KeyPrefix         string          `json:"key_prefix"`
	DryRun            bool            `json:"dry_run"`
	DiedBy            time.Time       `json:"died_by"`
	TenantConcurrency int             `json:"tenant_concurrency"`
	TenantRate        float64         `json:"tenant_rate"`
}

// A duration is text such as "1500ms", or empty.
type duration string

func (d duration) value() time.Duration { return must(time.ParseDuration(string(cmp.Or(d, "0")))) }

func (d duration) optional() *time.Duration {
	if d == "" {
		return nil
	}
	value := d.value()
	return &value
}

func (a arguments) wait() time.Duration { return cmp.Or(a.Wait, "20s").value() }

func (a arguments) message() laterq.Message {
	message := laterq.Message{
		Due: a.due(), Key: a.Key, Tag: a.Tag, Headers: a.Headers, IfExists: a.IfExists, DedupID: a.DedupID,
		Spread: a.Spread.value(), ExpiresAfter: a.ExpiresAfter.value(), MaxWait: a.MaxWait.value(),
		Tenant: a.Tenant, Priority: a.Priority, OrderKey: a.OrderKey,
	}
	switch {
	case a.BodyBase64 != nil:
		message.Body = a.BodyBase64
	case a.BodyJSON != "":
		message.Body = json.RawMessage(a.BodyJSON)
	case string(a.Body) == "null":
		message.Body = a.Body
	case a.Body != nil:
		message.Body = parse[any](a.Body)
	}
	return message
}

func (a arguments) due() laterq.Due {
	switch {
	case a.Delay != "":
		return laterq.After(a.Delay.value())
	case a.Shift != "":
		return laterq.Shift(a.Shift.value())
	case a.DelayLevel != 0:
		return laterq.AtLevel(a.DelayLevel)
	case a.TimeZone != "":
		return laterq.AtLocal(a.DueAt, a.TimeZone)
	case a.DueAt != "":
		return laterq.At(must(time.Parse(time.RFC3339, a.DueAt)))
	}
	return laterq.Due{}
}

func (a arguments) where() (where laterq.Where) {
	for name, value := range a.Where {
		switch name {
		case "key_prefix":
			where = where.KeyPrefix(value)
		case "tag":
			where = where.Tag(value)
		case "tenant":
			where = where.Tenant(value)
		case "from":
			where = where.From(must(time.Parse(time.RFC3339, value)))
		case "until":
			where = where.Until(must(time.Parse(time.RFC3339, value)))
		}
	}
	return where
}

func (a arguments) errorText() string { return *cmp.Or(a.Error, new(string)) }

func (a arguments) conditions() []laterq.Condition {
	switch {
	case a.IfMatch != "":
		return []laterq.Condition{laterq.IfMatch(a.IfMatch)}
	case a.IfAbsent:
		return []laterq.Condition{laterq.IfAbsent()}
	}
	return nil
}

// show gives a result the shape of the HTTP API.
func show(result any) any {
	switch result := result.(type) {
	case []laterq.Delivery:
		return showEach(result)
	case []any:
		return showEach(result)
	case laterq.Delivery:
		return showMessage(result, result.Content)
	case laterq.StoredMessage:
		return showMessage(result, result.Content)
	case laterq.DeadLetter:
		return showMessage(result, result.Content)
	case laterq.Topic:
		return with(result, "etag", result.ETag)
	case laterq.Group:
		return with(result, "etag", result.ETag)
	case laterq.Schedule:
		return with(result, "etag", result.ETag)
	case laterq.Settled:
		return with(result, "stale", showEach(result.Stale))
	case laterq.Report:
		return with(result, "messages", showEach(result.Messages))
	}
	return result
}

func showEach[T any](entries []T) []any {
	shown := []any{}
	for _, entry := range entries {
		shown = append(shown, show(entry))
	}
	return shown
}

func showMessage(message any, content laterq.Content) object {
	shown := with(message, "body", nil)
	switch {
	case content.Body.Kind == laterq.BytesBody:
		shown["body_base64"] = content.Body.Data
	case content.Tag == "raw":
		shown["body_json"] = content.Body.String()
	default:
		var body json.RawMessage
		shown["body"] = *must(&body, content.Body.Decode(&body))
	}
	return shown
}

func showError(err error) object {
	var failure *laterq.Error
	switch {
	case err == nil:
		return nil
	case errors.As(err, &failure) && failure.Status != 0:
		return object{"status": failure.Status, "code": failure.Code, "detail": failure.Detail}
	}
	return object{"detail": err.Error()}
}

func with(result any, name string, value any) object {
	shown := parse[object](must(json.Marshal(result)))
	shown[name] = value
	return shown
}

func collect[T any](entries iter.Seq2[T, error]) ([]any, error) {
	var all []any
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		all = append(all, entry)
	}
	return all, nil
}

func parse[T any](text []byte) T {
	var value T
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return *must(&value, decoder.Decode(&value))
}
