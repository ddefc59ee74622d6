-- Checkpoints, and the steps that are saved with them: see `checkpoints.rs`.

local serve = require('serve')
local shard = require('shard')
local steps = require('steps')

local CHECKPOINT, UNFINISHED, PROGRESS = 'c', 'p', 'a'

local calls, state = {}, shard.state

local function note_unfinished(name, number)
  local unfinished = shard.meta.unfinished or {}
  unfinished[name] = number
  shard.meta.unfinished, shard.must_save = next(unfinished) and unfinished, true
end

local function unfinished_number(name)
  return shard.meta.unfinished and shard.meta.unfinished[name]
end

-- Gives the checkpoint, and what its last save has yet to apply.
function calls.read(name)
  return { state:get(CHECKPOINT .. name), state:get(UNFINISHED .. name) }
end

-- `own` is this shard's part, which `own_head` and `others` would store beside those of the others.
--
-- Gives the outcome, the save's number, the topic's version, and what `apply` gives.
function calls.save(name, revision, saved, own_head, own, others, look_again_at, has_steps)
  local stored, version = state:get(CHECKPOINT .. name), shard.meta.version
  if has_steps == '1' and shard.meta.moving then return nil, 'moving' end
  local is_stale = (stored and struct.unpack('>I8', stored) or 0) ~= tonumber(revision)
  local outcome = is_stale and rust.STALE or unfinished_number(name) and rust.BEHIND
    or has_steps == '1' and shard.scattering ~= (shard.meta.scattering or 0) and rust.MISPLACED
  if outcome then return { outcome, 0, 0, { false, 0, 0 } } end

  state:set(CHECKPOINT .. name, struct.pack('>I8', revision + 1) .. saved)
  if not stored then shard.queues:add(shard.CHECKPOINT_NAMES .. name) end
  local progress = steps.begin(struct.unpack('>I7', shard.next_serial()))
  local is_done = steps.apply(own, progress)
  if not is_done or others ~= '' then
    local head = struct.pack('>I7I7', progress.number, version)
    state:set(UNFINISHED .. name, head .. others .. (is_done and '' or own_head .. own))
    state:set(PROGRESS .. name, cmsgpack.pack(progress))
    note_unfinished(name, progress.number)
    -- Other nodes finish the work if this one dies.
    shard.need_upkeep(tonumber(look_again_at))
  end
  local applied = { is_done, progress.published, progress.cancelled }
  return { rust.SAVED, progress.number, version, applied }
end

-- Gives whether the part is done, and how many messages it has published and cancelled so far.
function calls.apply(name, number, version, part)
  local stored = state:get(PROGRESS .. name)
  local progress = stored and cmsgpack.unpack(stored)
  number = tonumber(number)
  -- A later save has begun, so this one is done; or it belongs to a topic that was deleted.
  if progress and progress.number > number or tonumber(version) <= (shard.meta.cleared or 0) then
    return { true, 0, 0 }
  end
  if not progress or progress.number < number then progress = steps.begin(number) end
  local is_done = steps.apply(part, progress)
  state:set(PROGRESS .. name, cmsgpack.pack(progress))
  return { is_done, progress.published, progress.cancelled }
end

-- Stores a checkpoint of a dump, unless there is one of its name.
function calls.restore(name, saved)
  if shard.meta.moving ~= 'arriving' then return nil, 'not arriving' end
  if state:get(CHECKPOINT .. name) then return end
  state:set(CHECKPOINT .. name, saved)
  shard.queues:add(shard.CHECKPOINT_NAMES .. name)
end

function calls.finish(name, number)
  if unfinished_number(name) ~= tonumber(number) then return end
  state:set(UNFINISHED .. name, false)
  note_unfinished(name, nil)
end

return serve(function(call, ...) return calls[call](...) end)
