-- What a group has open of each tenant, and which lanes are active.
--
-- A lane is named by a digit, which is lowest for the highest priority, and then its tenant. The
-- tenant of the messages without one has an empty name. A lane is *active* while it has a message,
-- unless its tenant is *parked*: found at a limit, and not looked at until that may have ended.

local groups = require('group')
local position = require('position')
local shard = require('shard')

local tenants = {
  PLAIN_LANE = tostring(rust.MAX_PRIORITY),
  -- Parks a tenant until one of its leases ends.
  UNTIL_FREED = position.LATEST,
  -- The group's lists. A tenant is `FREED` by the end of a lease, until all shards have been told.
  ACTIVE = 'L', PARKED = 'P', FREED = 'F', NAMES = 'T',
}

local state, queues, loaded = shard.state, shard.queues, {}

local function field_of(group, name)
  return 'T' .. group.prefix .. name
end

local function parked_entry(self)
  return self.group.prefix .. tenants.PARKED .. position.at(self.parked_until) .. self.name
end

local function set_active(self, digit, is_active)
  queues:set(self.group.prefix .. tenants.ACTIVE .. digit .. self.name, is_active and '0')
end

function tenants.prefetch(group, names)
  local fields, is_listed = {}, {}
  for _, name in ipairs(names) do
    local field = field_of(group, name)
    if not loaded[field] and not is_listed[name] then fields[#fields + 1] = field end
    is_listed[name] = true
  end
  state:prefetch(fields)
end

-- `lanes` has the number of messages in each of its lanes, by digit, and `sorted` their sum.
function tenants.get(group, name)
  local field = field_of(group, name)
  if not loaded[field] then
    local stored = state:get(field)
    local self = { group = group, name = name, leased = 0, behind = 0, sorted = 0, lanes = {} }
    if stored then
      self.leased, self.behind, self.sorted, self.lanes, self.parked_until = cmsgpack.unpack(stored)
    end
    loaded[field], self.was_stored = self, stored ~= false
  end
  return loaded[field]
end

-- Messages without a tenant are not counted here, so that a plain topic does not pay for it.
function tenants.leased(self)
  return self.name == '' and self.group.leased - self.group.tenants_leased or self.leased
end

function tenants.behind(self)
  return self.name == '' and self.group.behind - self.group.tenants_behind or self.behind
end

function tenants.unpark(self)
  if not self.parked_until then return end
  queues:set(parked_entry(self), false)
  self.parked_until, self.is_changed = nil, true
  for digit in pairs(self.lanes) do set_active(self, digit, true) end
end

function tenants.park(self, until_at)
  if self.sorted == 0 or self.parked_until then return end
  self.parked_until, self.is_changed = math.min(until_at, tenants.UNTIL_FREED), true
  queues:add(parked_entry(self))
  for digit in pairs(self.lanes) do set_active(self, digit, false) end
  groups.note_lane_time(self.group)
end

local function note_freed(self)
  local group = self.group
  if shard.meta.is_sharded then
    queues:add(group.prefix .. tenants.FREED .. self.name)
  elseif self.parked_until == tenants.UNTIL_FREED then
    tenants.unpark(self)
  else
    return
  end
  groups.wake_by(group, shard.now)
end

-- This and the next two take a message's lane, and by how many the count changes.
function tenants.count_leased(group, lane, change)
  local self = tenants.get(group, lane and lane:sub(2) or '')
  if self.name ~= '' then
    self.leased, self.is_changed = self.leased + change, true
    group.tenants_leased = group.tenants_leased + change
  end
  if change < 0 and group.limits_leases then note_freed(self) end
end

function tenants.count_behind(group, lane, change)
  if #lane == 1 then return end
  local self = tenants.get(group, lane:sub(2))
  self.behind, self.is_changed = self.behind + change, true
  group.tenants_behind = group.tenants_behind + change
end

function tenants.count_sorted(group, lane, change)
  local self, digit = tenants.get(group, lane:sub(2)), lane:sub(1, 1)
  local before = self.lanes[digit] or 0
  local count = before + change
  self.lanes[digit], self.is_changed = count > 0 and count or nil, true
  self.sorted, group.sorted = self.sorted + change, group.sorted + change
  if not self.parked_until and (before == 0 or count == 0) then
    set_active(self, digit, count > 0)
  elseif self.sorted == 0 then
    tenants.unpark(self)
  end
end

-- The first entries of one of the group's lists, each without what all begin with.
function tenants.list(group, list, limit, from, to)
  local start = group.prefix .. list
  local entries = queues:range(start .. (from or ''), start .. (to or position.PAST_LAST), limit)
  for index = 1, #entries do entries[index] = entries[index]:sub(#start + 1) end
  return entries
end

function tenants.forget_freed(group, names)
  for _, name in ipairs(names) do queues:set(group.prefix .. tenants.FREED .. name, false) end
end

table.insert(shard.savers, function()
  for field, self in pairs(loaded) do
    if self.is_changed then
      local is_kept = self.leased + self.behind + self.sorted > 0
      state:set(field, is_kept
        and cmsgpack.pack(self.leased, self.behind, self.sorted, self.lanes, self.parked_until))
      if is_kept ~= self.was_stored and self.name ~= '' then
        queues:set(self.group.prefix .. tenants.NAMES .. self.name, is_kept and '0')
      end
    end
  end
end)

return tenants
