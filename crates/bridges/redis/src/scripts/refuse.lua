-- Moves entries from the intake's stream to the dead letters.
-- KEYS: the stream, the dead letters. ARGV: each one's id and reason.
local stream, dead_letters = KEYS[1], KEYS[2]
-- unpack() gives some thousands of values at most.
local MOST_VALUES = 4000

for at = 1, #ARGV, 2 do
  -- A reader that has been replaced may have moved it already.
  local entry = redis.call('XRANGE', stream, ARGV[at], ARGV[at])[1]
  if entry then
    local fields = entry[2]
    if #fields > MOST_VALUES then
      fields = { 'fields_json', cjson.encode(fields) }
    end
    table.insert(fields, 'laterq_error')
    table.insert(fields, ARGV[at + 1])
    redis.call('XADD', dead_letters, '*', unpack(fields))
    redis.call('XDEL', stream, ARGV[at])
  end
end
