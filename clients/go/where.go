package laterq

import (
	"maps"
	"time"
)

// Where holds conditions that a message must all meet, as in Where{}.Tenant("acme").Tag("reminder").
// They are methods, so that an empty text is refused instead of being left out, which would take more
// messages. A Where without any is refused too.
type Where struct{ fields fields }

// KeyPrefix takes the keys that start with the prefix.
func (w Where) KeyPrefix(prefix string) Where { return w.and("key_prefix", prefix) }

// Tag takes the messages with the tag.
func (w Where) Tag(tag string) Where { return w.and("tag", tag) }

// Tenant takes the tenant's messages.
func (w Where) Tenant(tenant string) Where { return w.and("tenant", tenant) }

// From takes the messages that are due at the instant or later.
func (w Where) From(instant time.Time) Where { return w.and("from", instant) }

// Until takes the messages that are due before the instant.
func (w Where) Until(instant time.Time) Where { return w.and("until", instant) }

func (w Where) and(name string, value any) Where {
	more := fields{}
	maps.Copy(more, w.fields)
	more[name] = value
	return Where{more}
}
