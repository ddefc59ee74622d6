-- The rule of `RateLimiter`, for anything that has `tokens` and `filled_at`.

local shard = require('shard')

local bucket = {}

function bucket.now()
  return shard.now + shard.micros / 1000
end

-- How many messages the rate lets out now, and when it next lets out one.
function bucket.allowance(self, rate)
  local now = bucket.now()
  self.is_changed = self.is_changed or now < self.filled_at - 1
  local elapsed_seconds = math.max(now - self.filled_at, 0) / 1000
  self.tokens = math.min(self.tokens + elapsed_seconds * rate, 1 + rate * rust.RATE_SAVED_SECONDS)
  -- Readings from two nodes may be out of order, and must not count the same time twice.
  if now > self.filled_at or now < self.filled_at - 1 then self.filled_at = now end
  return math.floor(self.tokens), shard.after(math.ceil((1 - self.tokens) / rate * 1000))
end

function bucket.spend(self, messages)
  if messages ~= 0 then self.tokens, self.is_changed = self.tokens - messages, true end
end

return bucket
