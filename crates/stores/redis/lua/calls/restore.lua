-- Stores items of a dump: see `restore_items.rs` for their bytes. No new message will get a serial
-- up to `reserved`.
--
-- Gives how many it has come to, and whether the next is refused.

local cursor = require('cursor')
local dedup = require('dedup')
local delivery = require('delivery')
local groups = require('group')
local history = require('history')
local notes = require('notes')
local open = require('open')
local position = require('position')
local record = require('record')
local serve = require('serve')
local shard = require('shard')
local timeline = require('timeline')

local loaded = {}

local function read_parts(text, offset)
  local parts = {}
  while offset <= #text do
    local part, name, has_at, has_error = {}
    name, part.events, part.kind, has_at, part.at, part.attempt, part.code, has_error, part.error,
      offset = struct.unpack('>Bc0I4c0BBi8I4BBI4c0', text, offset)
    part.at, part.error = has_at == 1 and part.at or nil, has_error == 1 and part.error
    loaded[name] = loaded[name] or groups.load(name)
    part.group = loaded[name]
    parts[#parts + 1] = part
  end
  return parts
end

-- Whether the group has a progress with each message so far.
local function is_level(group)
  local last = shard.meta.last_restored
  return not last or groups.is_before_cursor(group, last)
end

local function restore_open(group, message, part)
  local serial, held = message.serial, open.new(message)
  if part.error then open.set_error(group, serial, held, part.error) end
  if part.kind == rust.ProgressKind.Dead then
    held.attempt, held.reason = part.attempt, part.code + 1
    return open.enter(group, serial, held, open.DEAD, part.at)
  end
  held.attempt, held.next_attempt = math.max(part.attempt - 1, 0), part.attempt
  held.never_expires = part.code == 0 or nil
  if delivery.ask_for_key(group, serial, held, record.ordering_key(message)) then
    open.enter(group, serial, held, part.at and open.REPEAT or open.SORTED, part.at)
  end
end

local function restore_part(message, part)
  local group, serial, at = part.group, message.serial, message.position
  if part.events ~= '' then history.store(group, serial, part.events) end
  if part.kind == rust.ProgressKind.Done then
    history.seal(group, serial, history.seal_of(part.code))
    shard.note_finished(serial)
  elseif part.kind ~= rust.ProgressKind.None then
    restore_open(group, message, part)
  end
  if part.kind ~= rust.ProgressKind.None and is_level(group) then
    if not groups.is_before_cursor(group, at) then cursor.pass(group, at) end
  end
  group.furthest, group.is_changed = position.later(group.furthest, position.after(at)), true
  shard.spend(1)
end

-- Returns false if the message cannot stand here.
local function restore_message(head, text, body)
  local message = record.parse(text, 1)
  local alias = notes.alias_field(notes.foreign_id(message))
  shard.spend(1)
  if shard.state:get(alias) then return true end
  local hint, state, at, offset = struct.unpack('>I7Bi8', head, 2)
  local parts = read_parts(head, offset)
  for _, part in ipairs(parts) do
    local passes = part.kind == rust.ProgressKind.Open or part.kind == rust.ProgressKind.Done
    if not part.group or passes and not is_level(part.group) then return false end
  end
  timeline.restore(message, shard.next_serial(hint), body, state, at)
  shard.state:set(alias, message.serial)
  for _, part in ipairs(parts) do restore_part(message, part) end
  if not message.is_cancelled and shard.is_due(message.position) then
    shard.meta.last_restored = message.position
  end
  return true
end

local function restore_answer(head, field, id)
  local created_at, due_at = struct.unpack('>i8i8', head, 2)
  if not dedup.recall(field, 0) then
    dedup.remember(field, created_at, { serial = dedup.NO_SERIAL, due_at = due_at, id = id })
  end
  return true
end

return serve(function(reserved)
  if shard.meta.moving ~= 'arriving' then return nil, 'not arriving' end
  shard.meta.reserved = math.max(shard.meta.reserved or 0, reserved)
  local done = 0
  for index = shard.FIRST_ARGUMENT + 1, #ARGV, 3 do
    if done > 0 and shard.must_stop() then break end
    local is_message = ARGV[index]:byte() == rust.ItemKind.Message
    local restore = is_message and restore_message or restore_answer
    if not restore(ARGV[index], ARGV[index + 1], ARGV[index + 2]) then return { done, true } end
    done = done + 1
  end
  return { done, false }
end)
