package laterq

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"time"
	"unicode/utf8"
)

// fields is a JSON object under construction.
type fields = map[string]any

// encode writes a request's JSON. Durations and times are written as the API does, and a struct
// leaves out its zero fields.
func encode(value any) ([]byte, error) {
	if raw, ok := value.(json.RawMessage); ok || value == nil {
		return raw, nil
	}
	converted, err := toWire("request", value)
	if err != nil {
		return nil, err
	}
	return marshal(converted)
}

func encodeQuery(filter any) (url.Values, error) {
	object, err := toFields(filter)
	query := url.Values{}
	for name, value := range object {
		query.Set(name, fmt.Sprint(value))
	}
	return query, err
}

// toFields merges structs and maps into one object.
func toFields(parts ...any) (fields, error) {
	merged := fields{}
	for _, part := range parts {
		converted, err := toWire("request", part)
		if err != nil {
			return nil, err
		}
		object, _ := converted.(fields)
		maps.Copy(merged, object)
	}
	return merged, nil
}

func toWire(name string, value any) (converted any, err error) {
	switch value := value.(type) {
	case nil, json.RawMessage:
		return value, nil
	case Where:
		return toWire(name, value.fields)
	case time.Time:
		return value.UTC().Format(time.RFC3339Nano), nil
	case time.Duration:
		// Rounding down would make a message early.
		milliseconds := value.Milliseconds()
		if value%time.Millisecond > 0 {
			milliseconds++
		}
		return fmt.Sprintf("%dms", milliseconds), nil
	}
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.String:
		return value, checkText(name, v.String())
	case reflect.Pointer:
		if !v.IsNil() {
			return toWire(name, v.Elem().Interface())
		}
	case reflect.Slice:
		entries := make([]any, v.Len())
		for i := 0; i < len(entries) && err == nil; i++ {
			entries[i], err = toWire(name, v.Index(i).Interface())
		}
		return entries, err
	case reflect.Map:
		object := fields{}
		for entry := v.MapRange(); err == nil && entry.Next(); {
			key := entry.Key().String()
			if err = checkText(name, key); err == nil {
				object[key], err = toWire(key, entry.Value().Interface())
			}
		}
		return object, err
	case reflect.Struct:
		object := fields{}
		for i := 0; i < v.NumField() && err == nil; i++ {
			if key := v.Type().Field(i).Tag.Get("json"); key != "" && key != "-" && !v.Field(i).IsZero() {
				object[key], err = toWire(key, v.Field(i).Interface())
			}
		}
		return object, err
	}
	return value, nil
}

// checkText refuses what encoding/json would change without a word.
func checkText(field, text string) error {
	if !utf8.ValidString(text) {
		return fmt.Errorf("laterq: %s: %.80q is not UTF-8", field, text)
	}
	return nil
}

// marshal is json.Marshal without the escapes for HTML, which other consumers would see in a body.
func marshal(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, fmt.Errorf("laterq: %w", err)
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), nil
}
