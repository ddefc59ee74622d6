-- Copies refused entries to the dead letters, and deletes a batch from the intake's stream.
-- KEYS: the stream, the dead letters. ARGV: the number of refusals, each one's id and reason, and
-- then every id of the batch.
local stream, dead_letters = KEYS[1], KEYS[2]
local last_reason = 1 + 2 * ARGV[1]
-- unpack() gives some thousands of values at most.
local MOST_VALUES = 4000

for at = 2, last_reason, 2 do
  -- Another node may have moved it already.
  local entry = redis.call('XRANGE', stream, ARGV[at], ARGV[at])[1]
  if entry then
    local fields = entry[2]
    if #fields > MOST_VALUES then
      fields = { 'fields_json', cjson.encode(fields) }
    end
    table.insert(fields, 'laterq_error')
    table.insert(fields, ARGV[at + 1])
    redis.call('XADD', dead_letters, '*', unpack(fields))
  end
end
return redis.call('XDEL', stream, unpack(ARGV, last_reason + 1))
