// What is particular to Go. The shared scenarios cover the rest.

package laterq_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"laterq"
	"laterq/laterqtest"
)

func TestSettingsComeBackAsTheyWerePut(t *testing.T) {
	t.Parallel()
	server := laterqtest.Start(t, "--webhook-hosts", "127.0.0.1")
	client, ctx := server.Client, t.Context()
	long, jitter := 9*24*time.Hour+90*time.Minute+1500*time.Millisecond, 0.0

	topic := laterq.TopicSettings{Retention: &long, DedupWindow: &long}
	same(t, must(client.PutTopic(ctx, "t", topic)).TopicSettings, topic)
	group := laterq.GroupSettings{
		Start: "earliest", Tags: []string{"lease", `"body":`}, Lease: time.Minute, MaxAttempts: 3,
		Backoff: []time.Duration{time.Millisecond, long}, Jitter: &jitter, Ordered: true, Rate: 0.5,
		TenantConcurrency: 4, TenantRate: 1.5, Timeout: long,
		Webhook: &laterq.WebhookSettings{
			URL: server.URL + "/unused", Timeout: time.Second, Concurrency: 2, Headers: map[string]string{"timeout": "1s"},
		},
	}
	must(client.PutGroup(ctx, "t", "g", group))
	group.Webhook.Headers["timeout"] = ""
	same(t, collect(client.Topics(ctx))[0].Groups[0].GroupSettings, group)
	patched := must(client.PatchGroup(ctx, "t", "g", laterq.Patch{"lease": time.Hour, "tags": nil}))
	group.Lease, group.Tags = time.Hour, nil
	same(t, patched.GroupSettings, group)

	start := time.Now().Add(time.Hour).Truncate(time.Second).UTC()
	schedule := laterq.ScheduleSettings{Every: long, StartAt: start, Count: 2, Missed: "skip"}
	must(client.PutSchedule(ctx, "other", "s", laterq.Message{Body: []byte{0xff}}, schedule))
	listed := collect(client.Schedules(ctx, "other"))[0]
	same(t, listed.Upcoming, []time.Time{start, start.Add(long)})
	same(t, listed.Every, long)
	same(t, listed.Message.Body, laterq.Body{Kind: laterq.BytesBody, Data: []byte{0xff}})
	failsWith(t, client.DeleteSchedule(ctx, "other", "s", laterq.IfMatch(listed.ETag)), "IfMatch")
}

func TestTheCallsThatTheScenariosLeaveOut(t *testing.T) {
	t.Parallel()
	client, ctx := laterqtest.Start(t).Client, t.Context()
	same(t, must(client.Ready(ctx)).Store, "embedded")
	now := must(client.SetClock(ctx, time.Now().AddDate(1, 0, 0)))
	due := now.Add(90 * time.Minute)
	must(client.Send(ctx, "t", laterq.Message{Due: laterq.At(due), ExpiresAfter: time.Nanosecond}))
	same(t, must(client.Forecast(ctx, "t", 2*time.Hour, time.Hour))[1].Count, 1)
	same(t, collect(client.Messages(ctx, "t", laterq.MessageFilter{From: due}))[0].ExpiresAfter, time.Millisecond)
	same(t, len(collect(client.Messages(ctx, "t", laterq.MessageFilter{Until: due}))), 0)

	must(client.SendBatch(ctx, "t", []laterq.Message{{Key: "a"}, {Key: "b"}}))
	for _, delivery := range must(client.Receive(ctx, "t", "g", laterq.ReceiveOptions{Max: 2})) {
		must(client.Nack(ctx, "t", "g", laterq.NackOptions{Dead: true}, delivery.Receipt))
	}
	only := laterq.DeadSelection{All: true, Filter: laterq.DeadFilter{Key: "a"}}
	same(t, must(client.Discard(ctx, "t", "g", only)), 1)
	same(t, collect(client.DeadLetters(ctx, "t", "g", laterq.DeadFilter{}))[0].Key, "b")
}

func TestABodyArrivesAsItWasSentAndCanBeSentOn(t *testing.T) {
	t.Parallel()
	client, ctx := laterqtest.Start(t).Client, t.Context()
	headers := map[string]string{"body": "{", "body_base64": "!", "lease": "1h", "headers": `\`}
	var messages []laterq.Message
	for _, body := range []any{nil, `"\`, []byte(nil), map[string]string{"lease": "<1h>"}, json.RawMessage("[1.0, 2]")} {
		messages = append(messages, laterq.Message{Body: body, Headers: headers})
	}
	must(client.SendBatch(ctx, "first", messages))
	for _, message := range collect(client.Messages(ctx, "first", laterq.MessageFilter{})) {
		must(client.Send(ctx, "second", laterq.Message{Body: message.Body, Headers: message.Headers}))
	}
	var kinds []laterq.BodyKind
	var texts []string
	for _, message := range collect(client.Messages(ctx, "second", laterq.MessageFilter{})) {
		same(t, message.Headers, headers)
		kinds, texts = append(kinds, message.Body.Kind), append(texts, message.Body.String())
	}
	same(t, kinds, []laterq.BodyKind{laterq.TextBody, laterq.TextBody, laterq.BytesBody, laterq.JSONBody, laterq.JSONBody})
	same(t, texts, []string{"", `"\`, "", `{"lease":"<1h>"}`, "[1.0, 2]"})
}

func TestWhatCannotBeSentIsRefusedByName(t *testing.T) {
	t.Parallel()
	client, ctx := laterqtest.Start(t).Client, t.Context()
	for cause, message := range map[string]laterq.Message{
		"due_at":           {Due: laterq.At(time.Time{})},
		"key":              {Key: "\xff"},
		"headers":          {Headers: map[string]string{"\xff": ""}},
		"as a []byte":      {Body: "\xff"},
		"one JSON value":   {Body: json.RawMessage(`1}, {"body": 2`)},
		"unsupported type": {Body: func() {}},
	} {
		failsWith(t, errorOf(client.Send(ctx, "t", message)), cause)
	}
	failsWith(t, errorOf(client.Reschedule(ctx, "t", laterq.Selection{Keys: []string{"k"}}, laterq.Due{})), "no new time")
	same(t, len(collect(client.Topics(ctx))), 0)

	for _, urls := range []string{"", "127.0.0.1:7460", "http://127.0.0.1,", "http://me:secret@127.0.0.1", "http://127.0.0.1?"} {
		err := errorOf(laterq.New(urls, laterq.Options{}))
		failsWith(t, err, "url: ")
		same(t, strings.Contains(err.Error(), "secret"), false)
	}
	failsWith(t, errorOf(laterq.New("http://127.0.0.1", laterq.Options{Token: "a\n"})), "Token: ")
}

func TestACallerThatLeavesHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	server := laterqtest.Start(t)
	impatient, leave := context.WithCancel(t.Context())
	defer leave()
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(server.URL)))
	var first sync.Once
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first.Do(func() {
			must(io.ReadAll(r.Body))
			leave()
			<-r.Context().Done()
		})
		if r.Context().Err() == nil {
			forward.ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()
	client := must(laterq.New(proxy.URL, laterq.Options{Timeout: time.Hour}))

	err := errorOf(client.Send(impatient, "t", laterq.Message{Body: "hangs"}))
	same(t, errors.Is(err, context.Canceled), true)
	same(t, errors.Is(errorOf(client.Send(impatient, "t", laterq.Message{Body: "too late"})), context.Canceled), true)
	must(client.Send(t.Context(), "t", laterq.Message{Body: "next"}))
	stored := collect(client.Messages(t.Context(), "t", laterq.MessageFilter{}))
	same(t, len(stored), 1)
	same(t, stored[0].Body.String(), "next")
}

func TestACertificateMustBeTrusted(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(must(url.Parse(laterqtest.Start(t).URL))))
	proxy.Config.ErrorLog = log.New(io.Discard, "", 0)
	proxy.StartTLS()
	defer proxy.Close()

	doubting := must(laterq.New(proxy.URL, laterq.Options{RetryFor: time.Hour}))
	failsWith(t, errorOf(doubting.Send(t.Context(), "t", laterq.Message{})), "certificate")
	trusting := must(laterq.New(proxy.URL, laterq.Options{TLS: proxy.Client().Transport.(*http.Transport).TLSClientConfig}))
	same(t, must(trusting.Send(t.Context(), "t", laterq.Message{})).Outcome, "created")
}
