package laterq

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// webhookTolerance bounds how long a recorded request can be replayed.
const webhookTolerance = 5 * time.Minute

// A WebhookMessage is a message that the server has POSTed. Its signature covers the ID and the
// body's data, and not the other fields.
type WebhookMessage struct {
	// ID is the same at every attempt.
	ID       string
	Body     Body
	Topic    string
	Key      string
	Tag      string
	Tenant   string
	Priority int
	OrderKey string
	// Headers have their names in lower case.
	Headers map[string]string
	Attempt int
	DueAt   time.Time
}

// VerifyWebhook checks that a request was signed with the group's secret within five minutes of
// now, and returns its message. The body must be the bytes that arrived.
func VerifyWebhook(secret string, header http.Header, body []byte) (WebhookMessage, error) {
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "="))
	if err != nil || len(key) == 0 {
		return WebhookMessage{}, errors.New("laterq: secret: it is not whsec_ and a key in Base64")
	}
	id, timestamp := header.Get("Webhook-Id"), header.Get("Webhook-Timestamp")
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	wanted := []byte("v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	matches := func(signature string) bool { return hmac.Equal([]byte(signature), wanted) }
	if !slices.ContainsFunc(strings.Fields(header.Get("Webhook-Signature")), matches) {
		return WebhookMessage{}, errors.New("laterq: webhook-signature: it does not match the secret and the body")
	}
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	if err != nil || time.Since(time.Unix(seconds, 0)).Abs() > webhookTolerance {
		return WebhookMessage{}, fmt.Errorf("laterq: webhook-timestamp: it is over %v from now", webhookTolerance)
	}

	field := func(name string) string { return unescape(header.Get("Laterq-" + name)) }
	message := WebhookMessage{
		ID: id, Body: Body{BytesBody, body},
		Topic: field("Topic"), Key: field("Key"), Tag: field("Tag"), Headers: map[string]string{},
		Tenant: field("Tenant"), OrderKey: field("Order-Key"),
	}
	message.Priority, _ = strconv.Atoi(field("Priority"))
	message.Attempt, _ = strconv.Atoi(field("Attempt"))
	message.DueAt, _ = time.Parse(time.RFC3339, field("Due-At"))
	for name := range header {
		if own, ok := strings.CutPrefix(strings.ToLower(name), "laterq-header-"); ok {
			message.Headers[unescape(own)] = unescape(header.Get(name))
		}
	}
	switch mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";"); mediaType {
	case "text/plain":
		message.Body.Kind = TextBody
	case "application/json":
		message.Body.Kind = JSONBody
	}
	return message, nil
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
