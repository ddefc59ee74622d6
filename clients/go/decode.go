package laterq

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
)

// decode reads a reply, after rewriting its bodies and durations into the JSON of [Body] and
// [time.Duration]. That also hides each body from encoding/json, which would refuse a whole reply
// for one that is nested too deeply.
func decode(reply []byte, into any) error {
	rewritten := make([]byte, 0, len(reply))
	for {
		quote := bytes.IndexByte(reply, '"')
		if quote < 0 {
			return json.Unmarshal(append(rewritten, reply...), into)
		}
		end := quote + valueLength(reply[quote:])
		rewritten = append(rewritten, reply[:quote]...)
		name := reply[quote:end]
		reply = reply[end:]

		rest, isField := bytes.CutPrefix(bytes.TrimSpace(reply), []byte(":"))
		rewrite := rewriters[string(name)]
		if !isField || rewrite == nil {
			rewritten = append(rewritten, name...)
			continue
		}
		rest = bytes.TrimSpace(rest)
		end = valueLength(rest)
		rewritten, reply = rewrite(rewritten, name, rest[:end]), rest[end:]
	}
}

var rewriters = map[string]func(out, name, value []byte) []byte{
	// A header may have any of the names below.
	`"headers"`:       appendField,
	`"body"`:          appendBody,
	`"body_base64"`:   appendBytesBody,
	`"backoff"`:       appendDurations,
	`"dedup_window"`:  appendDurations,
	`"every"`:         appendDurations,
	`"expires_after"`: appendDurations,
	`"lease"`:         appendDurations,
	`"retention"`:     appendDurations,
	`"timeout"`:       appendDurations,
}

func appendField(out, name, value []byte) []byte { return fmt.Appendf(out, "%s:%s", name, value) }

func appendBody(out, _, value []byte) []byte {
	kind := JSONBody
	if text := ""; bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &text) == nil {
		kind, value = TextBody, []byte(text)
	}
	out = fmt.Appendf(out, `"body":{"Kind":%d,"Data":"`, kind)
	return append(base64.StdEncoding.AppendEncode(out, value), `"}`...)
}

func appendBytesBody(out, _, value []byte) []byte {
	return fmt.Appendf(out, `"body":{"Kind":%d,"Data":%s}`, BytesBody, value)
}

var (
	quotedDuration = regexp.MustCompile(`"(\d+(ms|[smhd]) ?)+"`)
	durationPart   = regexp.MustCompile(`(\d+)(ms|[smhd])`)
	durationUnits  = map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	}
)

// appendDurations turns each text such as "1h 30m" into nanoseconds.
func appendDurations(out, name, value []byte) []byte {
	return appendField(out, name, quotedDuration.ReplaceAllFunc(value, func(text []byte) []byte {
		var total int64
		for _, part := range durationPart.FindAllStringSubmatch(string(text), -1) {
			count, _ := strconv.ParseInt(part[1], 10, 64)
			unit := int64(durationUnits[part[2]])
			total += min(count, (math.MaxInt64-total)/unit) * unit
		}
		return strconv.AppendInt(nil, total, 10)
	}))
}

// valueLength measures the JSON value at the start of text, without checking it.
func valueLength(text []byte) int {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch char := text[i]; {
		case inString && char == '\\':
			i++
		case char == '"':
			if inString = !inString; !inString && depth == 0 {
				return i + 1
			}
		case inString:
		case char == '[' || char == '{':
			depth++
		case depth == 0 && (char == ',' || char == ']' || char == '}'):
			return i
		case char == ']' || char == '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}
