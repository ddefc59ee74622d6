-- Each tenant's allowance under `tenant_rate`. With several shards, the first one has them all.

local bucket = require('bucket')
local groups = require('group')
local position = require('position')
local shard = require('shard')

-- An allowance is forgotten once it has reached one message and rested at least this long.
local REST_MS = 60000
local STEP = 500

local tenant_rates = {}
local state, queues, loaded = shard.state, shard.queues, {}

local function field_of(group, name)
  return 'B' .. group.prefix .. name
end

local function forget_entry(group, at, name)
  return group.prefix .. 'E' .. position.at(at) .. (name or '')
end

local function load(group, name)
  local field = field_of(group, name)
  if not loaded[field] then
    local self = { group = group, name = name, tokens = 1, filled_at = bucket.now() }
    local stored = state:get(field)
    if stored then self.tokens, self.filled_at, self.forget_at = cmsgpack.unpack(stored) end
    loaded[field] = self
  end
  return loaded[field]
end

function tenant_rates.allowance(group, name)
  return bucket.allowance(load(group, name), groups.rules(group).tenant_rate)
end

-- A negative number gives back.
function tenant_rates.spend(group, name, messages)
  bucket.spend(load(group, name), messages)
  if not group.has_rates then group.has_rates, group.is_changed = true, true end
end

-- Forgets some that have rested, or some of all. Returns false if there are more to forget now.
function tenant_rates.forget(group, takes_all)
  local start = group.prefix .. 'E'
  for index, entry in ipairs(queues:range(start, start .. position.PAST_LAST, STEP)) do
    local at = position.time(entry, #start)
    if at > shard.now and not takes_all then
      shard.need_upkeep(at)
      return true
    end
    queues:set(entry, false)
    state:set(field_of(group, entry:sub(#start + position.TIME_BYTES + 1)), false)
    shard.spend(1)
    if index == STEP then return false end
  end
  group.has_rates, group.is_changed = false, true
  return true
end

local function save(field, self)
  local group = self.group
  local _, refilled_at = bucket.allowance(self, groups.rules(group).tenant_rate)
  local forget_at = (math.ceil(refilled_at / REST_MS) + 1) * REST_MS
  if forget_at ~= self.forget_at then
    if self.forget_at then queues:set(forget_entry(group, self.forget_at, self.name), false) end
    queues:add(forget_entry(group, forget_at, self.name))
    shard.need_upkeep(forget_at)
  end
  state:set(field, cmsgpack.pack(self.tokens, self.filled_at, forget_at))
end

table.insert(shard.savers, function()
  for field, self in pairs(loaded) do
    if self.is_changed then save(field, self) end
  end
end)

return tenant_rates
