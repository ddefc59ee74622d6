// Command driver is the Go end of the protocol in clients/scenarios/README.md. It uses the public
// API only.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"laterq"
)

var (
	ctx = context.Background()

	// mutex guards the maps and standard output.
	mutex    sync.Mutex
	clients  = map[clientOptions]*laterq.Client{}
	workers  = map[int]runningWorker{}
	finishes = map[string]chan arguments{}
)

type runningWorker struct {
	*laterq.Worker
	stop context.CancelFunc
}

func main() {
	for input := json.NewDecoder(os.Stdin); ; {
		var c command
		if input.Decode(&c) != nil {
			return
		}
		go func() {
			if result, err := perform(c); err != nil {
				write(object{"id": c.ID, "error": showError(err)})
			} else {
				write(object{"id": c.ID, "ok": show(result)})
			}
		}()
	}
}

func perform(c command) (any, error) {
	client, topic, group := connect(c.Client), c.Topic, c.Group
	if c.Op == "send_batch" {
		var messages []laterq.Message
		for _, a := range parse[[]arguments](c.Request) {
			messages = append(messages, a.message())
		}
		return client.SendBatch(ctx, topic, messages)
	}
	a := parse[arguments](c.Request)
	selection := laterq.Selection{Keys: a.Keys, IDs: a.IDs, Where: a.where(), Tag: a.Tag, DryRun: a.DryRun}
	deadFilter := laterq.DeadFilter{Tenant: a.Tenant, Reason: a.Reason, Error: a.Error, DiedBy: a.DiedBy}
	dead := laterq.DeadSelection{IDs: a.IDs, All: a.All, Filter: deadFilter}
	switch c.Op {
	case "send":
		return client.Send(ctx, topic, a.message())
	case "messages":
		filter := laterq.MessageFilter{Key: a.Key, KeyPrefix: a.KeyPrefix, Tag: a.Tag, Tenant: a.Tenant, State: a.State}
		return collect(client.Messages(ctx, topic, filter))
	case "message":
		return client.Message(ctx, topic, a.ID)
	case "cancel":
		if a.Force {
			return client.ForceCancel(ctx, topic, selection)
		}
		return client.Cancel(ctx, topic, selection)
	case "cancel_key":
		return client.CancelKey(ctx, topic, a.Key, a.Tag)
	case "reschedule":
		return client.Reschedule(ctx, topic, selection, a.due())
	case "put_topic":
		return client.PutTopic(ctx, topic, laterq.TopicSettings{Retention: a.Retention.optional()}, a.conditions()...)
	case "patch_topic":
		return client.PatchTopic(ctx, topic, laterq.Patch{"retention": a.Retention.value()})
	case "topic":
		return client.Topic(ctx, topic)
	case "delete_topic":
		return nil, client.DeleteTopic(ctx, topic, a.conditions()...)
	case "put_schedule":
		settings := laterq.ScheduleSettings{Cron: a.Cron, CronDialect: a.CronDialect, TimeZone: a.TimeZone, Overlap: a.Overlap}
		return client.PutSchedule(ctx, topic, c.Name, cmp.Or(a.Message, &arguments{}).message(), settings, a.conditions()...)
	case "patch_schedule":
		return client.PatchSchedule(ctx, topic, c.Name, laterq.Patch{"count": a.Count})
	case "schedule":
		return client.Schedule(ctx, topic, c.Name)
	case "delete_schedule":
		return nil, client.DeleteSchedule(ctx, topic, c.Name, a.conditions()...)
	case "put_group":
		settings := laterq.GroupSettings{
			Tags: a.Tags, MaxAttempts: a.MaxAttempts, Timeout: a.Timeout.value(),
			TenantConcurrency: a.TenantConcurrency, TenantRate: a.TenantRate,
		}
		for _, pause := range a.Backoff {
			settings.Backoff = append(settings.Backoff, pause.value())
		}
		return client.PutGroup(ctx, topic, group, settings, a.conditions()...)
	case "patch_group":
		return client.PatchGroup(ctx, topic, group, laterq.Patch{"max_attempts": a.MaxAttempts})
	case "group":
		return client.Group(ctx, topic, group)
	case "delete_group":
		return nil, client.DeleteGroup(ctx, topic, group, a.conditions()...)
	case "pause":
		return client.Pause(ctx, topic, group)
	case "resume":
		return client.Resume(ctx, topic, group)
	case "seek":
		return client.SeekGroup(ctx, topic, group, a.To)
	case "receive":
		return client.Receive(ctx, topic, group, laterq.ReceiveOptions{Max: a.Max, Wait: a.wait(), Lease: a.Lease.value()})
	case "ack":
		return client.Ack(ctx, topic, group, a.Receipts...)
	case "nack":
		options := laterq.NackOptions{Error: a.errorText(), Delay: a.Delay.optional(), Dead: a.Dead}
		return client.Nack(ctx, topic, group, options, a.Receipts...)
	case "snooze":
		return client.Snooze(ctx, topic, group, a.Delay.value(), a.Receipts...)
	case "extend":
		return client.Extend(ctx, topic, group, a.Lease.value(), a.Receipts...)
	case "dead_letters":
		return collect(client.DeadLetters(ctx, topic, group, deadFilter))
	case "dead_summary":
		return client.DeadSummary(ctx, topic, group, deadFilter)
	case "tenants":
		return client.Tenants(ctx, topic, group, a.Limit)
	case "redrive":
		return client.Redrive(ctx, topic, group, dead, 0)
	case "discard":
		return client.Discard(ctx, topic, group, dead)
	case "now":
		return client.Now(ctx)
	case "advance_clock":
		return client.AdvanceClock(ctx, a.Advance.value())
	case "work":
		options := laterq.WorkerOptions{Concurrency: a.Concurrency, Lease: a.Lease.value()}
		running, stop := context.WithCancel(ctx)
		defer stop()
		worker := client.Worker(topic, group, handler(c.ID), options)
		put(workers, c.ID, runningWorker{worker, stop})
		return nil, worker.Run(running)
	case "stop":
		get(workers, a.Worker).stop()
		return nil, nil
	case "failure":
		return showError(get(workers, a.Worker).Failure()), nil
	case "finish":
		get(finishes, a.Receipt) <- a
		return nil, nil
	}
	return nil, fmt.Errorf("unknown op %q", c.Op)
}

func handler(worker int) laterq.Handler {
	return func(_ context.Context, delivery laterq.Delivery) error {
		finish := make(chan arguments)
		put(finishes, delivery.Receipt, finish)
		write(object{"id": worker, "handling": show(delivery)})
		switch a := <-finish; a.Outcome {
		case "fail":
			return errors.New(a.errorText())
		case "snooze":
			return laterq.Snooze(a.Delay.value())
		case "reject":
			return laterq.Reject(errors.New(a.errorText()))
		}
		return nil
	}
}

func connect(options clientOptions) *laterq.Client {
	mutex.Lock()
	defer mutex.Unlock()
	if clients[options] == nil {
		retryFor := options.RetryFor.value()
		if retryFor == 0 {
			retryFor = -1
		}
		settings := laterq.Options{Token: options.Token, Timeout: options.Timeout.value(), RetryFor: retryFor}
		clients[options] = must(laterq.New(options.URL, settings))
	}
	return clients[options]
}

func write(reply object) {
	line := must(json.Marshal(reply))
	mutex.Lock()
	defer mutex.Unlock()
	must(os.Stdout.Write(append(line, '\n')))
}

func put[K comparable, V any](table map[K]V, key K, value V) {
	mutex.Lock()
	defer mutex.Unlock()
	table[key] = value
}

func get[K comparable, V any](table map[K]V, key K) V {
	mutex.Lock()
	defer mutex.Unlock()
	return table[key]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
