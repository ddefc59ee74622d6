-- Adds entries to the stream KEYS[1]. ARGV: for each, a count and that many names and values.
local at = 1
while at <= #ARGV do
  local last = at + ARGV[at]
  redis.call('XADD', KEYS[1], '*', unpack(ARGV, at + 1, last))
  at = last + 1
end
