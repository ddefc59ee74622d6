-- Checking and encoding what applications give. The limits are the server's defaults.

CREATE OR REPLACE FUNCTION laterq.refuse(p_detail text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = p_detail;
END $$;

CREATE OR REPLACE FUNCTION laterq.checked_topic(p_name text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF p_name IS NULL OR octet_length(p_name) > rust.MAX_NAME_LENGTH
        OR p_name COLLATE "C" !~ '^[A-Za-z0-9._-]+$' OR btrim(p_name, '.') = '' THEN
        PERFORM laterq.refuse(format(
            'topic: %L is not a name; a name is 1 to %s of A-Z a-z 0-9 . _ -, not only dots',
            left(p_name, 60), rust.MAX_NAME_LENGTH));
    END IF;
    RETURN p_name;
END $$;

CREATE OR REPLACE FUNCTION laterq.checked_label(p_field text, p_text text, p_most_bytes integer)
RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    bytes bytea := convert_to(p_text, 'UTF8');
BEGIN
    IF length(bytes) = 0 THEN
        PERFORM laterq.refuse(p_field || ': is empty; give a value, or leave it out');
    ELSIF length(bytes) > p_most_bytes THEN
        PERFORM laterq.refuse(format(
            '%s: is %s bytes long; shorten it to %s at most', p_field, length(bytes),
                p_most_bytes));
    END IF;
    RETURN bytes;
END $$;

CREATE OR REPLACE FUNCTION laterq.checked_ms(p_field text, p_span interval) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF extract(epoch FROM p_span) * 1000 > rust.Limits.delay_ms THEN
        PERFORM laterq.refuse(format(
            '%s: is more than %s days; shorten it', p_field, rust.Limits.delay_ms / rust.DAY_MS));
    ELSIF extract(year FROM p_span) <> 0 OR extract(month FROM p_span) <> 0 THEN
        PERFORM laterq.refuse(p_field || ': months and years vary in length; write days');
    END IF;
    RETURN ceil(extract(epoch FROM p_span) * 1000)::bigint;
END $$;

-- A JSON string is text, as it is over HTTP.
CREATE OR REPLACE FUNCTION laterq.json_kind(p_type text)
RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE p_type WHEN 'string' THEN rust.BodyKind.Text ELSE rust.BodyKind.Json END
$$;

CREATE OR REPLACE FUNCTION laterq.json_bytes(p_body json) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT convert_to(CASE WHEN json_typeof(p_body) = 'string' THEN p_body #>> '{}'
        ELSE btrim(p_body::text, E' \t\r\n') END, 'UTF8')
$$;

-- The extras and then the body, as the crate laterq-core describes them.
CREATE OR REPLACE FUNCTION laterq.content(
    p_kind integer, p_body bytea, p_headers jsonb, d laterq.draft
) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    fields bytea := laterq.field(rust.EXTRAS_PRIORITY, substr(int8send(d.priority), 8))
        || laterq.field(rust.EXTRAS_TENANT, d.tenant)
        || laterq.field(rust.EXTRAS_ORDER_KEY, d.order_key);
    header record;
    headers integer := 0;
    bytes integer := 0;
BEGIN
    IF p_body IS NULL THEN
        PERFORM laterq.refuse('body: is NULL; give a value, or '''' for none');
    ELSIF length(p_body) > rust.Limits.body_bytes THEN
        PERFORM laterq.refuse(format(
            'body: is %s bytes, and the limit is %s; keep it elsewhere and send a reference',
            length(p_body), rust.Limits.body_bytes));
    ELSIF jsonb_typeof(p_headers) <> 'object' THEN
        PERFORM laterq.refuse('headers: is not an object; write {"name": "value"}');
    END IF;
    FOR header IN
        SELECT convert_to(h.key, 'UTF8') AS name, convert_to(h.value #>> '{}', 'UTF8') AS value,
            jsonb_typeof(h.value) = 'string' AS is_text
        FROM jsonb_each(p_headers) h
    LOOP
        headers := headers + 1;
        bytes := bytes + length(header.name) + length(header.value);
        IF NOT header.is_text OR length(header.name) = 0 THEN
            PERFORM laterq.refuse(
                'headers: one lacks a name or a string value; write {"name": "value"}');
        ELSIF headers > rust.Limits.headers OR bytes > rust.Limits.header_bytes THEN
            PERFORM laterq.refuse(format(
                'headers: are more than %s, or %s bytes; move some into the body',
                rust.Limits.headers, rust.Limits.header_bytes));
        END IF;
        fields := fields || laterq.field(rust.EXTRAS_HEADER_NAME, header.name)
            || laterq.field(rust.EXTRAS_HEADER_VALUE, header.value);
    END LOOP;
    RETURN laterq.long_extras(p_kind, fields) || p_body;
END $$;

CREATE OR REPLACE FUNCTION laterq.long_extras(p_kind integer, p_fields bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$
    SELECT int2send((rust.EXTRAS_LONG * 256 + p_kind)::smallint) || int4send(length(p_fields))
        || p_fields
$$;

-- Empty for NULL.
CREATE OR REPLACE FUNCTION laterq.field(p_letter bytea, p_bytes bytea)
RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    field bytea := p_letter;
    rest integer := length(p_bytes);
BEGIN
    WHILE rest > 127 LOOP
        field := field || set_byte('0', 0, 128 | (rest & 127));
        rest := rest >> 7;
    END LOOP;
    RETURN coalesce(field || set_byte('0', 0, rest) || p_bytes, '');
END $$;
