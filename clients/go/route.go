package laterq

import (
	"fmt"
	"regexp"
	"strings"
)

var validName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// A route is a path on the server. A bad name is kept as its error, for the request to report.
type route struct {
	path string
	err  error
}

func topicRoute(topic string) route { return route{path: "v1/topics"}.named("topic", topic) }

func groupRoute(topic, group string) route {
	return topicRoute(topic).join("groups").named("group", group)
}

func scheduleRoute(topic, name string) route {
	return topicRoute(topic).join("schedules").named("schedule", name)
}

func (r route) join(segment string) route { return route{r.path + "/" + segment, r.err} }

// named checks the name, because a URL with ".." or "/" in a name would name something else.
func (r route) named(field, name string) route {
	if r.err == nil && (len(name) > 200 || !validName.MatchString(name) || strings.Trim(name, ".") == "") {
		r.err = fmt.Errorf("laterq: %s: %.80q is not 1 to 200 of A-Z a-z 0-9 . _ -", field, name)
	}
	return r.join(name)
}
