-- Checking and encoding what callers give. The limits are the server's defaults.

CREATE FUNCTION laterq.refuse(p_detail text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = p_detail;
END $$;

CREATE FUNCTION laterq.checked_topic(p_name text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF p_name IS NULL OR octet_length(p_name) > 200
        OR p_name COLLATE "C" !~ '^[A-Za-z0-9._-]+$' OR btrim(p_name, '.') = '' THEN
        PERFORM laterq.refuse(format(
            'topic: %L is not a name; a name is 1 to 200 of A-Z a-z 0-9 . _ -, not only dots',
            left(p_name, 60)));
    END IF;
    RETURN p_name;
END $$;

CREATE FUNCTION laterq.checked_label(p_field text, p_text text, p_most_bytes integer) RETURNS bytea
LANGUAGE plpgsql AS $$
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

CREATE FUNCTION laterq.checked_ms(p_field text, p_span interval) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF p_span > interval '3653 days' THEN
        PERFORM laterq.refuse(p_field || ': is more than 3653 days; shorten it');
    ELSIF extract(year FROM p_span) <> 0 OR extract(month FROM p_span) <> 0 THEN
        PERFORM laterq.refuse(p_field || ': months and years vary in length; write days');
    END IF;
    RETURN ceil(extract(epoch FROM p_span) * 1000)::bigint;
END $$;

-- A JSON string is text, as it is over HTTP.
CREATE FUNCTION laterq.json_bytes(p_body json) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT convert_to(CASE WHEN json_typeof(p_body) = 'string' THEN p_body #>> '{}'
        ELSE btrim(p_body::text, E' \t\r\n') END, 'UTF8')
$$;

-- Version 1 of the content format, which the crate laterq-remote describes.
CREATE FUNCTION laterq.content(p_kind integer, p_body bytea, p_headers jsonb) RETURNS bytea
LANGUAGE plpgsql AS $$
DECLARE
    head bytea := ''::bytea;
    header record;
    headers integer := 0;
    bytes integer := 0;
BEGIN
    IF p_body IS NULL THEN
        PERFORM laterq.refuse('body: is NULL; give a value, or '''' for none');
    ELSIF length(p_body) > 4194304 THEN
        PERFORM laterq.refuse(format(
            'body: is %s bytes, and the limit is 4194304; keep it elsewhere and send a reference',
            length(p_body)));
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
        ELSIF headers > 64 OR bytes > 32768 THEN
            PERFORM laterq.refuse(
                'headers: are more than 64, or 32768 bytes; move some into the body');
        END IF;
        head := head || laterq.field('n', header.name) || laterq.field('v', header.value);
    END LOOP;
    RETURN int2send((256 + p_kind)::smallint) || int4send(length(head)) || head || p_body;
END $$;

CREATE FUNCTION laterq.field(p_letter bytea, p_bytes bytea) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    field bytea := p_letter;
    rest integer := length(p_bytes);
BEGIN
    WHILE rest > 127 LOOP
        field := field || set_byte('0', 0, 128 | (rest & 127));
        rest := rest >> 7;
    END LOOP;
    RETURN field || set_byte('0', 0, rest) || p_bytes;
END $$;
