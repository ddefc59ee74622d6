package laterq

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Message is what a producer sends. All its fields are optional.
type Message struct {
	// Body is a string for text, a []byte for bytes, a [json.RawMessage] or a [Body] that is sent
	// as it is, or any other value for encoding/json.
	Body any `json:"-"`
	// Due is when the message is delivered. Without it, that is at once.
	Due Due `json:"-"`
	// Key is the business key, such as an order number. It need not be unique.
	Key string `json:"key"`
	// Tag is a label that groups filter on.
	Tag     string            `json:"tag"`
	Headers map[string]string `json:"headers"`
	// Tenant says whose work this is. A group serves tenants in turn.
	Tenant string `json:"tenant"`
	// Priority is 0 to 9. Among due messages, a higher one goes first.
	Priority int `json:"priority"`
	// OrderKey is what an ordered group orders by, instead of Key.
	OrderKey string `json:"order_key"`
	// Spread moves the due time later by a random part of it.
	Spread time.Duration `json:"spread"`
	// ExpiresAfter is how long after its due time the message may still be delivered.
	ExpiresAfter time.Duration `json:"expires_after"`
	IfExists     IfExists      `json:"if_exists"`
	// MaxWait goes with [Replace]. However often the message is replaced, it is due at most this long
	// after the first send.
	MaxWait time.Duration `json:"max_wait"`
	// DedupID makes a repeat store nothing. Without it, the client's own repeats are still safe.
	DedupID string `json:"dedup_id"`
}

// IfExists says what a send does when a scheduled message has the same key and tag.
type IfExists string

// The choices of [IfExists]. Add is the default.
const (
	Add     IfExists = "add"
	Keep    IfExists = "keep"
	Replace IfExists = "replace"
)

// Due is a due time, from [After], [At], [AtLocal], [AtLevel] or [Shift].
type Due struct{ fields fields }

// After counts from the server's clock.
func After(delay time.Duration) Due { return Due{fields{"delay": delay}} }

// At is an instant. A past one is due at once, and the zero time is refused.
func At(instant time.Time) Due { return Due{fields{"due_at": instant}} }

// AtLocal is a time such as "2027-03-01 09:00" in a zone such as "Asia/Shanghai".
func AtLocal(local, zone string) Due { return Due{fields{"due_at": local, "time_zone": zone}} }

// AtLevel is one of RocketMQ's delay levels, from 1 to 18.
func AtLevel(level int) Due { return Due{fields{"delay_level": level}} }

// Shift is for [Client.Reschedule], and moves each message from its own due time. It may be
// negative. A repeat moves them again, so do not retry one that may have been applied.
func Shift(by time.Duration) Due { return Due{fields{"shift": by}} }

// A Body is what a message carries, as it was sent.
type Body struct {
	Kind BodyKind
	// Data is the text without quotes, the JSON, or the bytes.
	Data []byte
}

// BodyKind tells text, JSON and bytes apart.
type BodyKind int

// The kinds of [Body].
const (
	TextBody BodyKind = iota
	JSONBody
	BytesBody
)

func (b Body) String() string { return string(b.Data) }

// Decode reads the body with [json.Unmarshal], for which text is a JSON string.
func (b Body) Decode(into any) error {
	data := b.Data
	if b.Kind == TextBody {
		data, _ = json.Marshal(string(data))
	}
	return json.Unmarshal(data, into)
}

// Content is what every stored message has.
type Content struct {
	ID           string            `json:"id"`
	Topic        string            `json:"topic"`
	Key          string            `json:"key"`
	Tag          string            `json:"tag"`
	Tenant       string            `json:"tenant"`
	Priority     int               `json:"priority"`
	OrderKey     string            `json:"order_key"`
	Headers      map[string]string `json:"headers"`
	Body         Body              `json:"body"`
	CreatedAt    time.Time         `json:"created_at"`
	DueAt        time.Time         `json:"due_at"`
	ExpiresAfter time.Duration     `json:"expires_after"`
}

func (m Message) encode() ([]byte, error) {
	object, err := toFields(m, m.Due.fields)
	if err != nil {
		return nil, err
	}
	name, body, err := encodeBody(m.Body)
	if err != nil {
		return nil, err
	}
	return withField(object, name, body)
}

// withField adds JSON to an object byte for byte, where encoding/json would compact it.
func withField(object fields, name string, value []byte) ([]byte, error) {
	rest, err := marshal(object)
	if err != nil {
		return nil, err
	}
	if rest = rest[1:]; len(object) > 0 {
		rest = slices.Insert(rest, 0, ',')
	}
	return fmt.Appendf(nil, `{%q:%s%s`, name, value, rest), nil
}

func encodeBody(body any) (field string, value []byte, err error) {
	switch body := body.(type) {
	case nil:
		return encodeBody("")
	case string:
		if err := checkText("Body", body); err != nil {
			return "", nil, fmt.Errorf("%w; send it as a []byte", err)
		}
	case []byte:
		value, err = json.Marshal(append([]byte{}, body...))
		return "body_base64", value, err
	case json.RawMessage:
		// Anything else could reach into the other messages of its request.
		if !json.Valid(body) {
			return "", nil, errors.New("laterq: Body: encoding/json does not read it as one JSON value")
		}
		return "body", body, nil
	case Body:
		switch body.Kind {
		case TextBody:
			return encodeBody(string(body.Data))
		case JSONBody:
			return encodeBody(json.RawMessage(body.Data))
		default:
			return encodeBody(body.Data)
		}
	}
	value, err = marshal(body)
	return "body", value, err
}
