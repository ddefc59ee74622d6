-- The first entries of the stream KEYS[1]. ARGV: how many at most, and the bytes that end the list.
local most_entries, most_bytes = tonumber(ARGV[1]), tonumber(ARGV[2])
-- XRANGE limits its reply by entries only.
local PAGE = 16

local entries, bytes, from = {}, 0, '-'
repeat
  local page = redis.call('XRANGE', KEYS[1], from, '+', 'COUNT', PAGE)
  for _, entry in ipairs(page) do
    table.insert(entries, entry)
    for _, field in ipairs(entry[2]) do
      bytes = bytes + #field
    end
    if #entries >= most_entries or bytes >= most_bytes then
      return entries
    end
    from = '(' .. entry[1]
  end
until #page < PAGE
return entries
