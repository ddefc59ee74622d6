package laterq_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"laterq"
	"laterq/laterqtest"
)

func TestOnlyWhatTheServerHasJustSignedIsVerified(t *testing.T) {
	t.Parallel()
	type request struct {
		header http.Header
		body   []byte
	}
	requests := make(chan request, 8)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		requests <- request{r.Header.Clone(), must(io.ReadAll(r.Body))}
	}))
	defer hook.Close()
	client, ctx := laterqtest.Start(t, "--webhook-hosts", "127.0.0.1").Client, t.Context()
	settings := laterq.GroupSettings{Webhook: &laterq.WebhookSettings{URL: hook.URL, Headers: map[string]string{"X-Key": "1"}}}
	secret := must(client.PutGroup(ctx, "t", "g", settings)).Webhook.Secret

	var last request
	for kind, data := range []string{"订单", `{"n": 1}`, "\xff\x00"} {
		body, headers := laterq.Body{Kind: laterq.BodyKind(kind), Data: []byte(data)}, map[string]string{"é": "a+b %"}
		sent := must(client.Send(ctx, "t", laterq.Message{Body: body, Key: "订单 1", Tag: "x", Headers: headers}))
		last = <-requests
		same(t, must(laterq.VerifyWebhook(secret, last.header, last.body)), laterq.WebhookMessage{
			ID: sent.ID, Body: body, Topic: "t", Key: "订单 1", Tag: "x", Headers: headers, Attempt: 1, DueAt: sent.DueAt,
		})
	}

	rotated := must(client.RotateSecret(ctx, "t", "g", time.Hour))
	same(t, rotated.OldSecretUntil.After(time.Now()), true)
	// The server signs with the new secret a moment after its reply.
	var twice request
	for !strings.Contains(twice.header.Get("Webhook-Signature"), " ") {
		must(client.Send(ctx, "t", laterq.Message{Tenant: "甲 方", Priority: 9, OrderKey: "a%b"}))
		twice = <-requests
	}
	same(t, twice.header.Get("X-Key"), "1")
	for _, secret := range []string{secret, rotated.Secret} {
		message := must(laterq.VerifyWebhook(secret, twice.header, twice.body))
		same(t, []any{message.Tenant, message.Priority, message.OrderKey}, []any{"甲 方", 9, "a%b"})
	}

	verify := func(secret string, changes map[string]string) error {
		header := last.header.Clone()
		for name, value := range changes {
			header.Set(name, value)
		}
		return errorOf(laterq.VerifyWebhook(secret, header, last.body))
	}
	same(t, verify(secret, map[string]string{"Webhook-Signature": "v1,other " + last.header.Get("Webhook-Signature")}), nil)
	failsWith(t, errorOf(laterq.VerifyWebhook(secret, last.header, []byte("other"))), "webhook-signature: ")
	for _, name := range []string{"Webhook-Id", "Webhook-Timestamp", "Webhook-Signature"} {
		failsWith(t, verify(secret, map[string]string{name: ""}), "webhook-signature: ")
	}
	failsWith(t, verify("whsec_b3RoZXI=", nil), "webhook-signature: ")
	failsWith(t, verify("", nil), "secret: ")
	for _, offset := range []time.Duration{-10 * time.Minute, 10 * time.Minute} {
		timestamp := fmt.Sprint(time.Now().Add(offset).Unix())
		mac := hmac.New(sha256.New, must(base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))))
		must(fmt.Fprintf(mac, "%s.%s.%s", last.header.Get("Webhook-Id"), timestamp, last.body))
		signature := "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
		changes := map[string]string{"Webhook-Timestamp": timestamp, "Webhook-Signature": signature}
		failsWith(t, verify(secret, changes), "webhook-timestamp: ")
	}
}
