-- Publishes on the channel ARGV[1] each further argument. Returns how many subscribers got each,
-- which cannot change while a script runs.
local subscribers = 0
for at = 2, #ARGV do
  subscribers = redis.call('PUBLISH', ARGV[1], ARGV[at])
end
return subscribers
