-- Runs a call on a shard. Its reply is a status, then the answer: see `try_call` in `shard.rs`.

local shard = require('shard')

-- `answer` gives its reply, or nothing and a status.
return function(answer)
  local meta = shard.read_meta()
  if not meta or not meta.born or meta.version < shard.least_version then
    return { 'missing', false }
  end
  shard.adopt(meta)
  local reply, status = nil, 'again'
  if shard.raise_watermark() then
    reply, status = answer(unpack(ARGV, shard.FIRST_ARGUMENT, 14))
  end
  shard.commit()
  return { status or 'ok', reply or false }
end
