-- Implements every store operation. ARGV[1] names a function in `operations`, and the other values are its arguments.
--
-- items_key:    a hash, whose field names are part of the stored format.
--               <path>:  'version created_at updated_at expires_at ttl sliding json', with '-' for an absent value and
--                        times in microseconds.
--               v<path>: the item's vector.
--               space:   the vector space, as 'dimensions model'.
-- paths_key:    a sorted set of all paths with equal scores, for range queries.
-- expiries_key: a sorted set of the paths that have a time to live, scored by their expiry time.
-- receipt_key:  passed only with a write that the driver may resend. It exists for a limited time after that write has
--               been applied.
local items_key, paths_key, expiries_key, receipt_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local FORMAT_VERSION = '1'
-- Bounds how many records one call examines, because a script blocks all other clients.
local MAX_SCAN_COUNT = 1000

-- Each of the three keys has a sentinel entry that is never removed, so they exist together unless one was evicted.
local format = redis.call('HGET', items_key, 'format')
if redis.call('EXISTS', paths_key, expiries_key) ~= (format and 2 or 0) then
  local keys = table.concat(KEYS, ' ', 1, 3)
  return redis.error_reply('DAMAGED a key of the store was evicted or deleted; restore or delete all of ' .. keys)
elseif format and format ~= FORMAT_VERSION then
  return redis.error_reply('FORMAT the store has the newer format ' .. format .. '; upgrade Superstep')
end

local function create_keys()
  redis.call('HSET', items_key, 'format', FORMAT_VERSION)
  if not format then
    redis.call('ZADD', paths_key, 0, '')
    redis.call('ZADD', expiries_key, '+inf', '')
  end
end

local server_time = redis.call('TIME')
local now = server_time[1] * 1000000 + server_time[2]

-- Lua's implicit conversion would round to 14 digits.
local function format_integer(number)
  return string.format('%.0f', number)
end

-- Returns the record at `path`, or false if there is none or it has expired.
local function get_record(path)
  local record = redis.call('HGET', items_key, path)
  local expires_at = record and tonumber(string.match(record, '^%S+ %S+ %S+ (%S+)'))
  if expires_at and expires_at <= now then
    return false
  end
  return record
end

local function remove_item(path)
  redis.call('HDEL', items_key, path, 'v' .. path)
  redis.call('ZREM', paths_key, path)
  redis.call('ZREM', expiries_key, path)
end

local function list_paths(start_path, end_path, limit)
  return redis.call('ZRANGEBYLEX', paths_key, '[' .. start_path, '(' .. end_path, 'LIMIT', 0, limit)
end

-- Starts the time to live of `path`, and returns the value of its record's `expires_at` field.
local function schedule_expiry(path, ttl)
  if ttl == '-' then
    redis.call('ZREM', expiries_key, path)
    return '-'
  end
  local expires_at = format_integer(now + ttl)
  redis.call('ZADD', expiries_key, expires_at, path)
  return expires_at
end

-- An empty `vector` removes the stored one.
local function set_vector(path, vector)
  if vector == '' then
    redis.call('HDEL', items_key, 'v' .. path)
  else
    redis.call('HSET', items_key, 'v' .. path, vector)
  end
end

local function get_version(record)
  return record and string.match(record, '^%S+') or 'absent'
end

-- One function for each variant of the Rust type `Change`.
local changes = {}

function changes.put(path, old_record, version, ttl, sliding, json, vector)
  local created_at = old_record and string.match(old_record, '^%S+ (%S+)') or format_integer(now)
  local fields = {version, created_at, format_integer(now), schedule_expiry(path, ttl), ttl, sliding, json}
  redis.call('HSET', items_key, path, table.concat(fields, ' '))
  if not old_record then
    redis.call('ZADD', paths_key, 0, path)
  end
  set_vector(path, vector)
end

changes.delete = remove_item

function changes.renew(path, old_record, version)
  if get_version(old_record) == version then
    local prefix, ttl, suffix_start = string.match(old_record, '^(%S+ %S+ %S+) %S+ (%S+)()')
    local record = prefix .. ' ' .. schedule_expiry(path, ttl) .. ' ' .. ttl .. string.sub(old_record, suffix_start)
    redis.call('HSET', items_key, path, record)
  end
end

function changes.embed(path, old_record, version, _, _, _, vector)
  if get_version(old_record) == version then
    set_vector(path, vector)
  end
end

local operations = {}

function operations.read()
  local records = {}
  for index = 2, #ARGV do
    records[index - 1] = get_record(ARGV[index])
  end
  return records
end

-- After `receipt_seconds`, each write has eight arguments: change, path, condition, version, ttl, sliding, json and
-- vector. Returns the 0-based index of the first write whose condition failed, or nil if all were applied.
function operations.write(receipt_seconds)
  if receipt_key and redis.call('EXISTS', receipt_key) == 1 then
    return false
  end
  local ARGUMENTS_PER_WRITE = 8
  local old_records = {}
  for offset = 3, #ARGV, ARGUMENTS_PER_WRITE do
    local path, condition = ARGV[offset + 1], ARGV[offset + 2]
    old_records[offset] = get_record(path)
    if condition ~= 'any' and condition ~= get_version(old_records[offset]) then
      return (offset - 3) / ARGUMENTS_PER_WRITE
    end
  end
  -- Redis checks `maxmemory` only at a script's first write, and only if that command can allocate memory. So a batch
  -- that contains a put must start with such a command, even if its first change is a delete.
  for offset = 3, #ARGV, ARGUMENTS_PER_WRITE do
    if ARGV[offset] == 'put' then
      create_keys()
      break
    end
  end
  for offset = 3, #ARGV, ARGUMENTS_PER_WRITE do
    local apply_change, path = changes[ARGV[offset]], ARGV[offset + 1]
    apply_change(path, old_records[offset], unpack(ARGV, offset + 3, offset + ARGUMENTS_PER_WRITE - 1))
  end
  if receipt_key then
    redis.call('SET', receipt_key, '', 'EX', receipt_seconds)
  end
  return false
end

-- Whether `record` contains every filter fragment. The fragments are the arguments from ARGV[5] on.
local function has_fragments(record)
  for index = 5, #ARGV do
    if not string.find(record, ARGV[index], 1, true) then
      return false
    end
  end
  return true
end

-- Each operation on a range of paths returns a pair: the path at which the next call should start (nil at the end of
-- the range), and a list of results.

-- Collects `map_record(path, record)` for the unexpired records that contain the fragments, omitting false results.
local function scan_range(start_path, end_path, limit, map_record)
  local results, scanned_count = {}, 0
  while scanned_count < MAX_SCAN_COUNT do
    local chunk_size = math.min(math.max(limit, scanned_count), MAX_SCAN_COUNT)
    local paths = list_paths(start_path, end_path, chunk_size)
    for _, path in ipairs(paths) do
      local record = get_record(path)
      local result = record and has_fragments(record) and map_record(path, record)
      if result then
        results[#results + 1] = result
      end
      if #results == limit then
        return {path .. '\1', results}
      end
    end
    if #paths < chunk_size then
      return {false, results}
    end
    start_path = paths[chunk_size] .. '\1'
    scanned_count = scanned_count + chunk_size
  end
  return {start_path, results}
end

function operations.scan(start_path, end_path, limit)
  return scan_range(start_path, end_path, tonumber(limit), function(path, record)
    return {path, record}
  end)
end

function operations.scan_vectors(start_path, end_path, limit)
  return scan_range(start_path, end_path, tonumber(limit), function(path, record)
    local vector = redis.call('HGET', items_key, 'v' .. path)
    return vector and {path, record, vector}
  end)
end

-- The results are the first unexpired path of each namespace.
function operations.list_namespaces(start_path, end_path, limit)
  local results = {}
  for _ = 1, MAX_SCAN_COUNT do
    local path = list_paths(start_path, end_path, 1)[1]
    if not path then
      return {false, results}
    elseif get_record(path) then
      results[#results + 1] = path
      -- The byte 1 separates the namespace from the key, so this skips the namespace's other keys.
      start_path = string.match(path, '^[^\1]*') .. '\2'
      if #results == tonumber(limit) then
        break
      end
    else
      start_path = path .. '\1'
    end
  end
  return {start_path, results}
end

-- The only result is the number of removed records that had not expired.
function operations.clear(start_path, end_path)
  local paths = list_paths(start_path, end_path, MAX_SCAN_COUNT)
  local unexpired_count = 0
  for _, path in ipairs(paths) do
    if get_record(path) then
      unexpired_count = unexpired_count + 1
    end
    remove_item(path)
  end
  return {#paths == MAX_SCAN_COUNT and paths[MAX_SCAN_COUNT] .. '\1', {unexpired_count}}
end

-- Has no results. The vector space is removed last, so that an interrupted drop does not look like a finished one.
function operations.drop_vectors(start_path, end_path)
  local paths = list_paths(start_path, end_path, MAX_SCAN_COUNT)
  for _, path in ipairs(paths) do
    set_vector(path, '')
  end
  if #paths < MAX_SCAN_COUNT then
    redis.call('HDEL', items_key, 'space')
  end
  return {#paths == MAX_SCAN_COUNT and paths[MAX_SCAN_COUNT] .. '\1', {}}
end

function operations.sweep(limit)
  local expired_paths = redis.call('ZRANGEBYSCORE', expiries_key, '-inf', format_integer(now), 'LIMIT', 0, limit)
  for _, path in ipairs(expired_paths) do
    remove_item(path)
  end
  return #expired_paths
end

-- Returns the stored vector space. If there is none and `initial_space` is passed, stores that first.
function operations.get_or_init_space(initial_space)
  if initial_space then
    create_keys()
    redis.call('HSETNX', items_key, 'space', initial_space)
  end
  return redis.call('HGET', items_key, 'space')
end

return operations[ARGV[1]](ARGV[2], ARGV[3], ARGV[4])
