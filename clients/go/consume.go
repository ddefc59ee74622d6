package laterq

import (
	"context"
	"net/http"
	"time"
)

// A Delivery is a message under a lease.
type Delivery struct {
	Content
	// Attempt counts from 1.
	Attempt    int       `json:"attempt"`
	Receipt    string    `json:"receipt"`
	LeaseUntil time.Time `json:"lease_until"`
}

// ReceiveOptions are the settings of [Client.Receive].
type ReceiveOptions struct {
	// Max is 1 by default, and at most 1,000.
	Max int `json:"max"`
	// Wait is how long to wait for a first message, up to a minute. Zero does not wait.
	Wait time.Duration `json:"-"`
	// Lease is the group's by default.
	Lease time.Duration `json:"lease"`
}

// NackOptions are the settings of [Client.Nack].
type NackOptions struct {
	// Error is kept with the message.
	Error string `json:"error"`
	// Delay replaces the group's backoff.
	Delay *time.Duration `json:"delay"`
	// Dead makes the message a dead letter at once.
	Dead bool `json:"dead"`
}

// Settled is the answer to a call on receipts.
type Settled struct {
	Done int `json:"done"`
	// Stale lists the receipts that changed nothing, because their delivery was over.
	Stale []string `json:"stale"`
}

// Receive leases messages as soon as any are due. Most programs use a [Worker] instead.
func (c *Client) Receive(ctx context.Context, topic, group string, options ReceiveOptions) ([]Delivery, error) {
	return c.receive(ctx, topic, group, options, 0)
}

func (c *Client) receive(
	ctx context.Context, topic, group string, options ReceiveOptions, retryFor time.Duration,
) ([]Delivery, error) {
	body, err := toFields(options, fields{"wait": options.Wait})
	if err != nil {
		return nil, err
	}
	type received struct{ Messages []Delivery }
	reply, err := call[received](ctx, c, request{
		method: http.MethodPost, route: groupRoute(topic, group).join("receive"), body: body,
		expect: "messages", held: max(options.Wait, 0), retryFor: retryFor,
	})
	return reply.Messages, err
}

// Ack finishes deliveries for this group. Concurrent calls with one receipt each share requests.
func (c *Client) Ack(ctx context.Context, topic, group string, receipts ...string) (Settled, error) {
	route := groupRoute(topic, group)
	if len(receipts) != 1 || checkText("receipts", receipts[0]) != nil {
		return c.settle(ctx, route.join("ack"), receipts, nil, 0)
	}
	return c.settlements.do(ctx, c, c.acks(route, retryPolicy{}), receipts[0])
}

// Nack fails deliveries. They are retried, or become dead letters after the last attempt.
func (c *Client) Nack(
	ctx context.Context, topic, group string, options NackOptions, receipts ...string,
) (Settled, error) {
	return c.settle(ctx, groupRoute(topic, group).join("nack"), receipts, options, 0)
}

// Snooze hands deliveries back until after the delay, and spends no attempt.
func (c *Client) Snooze(
	ctx context.Context, topic, group string, delay time.Duration, receipts ...string,
) (Settled, error) {
	return c.settle(ctx, groupRoute(topic, group).join("snooze"), receipts, fields{"delay": delay}, 0)
}

// Extend makes leases last for this long from now. The receipts stay good.
func (c *Client) Extend(
	ctx context.Context, topic, group string, lease time.Duration, receipts ...string,
) (Settled, error) {
	return c.settle(ctx, groupRoute(topic, group).join("extend"), receipts, fields{"lease": lease}, 0)
}

func (c *Client) acks(group route, retry retryPolicy) batching[Settled] {
	post := func(ctx context.Context, receipts []string) ([]Settled, error) {
		settled, err := c.settle(ctx, group.join("ack"), receipts, nil, retry.duration)
		stale := map[string]bool{}
		for _, receipt := range settled.Stale {
			stale[receipt] = true
		}
		each := make([]Settled, len(receipts))
		for i, receipt := range receipts {
			if each[i].Done = 1; stale[receipt] {
				each[i] = Settled{Stale: []string{receipt}}
			}
		}
		return each, err
	}
	return batching[Settled]{name: group.path, retry: retry, distinct: true, post: post}
}

func (c *Client) settle(
	ctx context.Context, route route, receipts []string, options any, retryFor time.Duration,
) (Settled, error) {
	body, err := toFields(options, fields{"receipts": receipts})
	if err != nil {
		return Settled{}, err
	}
	return call[Settled](ctx, c, request{
		method: http.MethodPost, route: route, body: body, expect: "stale", retryFor: retryFor,
	})
}
